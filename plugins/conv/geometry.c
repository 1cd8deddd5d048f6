#include "geometry.h"

#include "kit/auto_pad.h"

/* The attribute's value for an axis. For `pad`, the ends follow the begins. */
static int64_t value_for(const oprun_value *list, int64_t index) {
    return list->integers[index % list->count];
}

static oprun_status check_list(const oprun_node *node, int attr, oprun_error *error) {
    const char *name = node->op->attrs[attr].name;
    const oprun_value *list = &node->attrs[attr];
    int64_t axes = node->inputs[CONV_X]->rank - 2;
    bool is_pad = attr == CONV_PAD;
    if (list->count != 1 && list->count != axes && !(is_pad && list->count == 2 * axes)) {
        return oprun_fail(error, OPRUN_INVALID,
                          "%s has %lld values; a %lld-d convolution takes one, or one for each "
                          "axis%s",
                          name, (long long)list->count, (long long)axes,
                          is_pad ? ", or all begins and then all ends" : "");
    }
    int least = is_pad ? 0 : 1;
    for (int64_t i = 0; i < list->count; i++) {
        if (list->integers[i] < least || list->integers[i] > INT32_MAX) {
            return oprun_fail(error, OPRUN_INVALID, "%s is %lld; it must be from %d to %d", name,
                              (long long)list->integers[i], least, INT32_MAX);
        }
    }
    return OPRUN_OK;
}

static kit_padding padding_of(const oprun_node *node, int32_t axis) {
    const oprun_tensor *x = node->inputs[CONV_X];
    const oprun_value *attrs = node->attrs;
    if (attrs[CONV_AUTO_PAD].integer == KIT_PAD_AS_GIVEN) {
        return (kit_padding){value_for(&attrs[CONV_PAD], axis),
                             value_for(&attrs[CONV_PAD], x->rank - 2 + axis)};
    }
    int64_t taps = node->inputs[CONV_WEIGHT]->dims[2 + axis];
    return kit_same_padding(attrs[CONV_AUTO_PAD].integer, x->dims[2 + axis],
                            (taps - 1) * value_for(&attrs[CONV_DILATION], axis) + 1,
                            value_for(&attrs[CONV_STRIDE], axis));
}

static int64_t padded_size(const oprun_node *node, int32_t axis) {
    kit_padding padding = padding_of(node, axis);
    return node->inputs[CONV_X]->dims[2 + axis] + padding.begin + padding.end;
}

static oprun_status check_axis(const oprun_node *node, int32_t axis, oprun_error *error) {
    const oprun_tensor *weight = node->inputs[CONV_WEIGHT];
    int64_t taps = weight->dims[2 + axis];
    int64_t dilation = value_for(&node->attrs[CONV_DILATION], axis);
    if (taps == 0) {
        return oprun_fail(error, OPRUN_INVALID, "weight is %s; its kernel must not be empty",
                          oprun_shape(weight).text);
    }
    if (node->attrs[CONV_AUTO_PAD].integer != KIT_PAD_AS_GIVEN && taps > INT32_MAX / dilation) {
        return oprun_fail(error, OPRUN_INVALID,
                          "a kernel of %lld with dilation %lld is too wide for auto_pad",
                          (long long)taps, (long long)dilation);
    }
    int64_t padded = padded_size(node, axis);
    if (padded == 0 || taps - 1 > (padded - 1) / dilation) {
        return oprun_fail(error, OPRUN_INVALID,
                          "a kernel of %lld with dilation %lld does not fit axis %d of x %s, which "
                          "is %lld long with its padding",
                          (long long)taps, (long long)dilation, 2 + axis,
                          oprun_shape(node->inputs[CONV_X]).text, (long long)padded);
    }
    return OPRUN_OK;
}

static oprun_status check_channels(const oprun_node *node, oprun_error *error) {
    const oprun_tensor *x = node->inputs[CONV_X];
    const oprun_tensor *weight = node->inputs[CONV_WEIGHT];
    long long groups = node->attrs[CONV_GROUPS].integer;
    if (groups < 1 || groups > INT32_MAX) {
        return oprun_fail(error, OPRUN_INVALID, "groups is %lld; it must be from 1 to %d", groups,
                          INT32_MAX);
    }
    if (x->dims[1] % groups != 0 || weight->dims[0] % groups != 0) {
        return oprun_fail(error, OPRUN_INVALID,
                          "groups is %lld; it must divide the %lld input and %lld output channels",
                          groups, (long long)x->dims[1], (long long)weight->dims[0]);
    }
    if (weight->dims[1] != x->dims[1] / groups) {
        return oprun_fail(error, OPRUN_INVALID,
                          "weight %s takes %lld input channels, but x %s has %lld%s",
                          oprun_shape(weight).text, (long long)weight->dims[1], oprun_shape(x).text,
                          (long long)x->dims[1] / groups, groups > 1 ? " in each group" : "");
    }
    return OPRUN_OK;
}

oprun_status conv_check(const oprun_node *node, oprun_error *error) {
    const oprun_tensor *x = node->inputs[CONV_X];
    const oprun_tensor *weight = node->inputs[CONV_WEIGHT];
    if (x->rank != 3 && x->rank != 4) {
        return oprun_fail(error, OPRUN_INVALID, "x is %s; it must be [N,C,L] or [N,C,H,W]",
                          oprun_shape(x).text);
    }
    if (weight->rank != x->rank || weight->type != x->type) {
        return oprun_fail(error, OPRUN_INVALID,
                          "weight is %s; it must have the type and rank of x, which is %s",
                          oprun_shape(weight).text, oprun_shape(x).text);
    }
    OPRUN_TRY(check_channels(node, error));
    OPRUN_TRY(check_list(node, CONV_STRIDE, error));
    OPRUN_TRY(check_list(node, CONV_PAD, error));
    OPRUN_TRY(check_list(node, CONV_DILATION, error));
    OPRUN_TRY(kit_check_auto_pad(&node->attrs[CONV_AUTO_PAD], &node->attrs[CONV_PAD], error));
    for (int32_t axis = 0; axis < x->rank - 2; axis++) {
        OPRUN_TRY(check_axis(node, axis, error));
    }
    return OPRUN_OK;
}

static conv_axis axis_of(const oprun_node *node, int32_t index) {
    conv_axis axis = {
        .input = node->inputs[CONV_X]->dims[2 + index],
        .taps = node->inputs[CONV_WEIGHT]->dims[2 + index],
        .stride = value_for(&node->attrs[CONV_STRIDE], index),
        .dilation = value_for(&node->attrs[CONV_DILATION], index),
        .pad = padding_of(node, index).begin,
    };
    int64_t window = (axis.taps - 1) * axis.dilation + 1;
    axis.output = (padded_size(node, index) - window) / axis.stride + 1;
    return axis;
}

conv_geometry conv_geometry_of(const oprun_node *node) {
    const oprun_tensor *x = node->inputs[CONV_X];
    const oprun_tensor *weight = node->inputs[CONV_WEIGHT];
    int64_t groups = node->attrs[CONV_GROUPS].integer;
    conv_axis single = {.input = 1, .output = 1, .taps = 1, .stride = 1, .dilation = 1};
    return (conv_geometry){
        .images = x->dims[0],
        .groups = groups,
        .in_channels = weight->dims[1],
        .out_channels = weight->dims[0] / groups,
        .height = x->rank == 4 ? axis_of(node, 0) : single,
        .width = axis_of(node, x->rank - 3),
    };
}
