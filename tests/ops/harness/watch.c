/* The interposer that makes old buffer contents show, and audits oprun_wrote(). It uses no lock,
 * which would hide a kernel's races from ThreadSanitizer. */
#include "tests/ops/harness/internal.h"

#include <stdlib.h>

enum {
    MAX_TASKS = 1024,
    POISON = 0xff, /* NaN in every float type */
};

typedef struct output_record {
    atomic_uchar *times; /* how often each element was announced */
    char *announced;     /* what it held then */
} output_record;

typedef struct task_record {
    output_record outputs[OP_MAX_PORTS];
    atomic_bool strayed;
    void (*parallel_for)(const oprun_call *call, int64_t count, oprun_task task, void *context);
} task_record;

static task_record records[MAX_TASKS];

static task_record *record_of(const oprun_call *call) {
    return &records[call->index];
}

typedef struct wrapped_task {
    oprun_task task;
    void *context;
    size_t scratch_bytes;
} wrapped_task;

static void poison(void *block, size_t bytes) {
    if (bytes > 0) {
        memset(block, POISON, bytes);
    }
}

static void run_on_poisoned_scratch(void *context, int64_t index, void *scratch) {
    const wrapped_task *wrapped = context;
    poison(scratch, wrapped->scratch_bytes);
    wrapped->task(wrapped->context, index, scratch);
}

static void poisoning_parallel_for(const oprun_call *call, int64_t count, oprun_task task,
                                   void *context) {
    wrapped_task wrapped = {task, context, node_of(call->node)->needs.scratch_bytes};
    record_of(call)->parallel_for(call, count, run_on_poisoned_scratch, &wrapped);
}

static bool shares_an_input(const oprun_call *call, const oprun_tensor *output) {
    for (int32_t index = 0; index < call->node->input_count; index++) {
        const oprun_tensor *input = call->inputs[index];
        if (node_reads(node_of(call->node), index) && input->data == output->data &&
            oprun_count(input) > 0) {
            return true;
        }
    }
    return false;
}

static oprun_status before_node(void *instance, const oprun_call *call, oprun_error *error) {
    (void)instance;
    plan_task *task = (plan_task *)call;
    if (call->index >= MAX_TASKS || call->node->output_count > OP_MAX_PORTS) {
        return oprun_fail(error, OPRUN_FAILED, "the graph is too large for the harness");
    }
    task_record *record = record_of(call);
    atomic_store_explicit(&record->strayed, false, memory_order_relaxed);
    if (call->parallel_for != poisoning_parallel_for) {
        record->parallel_for = call->parallel_for;
        task->call.parallel_for = poisoning_parallel_for;
    }
    poison(call->workspace, task->node->needs.workspace_bytes);
    for (int32_t index = 0; index < call->node->output_count; index++) {
        const oprun_tensor *output = call->outputs[index];
        output_record *kept = &record->outputs[index];
        free(kept->times);
        free(kept->announced);
        kept->times = calloc(output ? (size_t)oprun_count(output) + 1 : 1, sizeof *kept->times);
        kept->announced = malloc(output ? oprun_bytes(output) + 1 : 1);
        if (!kept->times || !kept->announced) {
            return no_memory(error);
        }
        if (output && !shares_an_input(call, output)) {
            poison(output->data, oprun_bytes(output));
        }
    }
    return OPRUN_OK;
}

static void wrote(void *instance, const oprun_call *call, int32_t index, int64_t first,
                  int64_t count, int64_t rows, int64_t stride) {
    (void)instance;
    task_record *record = record_of(call);
    const oprun_tensor *output =
        index >= 0 && index < call->node->output_count ? call->outputs[index] : NULL;
    for (int64_t row = 0; row < rows && count != 0; row++) {
        int64_t start = first + row * stride;
        if (!output || start < 0 || count < 0 || start + count > oprun_count(output)) {
            atomic_store_explicit(&record->strayed, true, memory_order_relaxed);
            return;
        }
        const output_record *kept = &record->outputs[index];
        int64_t size = (int64_t)oprun_type_bytes(output->type);
        memcpy(kept->announced + start * size, (char *)output->data + start * size, count * size);
        for (int64_t at = start; at < start + count; at++) {
            unsigned char times = atomic_load_explicit(&kept->times[at], memory_order_relaxed);
            atomic_store_explicit(&kept->times[at], times > 0 ? 2 : 1, memory_order_relaxed);
        }
    }
}

static oprun_status audit(const oprun_tensor *output, int32_t index, const output_record *kept,
                          oprun_error *error) {
    int64_t count = oprun_count(output);
    int64_t size = (int64_t)oprun_type_bytes(output->type);
    bool any = false;
    for (int64_t at = 0; at < count && !any; at++) {
        any = atomic_load_explicit(&kept->times[at], memory_order_relaxed) > 0;
    }
    bool changed = any && memcmp(kept->announced, output->data, oprun_bytes(output)) != 0;
    for (int64_t at = 0; any && at < count; at++) {
        int times = atomic_load_explicit(&kept->times[at], memory_order_relaxed);
        const char *fault =
            times == 0 ? "was not announced, though others were" : "was announced more than once";
        if (times == 1) {
            if (!changed ||
                memcmp(kept->announced + at * size, (char *)output->data + at * size, size) == 0) {
                continue;
            }
            fault = "changed after it was announced";
        }
        return oprun_fail(error, OPRUN_FAULT, "element %lld of output %d, %s, %s", (long long)at,
                          index, oprun_shape(output).text, fault);
    }
    return OPRUN_OK;
}

static oprun_status after_node(void *instance, const oprun_call *call, oprun_error *error) {
    (void)instance;
    task_record *record = record_of(call);
    ((plan_task *)call)->call.parallel_for = record->parallel_for;
    if (atomic_load_explicit(&record->strayed, memory_order_relaxed)) {
        return oprun_fail(error, OPRUN_FAULT, "elements outside any output were announced");
    }
    for (int32_t index = 0; index < call->node->output_count; index++) {
        if (call->outputs[index]) {
            OPRUN_TRY(audit(call->outputs[index], index, &record->outputs[index], error));
        }
    }
    return OPRUN_OK;
}

static const oprun_interposer watcher = {
    .size = sizeof(oprun_interposer),
    .before_node = before_node,
    .after_node = after_node,
    .wrote = wrote,
};

const oprun_plugin harness_plugin = {
    .size = sizeof(oprun_plugin),
    .abi = OPRUN_ABI,
    .name = "harness",
    .help = "Watches the kernels under test",
    .ops = (const oprun_op *const[]){&stage_op, NULL},
    .kernels = (const oprun_kernel *const[]){&stage_kernel, NULL},
    .extensions = (const oprun_extension[]){{OPRUN_INTERPOSER, &watcher}, {0}},
};
