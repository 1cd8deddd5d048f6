#include "core/plan/passes.h"

#include <stdlib.h>

static oprun_status add_task(plan *work, graph_node *node, oprun_error *error) {
    plan_task *task = POOL_NEW(&work->graph->pool, plan_task, 1);
    if (!task || !list_push(&work->graph->pool, &work->tasks, task)) {
        return no_memory(error);
    }
    task->index = node->mark = work->tasks.count - 1;
    task->node = node;
    if (node->needs.scratch_bytes > work->scratch_bytes) {
        work->scratch_bytes = node->needs.scratch_bytes;
    }
    if (node->kernel->about.create) {
        oprun_describe(error, "its kernel could not be created");
        oprun_status status = node->kernel->about.create(node->kernel->plugin->instance,
                                                         &node->about, &task->state, error);
        if (status != OPRUN_OK) {
            node_blame(&node->about, error);
            return status;
        }
        task->has_state = true;
    }
    task->call = (oprun_call){
        .size = sizeof(oprun_call),
        .node = &node->about,
        .inputs = node->about.inputs,
        .outputs = node->about.outputs,
        .attrs = node->about.attrs,
        .state = task->state,
    };
    return OPRUN_OK;
}

static oprun_status run_passes(plan *work, uint32_t flags, oprun_error *error) {
    graph_prune(work->graph);
    if (!(flags & (PLAN_UNFUSED | PLAN_REFERENCE))) {
        OPRUN_TRY(plan_fuse(work->graph, error));
    }
    OPRUN_TRY(plan_choose_kernels(work->graph, flags & PLAN_REFERENCE, error));
    for (graph_node *node = work->graph->first; node; node = node->next) {
        OPRUN_TRY(add_task(work, node, error));
    }
    return plan_place(work, !(flags & PLAN_NO_REUSE), error);
}

oprun_status plan_create(graph *source, uint32_t flags, plan **out_plan, oprun_error *error) {
    plan *work = calloc(1, sizeof *work);
    if (!work) {
        graph_destroy(source);
        return no_memory(error);
    }
    work->graph = source;
    oprun_status status = run_passes(work, flags, error);
    if (status != OPRUN_OK) {
        plan_destroy(work);
        return status;
    }
    *out_plan = work;
    return OPRUN_OK;
}

void plan_destroy(plan *work) {
    if (!work) {
        return;
    }
    LIST_EACH (plan_task, task, &work->tasks) {
        const loaded_kernel *kernel = task->node->kernel;
        if (task->notice_count > 1) {
            registry_notice(work->graph->plugins, "node '%s' (%s) gave %lld notices in all",
                            task->node->about.name, task->node->op->about.name,
                            (long long)task->notice_count);
        }
        if (task->has_state && kernel->about.destroy) {
            kernel->about.destroy(kernel->plugin->instance, task->state);
        }
    }
    graph_destroy(work->graph);
    free(work);
}

void plan_bind_buffer(const plan_buffer *buffer, void *data) {
    LIST_EACH (oprun_tensor, tensor, &buffer->tensors) {
        tensor->data = data;
    }
}

void plan_bind_arena(plan *work, char *arena) {
    work->arena = arena;
    LIST_EACH (plan_buffer, buffer, &work->buffers) {
        plan_bind_buffer(buffer, arena + buffer->offset);
    }
    LIST_EACH (plan_task, task, &work->tasks) {
        task->call.workspace = task->workspace ? arena + task->workspace->offset : NULL;
    }
}
