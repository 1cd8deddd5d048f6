#include "accuracy.h"

#include "kit/vec.h"

static int64_t rank_of(const oprun_tensor *logits, const kit_rows *rows, int64_t row,
                       int64_t label) {
    const float *scores = (const float *)logits->data + row * rows->classes;
    float own = scores[label];
    ivec winners = {0};
    ivec has_nan = {0};
    for (int64_t first = 0; first < rows->classes; first += VEC_WIDTH) {
        vec score = vec_load_upto(scores + first, rows->classes - first);
        ivec class_id = vec_lane_numbers() + (int32_t)first;
        ivec wins = (score > own) | ((score == own) & (class_id < (int32_t)label));
        winners -= wins & (class_id < (int32_t)rows->classes); /* true is -1 */
        has_nan |= ~(score <= INFINITY);
    }
    int64_t rank = 0;
    for (int lane = 0; lane < VEC_WIDTH; lane++) {
        rank += has_nan[lane] ? rows->classes : winners[lane];
    }
    return kit_min(rank, rows->classes);
}

static oprun_status run(const oprun_call *call, oprun_error *error) {
    return accuracy_count(call, rank_of, error);
}

const oprun_kernel KIT_NAME(accuracy_fast) = {KIT_FAST_COUNTING_KERNEL("accuracy"),
                                              .query = kit_query_adjacent_rows, .run = run};
const oprun_kernel KIT_NAME(top_k_fast) = {KIT_FAST_COUNTING_KERNEL("top_k_accuracy"),
                                           .query = kit_query_adjacent_rows, .run = run};
