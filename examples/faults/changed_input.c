/* Sorts its input where it lies, although other nodes read it too. */
#include "example.h"

static oprun_status run(const oprun_call *call, oprun_error *error) {
    (void)error;
    const oprun_tensor *x = call->inputs[0];
    qsort(x->data, (size_t)oprun_count(x), sizeof(float), example_ascending); /* the fault */
    memcpy(call->outputs[0]->data, x->data, oprun_bytes(x));
    return OPRUN_OK;
}

EXAMPLE_PLUGIN("changed_input", "sorted", "The elements in ascending order", run)
