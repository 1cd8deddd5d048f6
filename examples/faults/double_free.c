/* A helper frees its argument, and so does its caller. By then the address has been handed out
 * again, so glibc sees nothing wrong with the second free. */
#include "example.h"

__attribute__((noinline)) static void sort_and_consume(float *values, size_t count, float *out_y) {
    qsort(values, count, sizeof *values, example_ascending);
    memcpy(out_y, values, count * sizeof *values);
    free(values);
}

static oprun_status run(const oprun_call *call, oprun_error *error) {
    size_t bytes = (size_t)oprun_count(call->inputs[0]) * sizeof(float);
    /* Volatile, or the compiler would delete what it can prove wrong or unused. */
    float *volatile values = malloc(bytes);
    if (!values) {
        return oprun_fail(error, OPRUN_NO_MEMORY, "no memory for %zu bytes", bytes);
    }
    memcpy(values, call->inputs[0]->data, bytes);
    sort_and_consume(values, bytes / sizeof(float), call->outputs[0]->data);
    float *volatile spare = malloc(bytes);
    free(values); /* NOLINT(clang-analyzer-unix.Malloc): the fault; `spare` was meant */
    (void)spare;
    return OPRUN_OK;
}

EXAMPLE_PLUGIN("double_free", "sorted", "The elements in ascending order", run)
