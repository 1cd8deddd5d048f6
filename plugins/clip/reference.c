#include "clip.h"

static oprun_status norm_run(const oprun_call *call, oprun_error *error) {
    (void)error;
    double factor = clip_norm_factor(call);
    for (int64_t index = 0, count = oprun_count(call->outputs[0]); index < count; index++) {
        oprun_store(call->outputs[0], index, factor * oprun_load(call->inputs[GRADIENT], index));
    }
    return OPRUN_OK;
}

static oprun_status value_run(const oprun_call *call, oprun_error *error) {
    (void)error;
    double limit = call->attrs[ATTR_LIMIT].real;
    for (int64_t index = 0, count = oprun_count(call->outputs[0]); index < count; index++) {
        double value = oprun_load(call->inputs[GRADIENT], index);
        oprun_store(call->outputs[0], index, fabs(value) > limit ? copysign(limit, value) : value);
    }
    return OPRUN_OK;
}

const oprun_kernel clip_norm_reference = {KIT_REFERENCE_KERNEL("clip_norm"), .run = norm_run};
const oprun_kernel clip_value_reference = {KIT_REFERENCE_KERNEL("clip_value"), .run = value_run};
