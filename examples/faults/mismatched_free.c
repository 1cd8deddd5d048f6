/* Gives free() a block from the host, which happens to work until the host's allocator changes. */
#include "example.h"

static oprun_status run(const oprun_call *call, oprun_error *error) {
    const oprun_host *host = call->state;
    size_t bytes = oprun_bytes(call->inputs[0]);
    float *values = host->allocate(host, bytes);
    if (!values) {
        return oprun_fail(error, OPRUN_NO_MEMORY, "no memory for %zu bytes", bytes);
    }
    memcpy(values, call->inputs[0]->data, bytes);
    qsort(values, bytes / sizeof *values, sizeof *values, example_ascending);
    memcpy(call->outputs[0]->data, values, bytes);
    free(values); /* the fault: it needs host->release() */
    return OPRUN_OK;
}

EXAMPLE_PLUGIN("mismatched_free", "sorted", "The elements in ascending order", run)
