/* As written, softplus(gap) overflows from gap = 88.7 in f32, and taking label * gap from it
 * cancels every digit of a small loss. With winner = 1 if gap > 0, else 0, the same loss is
 *
 *     (winner - label) * gap + log1p(exp(-|gap|))
 *
 * whose terms are never negative for a label in [0, 1]. */
#include "rank_loss.h"

/* left - right can overflow where the loss does not; half of it cannot. */
static double half_gap(const oprun_call *call, int64_t index) {
    return oprun_load(call->inputs[LEFT], index) / 2 - oprun_load(call->inputs[RIGHT], index) / 2;
}

static oprun_status run_loss(const oprun_call *call, oprun_error *error) {
    (void)error;
    for (int64_t index = 0, count = oprun_count(call->outputs[0]); index < count; index++) {
        double half = half_gap(call, index);
        double miss = (half > 0) - oprun_load(call->inputs[LABEL], index);
        oprun_store(call->outputs[0], index, miss * half * 2 + log1p(exp(-2 * fabs(half))));
    }
    return OPRUN_OK;
}

/* sigmoid(gap) - label. The sigmoid is taken as an offset from the nearest of 0, 1/2 and 1, so that
 * a small slope keeps its digits for each of those labels. */
static double slope(double half, double label) {
    if (fabs(half) < 0.5) {
        return (0.5 - label) + tanh(half) / 2;
    }
    double decay = exp(-2 * fabs(half));
    return ((half > 0) - label) - copysign(decay / (1 + decay), half);
}

static oprun_status run_gradient(const oprun_call *call, oprun_error *error) {
    (void)error;
    for (int64_t index = 0, count = oprun_count(call->inputs[LEFT]); index < count; index++) {
        double half = half_gap(call, index);
        double upstream = oprun_load(call->inputs[UPSTREAM], index);
        double d_gap = upstream * slope(half, oprun_load(call->inputs[LABEL], index));
        double gradients[] = {[LABEL] = upstream * half * -2, [LEFT] = d_gap, [RIGHT] = -d_gap};
        for (int32_t output = LABEL; output <= RIGHT; output++) {
            if (call->outputs[output]) {
                oprun_store(call->outputs[output], index, gradients[output]);
            }
        }
    }
    return OPRUN_OK;
}

const oprun_kernel loss_reference = {KIT_REFERENCE_KERNEL("rank_loss"), .run = run_loss};
const oprun_kernel gradient_reference = {KIT_REFERENCE_KERNEL("rank_loss_grad"),
                                         .run = run_gradient};
