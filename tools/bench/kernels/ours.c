/* Calls one kernel without a plan, so that no layout copy is timed. Its tasks run on OpenMP's
 * threads, which oneDNN uses too: two pools would spin against each other. */
#include "bench.h"

#include "core/plugin/attrs.h"

#include <omp.h>
#include <stdlib.h>

typedef struct lone_call {
    oprun_call call; /* first, so that parallel_for finds the rest */
    const oprun_kernel *kernel;
    char *scratch;
    size_t scratch_bytes;
} lone_call;

/* A thread takes consecutive tasks, as a lane does. */
static void parallel_for(const oprun_call *call, int64_t count, oprun_task task, void *context) {
    const lone_call *lone = (const lone_call *)call;
#pragma omp parallel for schedule(guided) if (count > 1)
    for (int64_t index = 0; index < count; index++) {
        task(context, index, lone->scratch + omp_get_thread_num() * lone->scratch_bytes);
    }
}

static void run_kernel(void *context) {
    const lone_call *lone = context;
    oprun_error error;
    if (lone->kernel->run(&lone->call, &error) != OPRUN_OK) {
        die(lone->kernel->op, error.message);
    }
}

timing time_ours(const registry *plugins, const char *op, const char *attrs,
                 const oprun_tensor *const *inputs, const oprun_tensor *output) {
    oprun_error error;
    pool memory = {0};
    const loaded_op *found;
    oprun_node node = {.size = sizeof node,
                       .input_count = 3,
                       .output_count = 1,
                       .inputs = inputs,
                       .outputs = &output};
    json_t *given = json_loads(attrs, 0, NULL);
    if (registry_need_op(plugins, op, &found, &error) != OPRUN_OK ||
        attrs_parse(&memory, found->about.attrs, given, &node.attrs, &error) != OPRUN_OK) {
        die(op, error.message);
    }
    node.op = &found->about;

    int32_t layouts[4];
    oprun_needs needs = {0};
    lone_call lone = {0};
    LIST_EACH (loaded_kernel, kernel, registry_kernels(plugins, op)) {
        needs = (oprun_needs){
            .size = sizeof needs, .input_layouts = layouts, .output_layouts = layouts + 3};
        if (kernel_accepts(kernel, &node, &needs)) {
            lone.kernel = &kernel->about;
            break;
        }
    }
    if (!lone.kernel || lone.kernel->create) {
        die(op, "no kernel without state takes it");
    }
    lone.scratch_bytes = (needs.scratch_bytes + 63) / 64 * 64;
    lone.scratch = allocate(lone.scratch_bytes * omp_get_max_threads());
    lone.call = (oprun_call){.size = sizeof lone.call,
                             .node = &node,
                             .inputs = inputs,
                             .outputs = &output,
                             .attrs = node.attrs,
                             .workspace = allocate(needs.workspace_bytes),
                             .parallel_for = parallel_for};
    timing result = {seconds_of(run_kernel, &lone), lone.kernel->name};
    free(lone.call.workspace);
    free(lone.scratch);
    json_decref(given);
    pool_clear(&memory);
    return result;
}
