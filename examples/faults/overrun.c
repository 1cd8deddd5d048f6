/* Works four elements at a time, and finishes the last group even where the tensor ends sooner. */
#include "example.h"

static oprun_status run(const oprun_call *call, oprun_error *error) {
    (void)error;
    const float *x = call->inputs[0]->data;
    float *y = call->outputs[0]->data;
    int64_t count = oprun_count(call->outputs[0]);
    for (int64_t group = 0; group < count; group += 4) {
        for (int64_t i = group; i < group + 4; i++) {
            y[i] = i < count ? 2 * x[i] : 0; /* the fault: the read is guarded, the write is not */
        }
    }
    return OPRUN_OK;
}

EXAMPLE_PLUGIN("overrun", "twice", "Each element doubled", run)
