/* Rows lie anywhere in a table far larger than the caches, so each is fetched some rows early. */
#include "embedding.h"
#include "kit/prefetch.h"
#include "kit/vec.h"

static void gather_rows(const oprun_call *call, int64_t first, int64_t end, void *context) {
    (void)context;
    const oprun_tensor *ids = call->inputs[IDS];
    const float *table = call->inputs[TABLE]->data;
    float *y = call->outputs[0]->data;
    int64_t width = row_width(call->inputs[TABLE]);
    int64_t lead = kit_rows_ahead(width);
    int64_t last = oprun_count(ids) - 1;
    for (int64_t row = first; row < end; row++) {
        const float *source = table + oprun_load_integer(ids, row) * width;
        int64_t ahead = oprun_load_integer(ids, kit_min(row + lead, last)) * width;
        for (int64_t column = 0; column < width; column += VEC_WIDTH) {
            kit_prefetch(table, ahead + column);
            vec_store_upto(y + row * width + column, vec_load_upto(source + column, width - column),
                           width - column);
        }
    }
    oprun_wrote(call, 0, first * width, (end - first) * width);
}

static oprun_status run(const oprun_call *call, oprun_error *error) {
    OPRUN_TRY(check_ids(call, call->inputs[TABLE], call->inputs[IDS], false, error));
    kit_for_ranges(call, oprun_count(call->inputs[IDS]), row_grain(row_width(call->inputs[TABLE])),
                   gather_rows, NULL);
    return OPRUN_OK;
}

const oprun_kernel KIT_NAME(embedding_fast) = {KIT_FAST_KERNEL("embedding"), .run = run};
