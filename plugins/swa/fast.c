#include "swa.h"

#include "kit/vec.h"

static void fold_range(const oprun_call *call, int64_t first, int64_t end, void *context) {
    const float *weights = call->inputs[WEIGHT]->data;
    const float *averages = call->inputs[AVERAGE]->data;
    float *new_averages = call->outputs[NEW_AVERAGE]->data;
    /* Halving all three terms is exact, and keeps the difference from overflowing. */
    float half_divisor = (float)(*(const double *)context / 2);
    for (int64_t index = first; index < end; index += VEC_WIDTH) {
        vec weight = vec_load_upto(weights + index, end - index);
        vec average = vec_load_upto(averages + index, end - index);
        average += (weight / 2 - average / 2) / half_divisor;
        vec_store_upto(new_averages + index, average, end - index);
    }
    oprun_wrote(call, NEW_AVERAGE, first, end - first);
}

static oprun_status run(const oprun_call *call, oprun_error *error) {
    return swa_update(call, fold_range, error);
}

const oprun_kernel KIT_NAME(swa_fast) = {KIT_FAST_KERNEL("swa"), .run = run};
const oprun_kernel KIT_NAME(ema_fast) = {KIT_FAST_KERNEL("ema"), .run = run};
