/* Running a node on an interposer's own tensors, from the lane that holds it. */
#include "core/base/memory.h"
#include "core/exec/lane.h"

#include <stdlib.h>

static void ignore_notice(const oprun_call *call, const char *text) {
    (void)call;
    (void)text;
}

/* A task that is `original` in all but its tensors, and that nobody hears from. */
static void stand_in(const plan_task *original, const oprun_tensor *const *inputs,
                     const oprun_tensor *const *outputs, oprun_node *out_node,
                     plan_task *out_task) {
    *out_node = *original->call.node;
    out_node->inputs = inputs;
    out_node->outputs = outputs;
    *out_task = (plan_task){.call = original->call, .node = original->node, .lane = original->lane};
    out_task->call.node = out_node;
    out_task->call.inputs = inputs;
    out_task->call.outputs = outputs;
    out_task->call.notice = ignore_notice;
    out_task->call.wrote = NULL;
}

oprun_status task_rehearse(const oprun_call *call, const oprun_tensor *const *inputs,
                           const oprun_tensor *const *outputs, void *workspace,
                           oprun_error *error) {
    oprun_node node;
    plan_task task;
    stand_in((const plan_task *)call, inputs, outputs, &node, &task);
    task.call.workspace = workspace;
    return task_run_kernel(&task, error);
}

/* The lanes' scratch was sized for another kernel, so this one's follows its workspace. */
static void serial_for(const oprun_call *call, int64_t count, oprun_task task, void *context) {
    char *scratch = (char *)call->workspace + ((const plan_task *)call)->workspace->bytes;
    for (int64_t index = 0; index < count; index++) {
        task(context, index, scratch);
    }
}

static oprun_status run_with(const loaded_kernel *kernel, const oprun_needs *needs, plan_task *task,
                             oprun_error *error) {
    plan_buffer workspace = {.bytes = memory_round_up(needs->workspace_bytes)};
    task->workspace = &workspace;
    task->call.workspace = memory_allocate(workspace.bytes + needs->scratch_bytes);
    if (needs->scratch_bytes > 0) {
        task->call.parallel_for = serial_for;
    }
    void *instance = kernel->plugin->instance;
    void *state = NULL;
    oprun_status status = task->call.workspace ? OPRUN_OK : no_memory(error);
    if (status == OPRUN_OK && kernel->about.create) {
        status = kernel->about.create(instance, task->call.node, &state, error);
    }
    if (status == OPRUN_OK) {
        task->call.state = state;
        status = kernel->about.run(&task->call, error);
        if (kernel->about.create && kernel->about.destroy) {
            kernel->about.destroy(instance, state);
        }
    }
    free(task->call.workspace);
    task->workspace = NULL;
    return status;
}

oprun_status task_run_reference(const oprun_call *call, const oprun_tensor *const *inputs,
                                const oprun_tensor *const *outputs, oprun_error *error) {
    oprun_node node;
    plan_task task;
    stand_in((const plan_task *)call, inputs, outputs, &node, &task);
    size_t port_count = (size_t)node.input_count + (size_t)node.output_count;
    int32_t *layouts = calloc(port_count + 1, sizeof *layouts);
    if (!layouts) {
        return no_memory(error);
    }
    oprun_needs needs;
    const loaded_kernel *kernel =
        registry_reference(task.lane->owner->plugins, &node, layouts, &needs);
    oprun_status status =
        kernel ? run_with(kernel, &needs, &task, error)
               : oprun_fail(error, OPRUN_INVALID, "the op has no reference kernel for them");
    free(layouts);
    return status;
}
