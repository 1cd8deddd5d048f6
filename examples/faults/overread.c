/* Reads one element beyond its input. Nothing is damaged, so only a guard page can tell. */
#include "example.h"

static oprun_status run(const oprun_call *call, oprun_error *error) {
    (void)error;
    const float *x = call->inputs[0]->data;
    float *y = call->outputs[0]->data;
    for (int64_t i = 0, count = oprun_count(call->outputs[0]); i < count; i++) {
        y[i] = x[i + 1] > x[i] ? 1 : 0; /* the fault: the last element has no next one */
    }
    return OPRUN_OK;
}

EXAMPLE_PLUGIN("overread", "rises", "1 where the next element is greater", run)
