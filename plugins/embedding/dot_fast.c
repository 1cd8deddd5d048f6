/* Each kernel passes once over the tensor of b's size, with a's vector at hand in the cache. */
#include "embedding.h"
#include "kit/prefetch.h"
#include "kit/vec.h"

enum {
    AHEAD = 1024, /* elements; the hardware's own fetching stops at each page */
};

/* Over vectors [first, end) of b. */
static void dot_range(const oprun_call *call, int64_t first, int64_t end, void *context) {
    const pairing pairs = *(const pairing *)context;
    const float *a = call->inputs[DOT_A]->data;
    const float *b = call->inputs[DOT_B]->data;
    float *y = call->outputs[0]->data;
    for (int64_t pair = first; pair < end; pair++) {
        int64_t in_a = pair / pairs.partners * pairs.width;
        int64_t in_b = pair * pairs.width;
        vec sum = {0};
        for (int64_t column = 0; column < pairs.width; column += VEC_WIDTH) {
            int64_t left = pairs.width - column;
            kit_prefetch(b, in_b + column + AHEAD);
            sum = vec_fma(vec_load_upto(a + in_a + column, left),
                          vec_load_upto(b + in_b + column, left), sum);
        }
        y[pair] = vec_sum(sum);
    }
    oprun_wrote(call, 0, first, end - first);
}

/* Over vectors [first, end) of a. */
static void grad_a_range(const oprun_call *call, int64_t first, int64_t end, void *context) {
    const pairing pairs = *(const pairing *)context;
    const float *b = call->inputs[DOT_B]->data;
    const float *dy = call->inputs[DOT_DY]->data;
    float *da = call->outputs[0]->data;
    for (int64_t row = first; row < end; row++) {
        for (int64_t column = 0; column < pairs.width; column += VEC_WIDTH) {
            int64_t left = pairs.width - column;
            vec sum = {0};
            for (int64_t pair = row * pairs.partners; pair < (row + 1) * pairs.partners; pair++) {
                int64_t in_b = pair * pairs.width + column;
                kit_prefetch(b, in_b + pairs.partners * pairs.width);
                sum = vec_fma(vec_splat(dy[pair]), vec_load_upto(b + in_b, left), sum);
            }
            vec_store_upto(da + row * pairs.width + column, sum, left);
        }
    }
    oprun_wrote(call, 0, first * pairs.width, (end - first) * pairs.width);
}

/* Over vectors [first, end) of b. */
static void grad_b_range(const oprun_call *call, int64_t first, int64_t end, void *context) {
    const pairing pairs = *(const pairing *)context;
    const float *a = call->inputs[DOT_A]->data;
    const float *dy = call->inputs[DOT_DY]->data;
    float *db = call->outputs[0]->data;
    for (int64_t pair = first; pair < end; pair++) {
        int64_t in_a = pair / pairs.partners * pairs.width;
        float slope = dy[pair];
        for (int64_t column = 0; column < pairs.width; column += VEC_WIDTH) {
            int64_t left = pairs.width - column;
            vec_store_upto(db + pair * pairs.width + column,
                           slope * vec_load_upto(a + in_a + column, left), left);
        }
    }
    oprun_wrote(call, 0, first * pairs.width, (end - first) * pairs.width);
}

static oprun_status run_over_b(const oprun_call *call, kit_range_task task) {
    pairing pairs = pairing_of(call->inputs[DOT_A], call->inputs[DOT_B]);
    kit_for_ranges(call, pairs.count * pairs.partners, row_grain(pairs.width), task, &pairs);
    return OPRUN_OK;
}

static oprun_status dot_run(const oprun_call *call, oprun_error *error) {
    (void)error;
    return run_over_b(call, dot_range);
}

static oprun_status grad_a_run(const oprun_call *call, oprun_error *error) {
    (void)error;
    pairing pairs = pairing_of(call->inputs[DOT_A], call->inputs[DOT_B]);
    kit_for_ranges(call, pairs.count, row_grain(pairs.partners * pairs.width), grad_a_range,
                   &pairs);
    return OPRUN_OK;
}

static oprun_status grad_b_run(const oprun_call *call, oprun_error *error) {
    (void)error;
    return run_over_b(call, grad_b_range);
}

const oprun_kernel KIT_NAME(dot_fast) = {KIT_FAST_KERNEL("dot"), .run = dot_run};
const oprun_kernel KIT_NAME(dot_grad_a_fast) = {KIT_FAST_KERNEL("dot_grad_a"), .run = grad_a_run};
const oprun_kernel KIT_NAME(dot_grad_b_fast) = {KIT_FAST_KERNEL("dot_grad_b"), .run = grad_b_run};
