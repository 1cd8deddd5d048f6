#include "accuracy.h"

#include <stdatomic.h>

/* Whole numbers add up to the same in any order. */
typedef struct tally {
    kit_rows rows;
    accuracy_test is_right;
    _Atomic int64_t right;
    _Atomic int64_t counted;
} tally;

static void count_range(const oprun_call *call, int64_t first, int64_t end, void *context) {
    tally *total = context;
    const oprun_tensor *target = call->inputs[KIT_TARGET];
    bool has_ids = kit_has_ids(call->node);
    int64_t right = 0;
    int64_t counted = 0;
    for (int64_t row = first; row < end; row++) {
        int64_t label =
            has_ids ? oprun_load_integer(target, row) : kit_top_class(target, &total->rows, row);
        if (!has_ids || label != call->attrs[ATTR_IGNORE_INDEX].integer) {
            right +=
                label >= 0 && total->is_right(call->inputs[KIT_LOGITS], &total->rows, row, label);
            counted++;
        }
    }
    total->right += right;
    total->counted += counted;
}

oprun_status accuracy_count(const oprun_call *call, accuracy_test is_right, oprun_error *error) {
    OPRUN_TRY(kit_check_ids(call->node, call->attrs[ATTR_IGNORE_INDEX].integer, error));
    tally total = {.rows = kit_rows_of(call->inputs[KIT_LOGITS]), .is_right = is_right};
    kit_for_ranges(call, total.rows.count, total.rows.grain, count_range, &total);
    double counted = (double)total.counted;
    oprun_store(call->outputs[0], 0, counted > 0 ? (double)total.right / counted : 0);
    oprun_store(call->outputs[1], 0, counted);
    return OPRUN_OK;
}

static bool is_top(const oprun_tensor *logits, const kit_rows *rows, int64_t row, int64_t label) {
    return kit_top_class(logits, rows, row) == label;
}

static oprun_status run(const oprun_call *call, oprun_error *error) {
    return accuracy_count(call, is_top, error);
}

const oprun_kernel accuracy_reference = {KIT_REFERENCE_KERNEL("accuracy"), .run = run};
