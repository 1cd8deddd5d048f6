#include "optimizers.h"

#include <float.h>

static double flushed(double moment, double smallest) {
    return fabs(moment) < smallest ? 0 : moment;
}

/* Advances the moments, and returns how far the weight falls for each unit of the rate. */
static double direction(const step_terms *now, double gradient, double smallest, double *moments) {
    if (now->kind == SGD) {
        if (now->beta1 == 0) {
            return gradient;
        }
        moments[0] = flushed(now->beta1 * moments[0] + gradient, smallest);
        return now->nesterov ? gradient + now->beta1 * moments[0] : moments[0];
    }
    if (now->kind == ADAGRAD) {
        moments[0] = flushed(moments[0] + gradient * gradient, smallest);
        return gradient / (sqrt(now->beta2 + moments[0]) + now->eps);
    }
    moments[0] = flushed(now->beta1 * moments[0] + (1 - now->beta1) * gradient, smallest);
    if (now->kind == ADAMAX) {
        double faded = now->beta2 * moments[1];
        double fresh = fabs(gradient) + now->eps;
        moments[1] = faded > fresh || isnan(faded) ? faded : fresh;
        return moments[0] / moments[1];
    }
    moments[1] =
        flushed(now->beta2 * moments[1] + (1 - now->beta2) * gradient * gradient, smallest);
    return moments[0] / (sqrt(moments[1]) * now->root_scale + now->eps);
}

static void update_element(const oprun_call *call, const step_terms *now, int64_t index,
                           double gradient) {
    double smallest = call->inputs[WEIGHT]->type == OPRUN_F64 ? DBL_MIN : FLT_MIN;
    double states[MAX_STATES] = {0};
    for (int32_t state = 0; state < state_count(now->kind); state++) {
        states[state] = oprun_load(call->inputs[state_input(state)], index);
    }
    if (now->penalty != 0) {
        gradient += now->penalty * states[0];
    }
    states[0] *= 1 - now->shrinkage;
    states[0] -= now->rate * direction(now, gradient, smallest, &states[1]);
    for (int32_t state = 0; state < state_count(now->kind); state++) {
        oprun_store(call->outputs[state], index, states[state]);
    }
}

static void update(const oprun_call *call, const step_terms *now, int64_t first, int64_t end) {
    int64_t width = now->ids ? now->width : 1;
    for (int64_t row = first; row < end; row++) {
        int64_t id = now->ids ? now->ids[row] : row;
        for (int64_t column = 0; id >= 0 && column < width; column++) {
            update_element(call, now, id * width + column,
                           oprun_load(call->inputs[GRADIENT], row * width + column));
        }
    }
}

#define REFERENCE_KERNEL(id, kind)                                                                 \
    static oprun_status id##_run(const oprun_call *call, oprun_error *error) {                     \
        return optimizer_run(call, kind, update, error);                                           \
    }                                                                                              \
    const oprun_kernel id##_reference = {KIT_REFERENCE_KERNEL(#id), .run = id##_run};
OPTIMIZERS(REFERENCE_KERNEL)
