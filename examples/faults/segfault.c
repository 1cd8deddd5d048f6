/* Uses a workspace that it never asked for in query(), so there is none. */
#include "example.h"

static oprun_status run(const oprun_call *call, oprun_error *error) {
    (void)error;
    const float *x = call->inputs[0]->data;
    float *y = call->outputs[0]->data;
    float *reversed = call->workspace;
    int64_t count = oprun_count(call->outputs[0]);
    for (int64_t i = 0; i < count; i++) {
        reversed[i] = x[count - 1 - i]; /* the fault */
    }
    memcpy(y, reversed, oprun_bytes(call->outputs[0]));
    return OPRUN_OK;
}

EXAMPLE_PLUGIN("segfault", "reversed", "The elements from last to first", run)
