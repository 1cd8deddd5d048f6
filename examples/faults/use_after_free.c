/* Keeps a pointer into a block that it has replaced with a larger one. */
#include "example.h"

static oprun_status run(const oprun_call *call, oprun_error *error) {
    const float *x = call->inputs[0]->data;
    size_t count = (size_t)oprun_count(call->inputs[0]);
    float *first = calloc(1, sizeof(float));
    /* Volatile, or the compiler would delete a write to freed memory. */
    volatile float *volatile total = first;
    float *sums = first ? realloc(first, (count + 1) * sizeof(float)) : NULL;
    if (!sums) {
        free(first);
        return oprun_fail(error, OPRUN_NO_MEMORY, "no memory for %zu sums", count);
    }
    for (size_t i = 0; i < count; i++) {
        sums[i + 1] = sums[i] + x[i];
    }
    *total = sums[count]; /* NOLINT(clang-analyzer-unix.Malloc): the fault */
    memcpy(call->outputs[0]->data, sums + 1, count * sizeof(float));
    free(sums);
    return OPRUN_OK;
}

EXAMPLE_PLUGIN("use_after_free", "running_sum", "The sum of the elements up to each", run)
