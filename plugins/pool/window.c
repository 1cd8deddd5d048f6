/* From attributes to a checked window. */
#include "pool.h"

#include "kit/auto_pad.h"

/* With every attribute below this, no sum or product of two can overflow. */
#define LARGEST (INT64_C(1) << 30)

pool_kind pool_kind_of(const oprun_node *node) {
    if (strncmp(node->op->name, "avg", 3) == 0) {
        return POOL_AVERAGE;
    }
    return strncmp(node->op->name, "bn", 2) == 0 ? POOL_BN_MAX : POOL_MAX;
}

static oprun_status check_list(const oprun_node *node, int32_t index, int64_t axes,
                               oprun_error *error) {
    const oprun_value *list = &node->attrs[index];
    const char *name = node->op->attrs[index].name;
    bool is_pad = index == ATTR_PAD;
    if (list->count != 1 && list->count != axes && !(is_pad && list->count == 2 * axes) &&
        !(index == ATTR_STRIDE && list->count == 0)) {
        return oprun_fail(error, OPRUN_INVALID,
                          "%s has %lld values; %lld-d pooling takes one, or one for each axis%s",
                          name, (long long)list->count, (long long)axes,
                          is_pad ? ", or all the begins and then all the ends" : "");
    }
    for (int64_t at = 0; at < list->count; at++) {
        int least = is_pad ? 0 : 1;
        if (list->integers[at] < least || list->integers[at] > LARGEST) {
            return oprun_fail(error, OPRUN_INVALID, "%s is %lld; it must be from %d to %lld", name,
                              (long long)list->integers[at], least, (long long)LARGEST);
        }
    }
    return OPRUN_OK;
}

/* A short list repeats. */
static int64_t entry(const oprun_value *list, int64_t index) {
    return list->integers[index % list->count];
}

static oprun_status read_axis(const oprun_node *node, const oprun_tensor *x, int32_t index,
                              pool_axis *out_axis, oprun_error *error) {
    const oprun_value *attrs = node->attrs;
    bool is_average = pool_kind_of(node) == POOL_AVERAGE;
    pool_axis axis = {
        .size = x->dims[2 + index],
        .kernel = entry(&attrs[ATTR_KERNEL], index),
        .stride = entry(&attrs[attrs[ATTR_STRIDE].count > 0 ? ATTR_STRIDE : ATTR_KERNEL], index),
        .dilation = entry(&attrs[is_average ? AVERAGE_DILATION : MAX_DILATION], index),
        .pad_begin = entry(&attrs[ATTR_PAD], index),
        .pad_end = entry(&attrs[ATTR_PAD], x->rank - 2 + index),
    };
    int64_t extent = pool_extent(&axis);
    bool ceil_mode = attrs[is_average ? AVERAGE_CEIL_MODE : MAX_CEIL_MODE].integer;
    const oprun_value *auto_pad = &attrs[is_average ? AVERAGE_AUTO_PAD : MAX_AUTO_PAD];
    OPRUN_TRY(kit_check_auto_pad(auto_pad, &attrs[ATTR_PAD], error));
    if (auto_pad->integer != KIT_PAD_AS_GIVEN) {
        kit_padding padding = kit_same_padding(auto_pad->integer, axis.size, extent, axis.stride);
        axis.pad_begin = padding.begin;
        axis.pad_end = padding.end;
        ceil_mode = false;
    }
    int64_t padded = axis.pad_begin + axis.size + axis.pad_end;
    int64_t room = padded - extent + (ceil_mode ? axis.stride - 1 : 0);
    if (axis.size == 0 || room < 0) {
        return oprun_fail(error, OPRUN_INVALID,
                          "axis %d of %s is too short for a window that spans %lld", 2 + index,
                          oprun_shape(x).text, (long long)extent);
    }
    axis.pooled = room / axis.stride + 1;
    /* Ceil mode drops a last window that starts beyond the input. */
    if (ceil_mode && (axis.pooled - 1) * axis.stride >= axis.pad_begin + axis.size) {
        axis.pooled--;
    }
    *out_axis = axis;
    return OPRUN_OK;
}

oprun_status pool_read_window(const oprun_node *node, const oprun_tensor *x,
                              pool_window *out_window, oprun_error *error) {
    if (x->rank != 3 && x->rank != 4) {
        return oprun_fail(error, OPRUN_INVALID,
                          "x is %s; it must be [batch, channels, length] or [batch, channels, "
                          "height, width]",
                          oprun_shape(x).text);
    }
    pool_kind kind = pool_kind_of(node);
    for (int32_t index = 0; index <= ATTR_PAD; index++) {
        OPRUN_TRY(check_list(node, index, x->rank - 2, error));
    }
    OPRUN_TRY(check_list(node, kind == POOL_AVERAGE ? AVERAGE_DILATION : MAX_DILATION, x->rank - 2,
                         error));
    *out_window = (pool_window){
        .kind = kind,
        .counts_pad = kind == POOL_AVERAGE && node->attrs[AVERAGE_COUNT_PAD].integer,
        .images = x->dims[0],
        .channels = x->dims[1],
        .rows = {.size = 1, .pooled = 1, .kernel = 1, .stride = 1, .dilation = 1},
    };
    if (x->rank == 4) {
        OPRUN_TRY(read_axis(node, x, 0, &out_window->rows, error));
    }
    return read_axis(node, x, x->rank - 3, &out_window->columns, error);
}
