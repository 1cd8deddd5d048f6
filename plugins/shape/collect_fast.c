/* Fast gather_grad and pad_grad. A task owns whole rows of dx and looks through dy for its own, so
 * nothing is shared and the order of the terms is fixed. */
#include "collect.h"

#include "kit/vec.h"

enum {
    /* Tasks that may look through the same rows of dy. */
    MOST_SHARERS = 32,
};

static void add_row(float *sums, const float *terms, int64_t count) {
    int64_t at = 0;
    for (; at + VEC_WIDTH <= count; at += VEC_WIDTH) {
        vec_store(sums + at, vec_load(sums + at) + vec_load(terms + at));
    }
    for (; at < count; at++) {
        sums[at] += terms[at];
    }
}

static void collect_rows(const oprun_call *call, int64_t first, int64_t end, void *context) {
    const picking rows = *(const picking *)context;
    const float *dy = call->inputs[0]->data;
    float *dx = call->outputs[0]->data;
    memset(dx + first * rows.inner, 0, (size_t)((end - first) * rows.inner) * sizeof *dx);
    for (int64_t outer = first / rows.size; outer * rows.size < end; outer++) {
        for (int64_t pick = 0; pick < rows.picks; pick++) {
            int64_t row = outer * rows.size + picked_row(&rows, pick);
            if (row >= first && row < end) {
                add_row(dx + row * rows.inner, dy + (outer * rows.picks + pick) * rows.inner,
                        rows.inner);
            }
        }
    }
    oprun_wrote(call, 0, first * rows.inner, (end - first) * rows.inner);
}

static oprun_status run(const oprun_call *call, oprun_error *error) {
    picking rows;
    OPRUN_TRY(picking_of(call, &rows, error));
    int64_t count = oprun_count(call->outputs[0]);
    if (count > 0) {
        int64_t grain = kit_max(kit_divide_up(KIT_GRAIN, rows.inner), rows.size / MOST_SHARERS);
        kit_for_ranges(call, count / rows.inner, grain, collect_rows, &rows);
    }
    return OPRUN_OK;
}

const oprun_kernel KIT_NAME(gather_grad_fast) = {KIT_FAST_KERNEL("gather_grad"),
                                                 .query = picking_query, .run = run};
const oprun_kernel KIT_NAME(pad_grad_fast) = {KIT_FAST_KERNEL("pad_grad"), .query = picking_query,
                                              .run = run};
