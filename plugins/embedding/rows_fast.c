#include "groups.h"
#include "kit/prefetch.h"
#include "kit/vec.h"

static void add_group(const oprun_call *call, const groups *found, int64_t leader, int64_t row) {
    const member *members = found->members;
    int64_t width = found->width;
    if (width == 0) {
        return;
    }
    float *sum = (float *)call->outputs[0]->data + row * width;
    if (sum != members[leader].data) {
        memcpy(sum, members[leader].data, (size_t)width * sizeof *sum);
    }
    for (int64_t index = members[leader].next; index != 0; index = members[index].next) {
        const float *part = members[index].data;
        const float *next = members[members[index].next].data;
        for (int64_t column = 0; column < width; column += VEC_WIDTH) {
            int64_t left = width - column;
            kit_prefetch(next, column);
            vec total = vec_load_upto(sum + column, left) + vec_load_upto(part + column, left);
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
