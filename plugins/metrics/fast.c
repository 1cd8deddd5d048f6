#include "accuracy.h"

#include "kit/vec.h"

/* No search is needed: the label wins if every earlier logit is lower than its own and no later one
 * is higher. A NaN fails both comparisons. */
static bool is_unbeaten(const oprun_tensor *logits, const kit_rows *rows, int64_t row,
                        int64_t label) {
    const float *scores = (const float *)logits->data + row * rows->classes;
    float own = scores[label];
    ivec beaten = {0};
    for (int64_t first = 0; first < rows->classes; first += VEC_WIDTH) {
        vec score = vec_load_upto(scores + first, rows->classes - first);
        ivec class_id = vec_lane_numbers() + (int32_t)first;
        ivec yields = (score < own) | ((score == own) & (class_id >= (int32_t)label));
        beaten |= ~yields & (class_id < (int32_t)rows->classes);
    }
    return vec_sum(vec_select(beaten, vec_splat(1), vec_splat(0))) == 0;
}

static oprun_status run(const oprun_call *call, oprun_error *error) {
    return accuracy_count(call, is_unbeaten, error);
}

const oprun_kernel KIT_NAME(accuracy_fast) = {KIT_FAST_COUNTING_KERNEL("accuracy"),
                                              .query = kit_query_adjacent_rows, .run = run};
