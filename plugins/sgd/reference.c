#include "sgd.h"

#include <float.h>

oprun_status sgd_check_rate(const oprun_call *call, oprun_error *error) {
    double rate = oprun_load(call->inputs[RATE], 0);
    if (!(rate >= 0 && isfinite(rate))) {
        return oprun_fail(error, OPRUN_INVALID, "rate is %g; it must be finite and not negative",
                          rate);
    }
    return OPRUN_OK;
}

static oprun_status run(const oprun_call *call, oprun_error *error) {
    OPRUN_TRY(sgd_check_rate(call, error));
    double rate = oprun_load(call->inputs[RATE], 0);
    double momentum = call->attrs[ATTR_MOMENTUM].real;
    double decay = call->attrs[ATTR_DECAY].real;
    double smallest = call->inputs[WEIGHT]->type == OPRUN_F64 ? DBL_MIN : FLT_MIN;
    for (int64_t index = 0, count = oprun_count(call->inputs[WEIGHT]); index < count; index++) {
        double weight = oprun_load(call->inputs[WEIGHT], index);
        double velocity = oprun_load(call->inputs[VELOCITY], index);
        double step = oprun_load(call->inputs[GRADIENT], index);
        if (decay != 0) {
            step += decay * weight;
        }
        if (momentum != 0) {
            velocity = momentum * velocity + step;
            velocity = fabs(velocity) < smallest ? 0 : velocity;
            step = call->attrs[ATTR_NESTEROV].integer ? step + momentum * velocity : velocity;
        }
        oprun_store(call->outputs[NEW_WEIGHT], index, weight - rate * step);
        oprun_store(call->outputs[NEW_VELOCITY], index, velocity);
    }
    return OPRUN_OK;
}

const oprun_kernel sgd_reference = {KIT_REFERENCE_KERNEL("sgd"), .run = run};
