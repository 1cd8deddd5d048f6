#include "groups.h"
#include "kit/prefetch.h"
#include "kit/vec.h"

enum {
    AHEAD = 1024, /* elements; the hardware's own fetching stops at each page */
};

static void add_group(const oprun_call *call, const groups *found, int64_t leader, int64_t row) {
    const member *members = found->members;
    int64_t width = found->width;
    if (width == 0) {
        return;
    }
    float *sum = (float *)call->outputs[0]->data + row * width;
    const float *first = members[leader].data;
    vec scale = vec_splat((float)members[leader].scale);
    for (int64_t column = 0; sum != first && column < width; column += VEC_WIDTH) {
        int64_t left = width - column;
        kit_prefetch(first, column + AHEAD);
        vec_store_upto(sum + column, scale * vec_load_upto(first + column, left), left);
    }
    for (int64_t index = members[leader].next; index != 0; index = members[index].next) {
        const float *part = members[index].data;
        const float *next = members[members[index].next].data;
        scale = vec_splat((float)members[index].scale);
        for (int64_t column = 0; column < width; column += VEC_WIDTH) {
            int64_t left = width - column;
            kit_prefetch(next, column);
            vec total =
                vec_load_upto(sum + column, left) + scale * vec_load_upto(part + column, left);
            vec_store_upto(sum + column, total, left);
        }
    }
}

static oprun_status scatter_run(const oprun_call *call, oprun_error *error) {
    return scatter_rows_run(call, add_group, error);
}

static oprun_status merge_run(const oprun_call *call, oprun_error *error) {
    (void)error;
    return merge_rows_run(call, add_group);
}

const oprun_kernel KIT_NAME(scatter_rows_fast) = {KIT_FAST_KERNEL("scatter_rows"),
                                                  .query = groups_query, .run = scatter_run};
const oprun_kernel KIT_NAME(merge_rows_fast) = {KIT_FAST_KERNEL("merge_rows"),
                                                .query = groups_query, .run = merge_run};
const oprun_kernel KIT_NAME(merge_scaled_rows_fast) = {KIT_FAST_KERNEL("merge_scaled_rows"),
                                                       .query = groups_query, .run = merge_run};
