/* Takes its output for zeroed. It is not: it holds whatever an earlier tensor left there. */
#include "example.h"

static oprun_status run(const oprun_call *call, oprun_error *error) {
    (void)error;
    const float *x = call->inputs[0]->data;
    float *y = call->outputs[0]->data;
    for (int64_t i = 0, count = oprun_count(call->outputs[0]); i < count; i++) {
        if (x[i] > 0) { /* the fault: there is no else */
            y[i] = x[i];
        }
    }
    return OPRUN_OK;
}

EXAMPLE_PLUGIN("unwritten_output", "positive_part", "Each element, or 0 if it is negative", run)
