/* Frees a pointer that has moved on from the start of its block. */
#include "example.h"

static oprun_status run(const oprun_call *call, oprun_error *error) {
    size_t bytes = (size_t)oprun_count(call->inputs[0]) * sizeof(float);
    float *next = malloc(bytes);
    if (!next) {
        return oprun_fail(error, OPRUN_NO_MEMORY, "no memory for %zu bytes", bytes);
    }
    memcpy(next, call->inputs[0]->data, bytes);
    float *y = call->outputs[0]->data;
    for (int64_t i = oprun_count(call->outputs[0]) - 1; i >= 0; i--) {
        y[i] = *next++;
    }
    free(next); /* NOLINT(clang-analyzer-unix.Malloc): the fault */
    return OPRUN_OK;
}

EXAMPLE_PLUGIN("invalid_free", "reversed", "The elements from last to first", run)
