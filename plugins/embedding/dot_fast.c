/* Each kernel passes once over the tensor of b's size, with a's vector at hand in the cache. */
#include "embedding.h"
#include "kit/prefetch.h"
#include "kit/vec.h"

/* Where a vector of b starts that is worth fetching while `pair` is worked on. */
static inline int64_t offset_ahead(const pairing *pairs, int64_t pair, int64_t lead) {
    return pairing_offset(pairs, kit_min(pair + lead, pairs->count * pairs->partners - 1));
}

/* Over vectors [first, end) of b. */
static void dot_range(const oprun_call *call, int64_t first, int64_t end, void *context) {
    const pairing pairs = *(const pairing *)context;
    const float *a = call->inputs[DOT_A]->data;
    const float *b = call->inputs[DOT_B]->data;
    float *y = call->outputs[0]->data;
    int64_t lead = kit_rows_ahead(pairs.width);
    for (int64_t pair = first; pair < end; pair++) {
        int64_t in_a = pair / pairs.partners * pairs.width;
        int64_t in_b = pairing_offset(&pairs, pair);
        int64_t ahead = offset_ahead(&pairs, pair, lead);
        vec sum = {0};
        for (int64_t column = 0; column < pairs.width; column += VEC_WIDTH) {
            int64_t left = pairs.width - column;
            kit_prefetch(b, ahead + column);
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
    int64_t lead = kit_rows_ahead(pairs.width);
    for (int64_t row = first; row < end && pairs.width > 0; row++) {
        float *sums = da + row * pairs.width;
        if (pairs.partners == 0) {
            memset(sums, 0, (size_t)pairs.width * sizeof *sums);
        }
        for (int64_t partner = 0; partner < pairs.partners; partner++) {
            int64_t pair = row * pairs.partners + partner;
            int64_t in_b = pairing_offset(&pairs, pair);
            int64_t ahead = offset_ahead(&pairs, pair, lead);
            vec slope = vec_splat(dy[pair]);
            for (int64_t column = 0; column < pairs.width; column += VEC_WIDTH) {
                int64_t left = pairs.width - column;
                kit_prefetch(b, ahead + column);
                vec sum = partner > 0 ? vec_load_upto(sums + column, left) : vec_splat(0);
                sum = vec_fma(slope, vec_load_upto(b + in_b + column, left), sum);
                vec_store_upto(sums + column, sum, left);
            }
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

static oprun_status run_over_b(const oprun_call *call, kit_range_task task, oprun_error *error) {
    pairing pairs;
    OPRUN_TRY(pairing_check(call, &pairs, error));
    kit_for_ranges(call, pairs.count * pairs.partners, row_grain(pairs.width), task, &pairs);
    return OPRUN_OK;
}

static oprun_status dot_run(const oprun_call *call, oprun_error *error) {
    return run_over_b(call, dot_range, error);
}

static oprun_status grad_a_run(const oprun_call *call, oprun_error *error) {
    pairing pairs;
    OPRUN_TRY(pairing_check(call, &pairs, error));
    kit_for_ranges(call, pairs.count, row_grain(pairs.partners * pairs.width), grad_a_range,
                   &pairs);
    return OPRUN_OK;
}

static oprun_status grad_b_run(const oprun_call *call, oprun_error *error) {
    return run_over_b(call, grad_b_range, error);
}

const oprun_kernel KIT_NAME(dot_fast) = {KIT_FAST_KERNEL("dot"), .run = dot_run};
const oprun_kernel KIT_NAME(dot_grad_a_fast) = {KIT_FAST_KERNEL("dot_grad_a"), .run = grad_a_run};
const oprun_kernel KIT_NAME(dot_grad_b_fast) = {KIT_FAST_KERNEL("dot_grad_b"), .run = grad_b_run};
const oprun_kernel KIT_NAME(embedding_dot_fast) = {KIT_FAST_KERNEL("embedding_dot"),
                                                   .run = dot_run};
const oprun_kernel KIT_NAME(embedding_dot_grad_fast) = {KIT_FAST_KERNEL("embedding_dot_grad"),
                                                        .run = grad_a_run};
