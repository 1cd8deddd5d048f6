/* Never frees its working copy. */
#include "example.h"

static oprun_status run(const oprun_call *call, oprun_error *error) {
    size_t bytes = (size_t)oprun_count(call->inputs[0]) * sizeof(float);
    float *values = malloc(bytes);
    if (!values) {
        return oprun_fail(error, OPRUN_NO_MEMORY, "no memory for %zu bytes", bytes);
    }
    memcpy(values, call->inputs[0]->data, bytes);
    qsort(values, bytes / sizeof *values, sizeof *values, example_ascending);
    memcpy(call->outputs[0]->data, values, bytes);
    return OPRUN_OK; /* NOLINT(clang-analyzer-unix.Malloc): the fault */
}

EXAMPLE_PLUGIN("leak", "sorted", "The elements in ascending order", run)
