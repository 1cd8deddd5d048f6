/* The formulas of reference.c on f32 vectors. This file is compiled once for each instruction set,
 * and the host takes the build that suits the CPU. */
#include "rank_loss.h"

#include "kit/split.h"
#include "kit/vec_math.h"

typedef struct pairs {
    vec label;
    vec half;  /* gap / 2 */
    vec miss;  /* winner - label */
    vec decay; /* exp(-|gap|) */
} pairs;

/* The vector at `index`, or what is left of it before `end`. */
VEC_INLINE vec load(const oprun_tensor *tensor, int64_t index, int64_t end) {
    return vec_load_upto((const float *)tensor->data + index, end - index);
}

VEC_INLINE void store(const oprun_tensor *tensor, int64_t index, int64_t end, vec value) {
    if (tensor) {
        vec_store_upto((float *)tensor->data + index, value, end - index);
    }
}

VEC_INLINE pairs load_pairs(const oprun_call *call, int64_t index, int64_t end) {
    vec label = load(call->inputs[LABEL], index, end);
    vec left = load(call->inputs[LEFT], index, end) / 2;
    vec right = load(call->inputs[RIGHT], index, end) / 2;
    vec half = left - right;
    vec winner = vec_select(half > 0, vec_splat(1), vec_splat(0));

    /* exp() would magnify the rounding of a wide gap up to 64 times. Knuth's two-sum finds what
     * was lost, and exp(x + lost) = exp(x) * (1 + lost) puts it back. */
    vec seen = left - half;
    vec lost = (left - (half + seen)) + (seen - right);
    vec decay = vec_exp(-2 * vec_abs(half));
    decay *= 1 + vec_select(decay > 0, lost * (2 - 4 * winner), vec_splat(0));
    return (pairs){label, half, winner - label, decay};
}

static void loss_range(const oprun_call *call, int64_t first, int64_t end, void *context) {
    (void)context;
    for (int64_t index = first; index < end; index += VEC_WIDTH) {
        pairs pair = load_pairs(call, index, end);
        store(call->outputs[0], index, end, pair.miss * pair.half * 2 + vec_log1p(pair.decay));
    }
    oprun_wrote(call, 0, first, end - first); /* a checker can read them while they are in cache */
}

static void gradient_range(const oprun_call *call, int64_t first, int64_t end, void *context) {
    (void)context;
    for (int64_t index = first; index < end; index += VEC_WIDTH) {
        pairs pair = load_pairs(call, index, end);
        vec upset = pair.decay / (1 + pair.decay);
        vec slope =
            vec_select(vec_abs(pair.half) < 0.5f, (0.5f - pair.label) + vec_tanh(pair.half) / 2,
                       pair.miss - vec_select(pair.half > 0, upset, -upset));
        vec upstream = load(call->inputs[UPSTREAM], index, end);
        store(call->outputs[LABEL], index, end, upstream * pair.half * -2);
        store(call->outputs[LEFT], index, end, upstream * slope);
        store(call->outputs[RIGHT], index, end, -(upstream * slope));
    }
    for (int32_t output = LABEL; output <= RIGHT; output++) {
        if (call->outputs[output]) {
            oprun_wrote(call, output, first, end - first);
        }
    }
}

/* The ranges depend on the shape alone, so the results do not depend on the threads. */
static oprun_status run_loss(const oprun_call *call, oprun_error *error) {
    (void)error;
    kit_for_ranges(call, oprun_count(call->inputs[LEFT]), KIT_GRAIN, loss_range, NULL);
    return OPRUN_OK;
}

static oprun_status run_gradient(const oprun_call *call, oprun_error *error) {
    (void)error;
    kit_for_ranges(call, oprun_count(call->inputs[LEFT]), KIT_GRAIN, gradient_range, NULL);
    return OPRUN_OK;
}

const oprun_kernel KIT_NAME(loss_fast) = {KIT_FAST_KERNEL("rank_loss"), .run = run_loss};
const oprun_kernel KIT_NAME(gradient_fast) = {KIT_FAST_KERNEL("rank_loss_grad"),
                                              .run = run_gradient};
