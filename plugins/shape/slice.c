/* slice, strided_slice and split: three ways to say which indices of each axis are kept. */
#include "strided.h"

enum {
    SLICE_AXIS,
    SLICE_START,
    SLICE_END,
};
enum {
    STRIDED_STARTS,
    STRIDED_ENDS,
    STRIDED_AXES,
    STRIDED_STEPS,
};
enum {
    SPLIT_PART,
    SPLIT_AXIS,
    SPLIT_SIZES,
    SPLIT_PARTS,
};

/* A negative bound counts from the end. */
static int64_t bound_within(int64_t bound, int64_t size, int64_t low, int64_t high) {
    return kit_min(kit_max(bound < 0 ? bound + size : bound, low), high);
}

/* ONNX's rule. The step is never negated, since it may be INT64_MIN. */
static cut_axis cut_between(int64_t size, int64_t start, int64_t end, int64_t step) {
    int64_t count = 0;
    if (step > 0) {
        start = bound_within(start, size, 0, size);
        end = bound_within(end, size, 0, size);
        count = end > start ? (end - start - 1) / step + 1 : 0;
    } else {
        start = bound_within(start, size, 0, size - 1);
        end = bound_within(end, size, -1, size - 1);
        count = end < start ? (end - start + 1) / step + 1 : 0;
    }
    return (cut_axis){count > 0 ? start : 0, count > 1 ? step : 1, count};
}

static cut_axis cut_part(int64_t size, const oprun_value *attrs) {
    const oprun_value *sizes = &attrs[SPLIT_SIZES];
    int64_t part = attrs[SPLIT_PART].integer;
    if (sizes->count == 0) {
        int64_t each = kit_divide_up(size, attrs[SPLIT_PARTS].integer);
        return cut_between(size, part * each, (part + 1) * each, 1);
    }
    int64_t start = 0;
    for (int64_t index = 0; index < part; index++) {
        start += sizes->integers[index];
    }
    return cut_between(size, start, start + sizes->integers[part], 1);
}

/* x is the last input of the gradient op too. */
static const oprun_tensor *whole_of(const oprun_node *node) {
    return node->inputs[node->input_count - 1];
}

cut cut_of(const oprun_node *node) {
    const oprun_tensor *x = whole_of(node);
    const oprun_value *attrs = node->attrs;
    cut kept;
    for (int32_t axis = 0; axis < OPRUN_MAX_RANK; axis++) {
        kept.along[axis] = (cut_axis){0, 1, x->dims[axis]};
    }
    if (oprun_is_op(node, "slice")) {
        int32_t axis = kit_axis(x, attrs[SLICE_AXIS].integer);
        kept.along[axis] =
            cut_between(x->dims[axis], attrs[SLICE_START].integer, attrs[SLICE_END].integer, 1);
    } else if (oprun_is_op(node, "split")) {
        int32_t axis = kit_axis(x, attrs[SPLIT_AXIS].integer);
        kept.along[axis] = cut_part(x->dims[axis], attrs);
    } else {
        const oprun_value *steps = &attrs[STRIDED_STEPS];
        for (int64_t index = 0; index < attrs[STRIDED_STARTS].count; index++) {
            int32_t axis = listed_axis(x, &attrs[STRIDED_AXES], index);
            kept.along[axis] = cut_between(x->dims[axis], attrs[STRIDED_STARTS].integers[index],
                                           attrs[STRIDED_ENDS].integers[index],
                                           steps->count > 0 ? steps->integers[index] : 1);
        }
    }
    return kept;
}

static void shape_of_cut(const oprun_node *node, oprun_tensor *out_y) {
    cut kept = cut_of(node);
    oprun_like(out_y, whole_of(node));
    for (int32_t axis = 0; axis < out_y->rank; axis++) {
        cut_axis along = kept.along[axis];
        out_y->dims[axis] = along.count;
        if (axis == out_y->batch_axis && (along.start > 0 || along.step != 1)) {
            out_y->batch_axis = OPRUN_NO_AXIS;
        }
    }
}

static oprun_status slice_shape(const oprun_node *node, oprun_tensor *const *outputs,
                                oprun_error *error) {
    OPRUN_TRY(kit_check_axis(node->inputs[0], node->attrs[SLICE_AXIS].integer, error));
    shape_of_cut(node, outputs[0]);
    return OPRUN_OK;
}

static oprun_status strided_slice_shape(const oprun_node *node, oprun_tensor *const *outputs,
                                        oprun_error *error) {
    const oprun_tensor *x = whole_of(node);
    const oprun_value *attrs = node->attrs;
    int64_t count = attrs[STRIDED_STARTS].count;
    if (count > x->rank) {
        return oprun_fail(error, OPRUN_INVALID, "starts has %lld entries, but %s has rank %d",
                          (long long)count, oprun_shape(x).text, x->rank);
    }
    for (int32_t attr = STRIDED_ENDS; attr <= STRIDED_STEPS; attr++) {
        if (attrs[attr].count != count && (attr == STRIDED_ENDS || attrs[attr].count > 0)) {
            return oprun_fail(error, OPRUN_INVALID, "%s has %lld entries, but starts has %lld",
                              node->op->attrs[attr].name, (long long)attrs[attr].count,
                              (long long)count);
        }
    }
    OPRUN_TRY(kit_check_axes(x, &attrs[STRIDED_AXES], error));
    for (int64_t index = 0; index < attrs[STRIDED_STEPS].count; index++) {
        if (attrs[STRIDED_STEPS].integers[index] == 0) {
            return oprun_fail(error, OPRUN_INVALID, "steps has 0 for axis %d",
                              listed_axis(x, &attrs[STRIDED_AXES], index));
        }
    }
    shape_of_cut(node, outputs[0]);
    return OPRUN_OK;
}

static bool add_up_to(const oprun_value *sizes, int64_t total) {
    for (int64_t index = 0; index < sizes->count; index++) {
        if (sizes->integers[index] < 0 || sizes->integers[index] > total) {
            return false;
        }
        total -= sizes->integers[index];
    }
    return total == 0;
}

static oprun_status split_shape(const oprun_node *node, oprun_tensor *const *outputs,
                                oprun_error *error) {
    const oprun_tensor *x = node->inputs[0];
    const oprun_value *sizes = &node->attrs[SPLIT_SIZES];
    long long parts = node->attrs[SPLIT_PARTS].integer;
    long long part = node->attrs[SPLIT_PART].integer;
    OPRUN_TRY(kit_check_axis(x, node->attrs[SPLIT_AXIS].integer, error));
    int32_t axis = kit_axis(x, node->attrs[SPLIT_AXIS].integer);
    if (sizes->count > 0) {
        if (parts != 0 && parts != sizes->count) {
            return oprun_fail(error, OPRUN_INVALID, "parts is %lld, but sizes has %lld entries",
                              parts, (long long)sizes->count);
        }
        if (!add_up_to(sizes, x->dims[axis])) {
            return oprun_fail(error, OPRUN_INVALID,
                              "sizes must not be negative, and must add up to axis %d of %s", axis,
                              oprun_shape(x).text);
        }
        parts = sizes->count;
    } else if (parts < 1 || parts > INT32_MAX) {
        return oprun_fail(error, OPRUN_INVALID,
                          "parts is %lld; without sizes it must be from 1 to %d", parts, INT32_MAX);
    }
    if (part < 0 || part >= parts) {
        return oprun_fail(error, OPRUN_INVALID, "part is %lld; it must be from 0 to %lld", part,
                          parts - 1);
    }
    shape_of_cut(node, outputs[0]);
    return OPRUN_OK;
}

static oprun_status slice_grad_shape(const oprun_node *node, oprun_tensor *const *outputs,
                                     oprun_error *error) {
    oprun_tensor y = {0};
    OPRUN_TRY(strided_slice_shape(node, (oprun_tensor *[]){&y}, error));
    return shape_of_dx(node, &y, outputs[0], error);
}

static oprun_status gradient(oprun_builder *builder, const oprun_node *node,
                             const oprun_tensor *const *output_gradients,
                             const oprun_tensor **out_input_gradients, oprun_error *error) {
    (void)error;
    const oprun_tensor *x = node->inputs[0];
    cut kept = cut_of(node);
    int64_t starts[OPRUN_MAX_RANK];
    int64_t ends[OPRUN_MAX_RANK];
    int64_t steps[OPRUN_MAX_RANK];
    for (int32_t axis = 0; axis < x->rank; axis++) {
        starts[axis] = kept.along[axis].start;
        steps[axis] = kept.along[axis].step;
        int64_t end = starts[axis] + kept.along[axis].count * steps[axis];
        ends[axis] = end < 0 ? INT64_MIN : end;
    }
    const oprun_setting settings[] = {{"starts", {.count = x->rank, .integers = starts}},
                                      {"ends", {.count = x->rank, .integers = ends}},
                                      {"steps", {.count = x->rank, .integers = steps}},
                                      {0}};
    out_input_gradients[0] = oprun_output(
        OPRUN_EMIT_NODE(builder, "slice_grad", NULL, settings, output_gradients[0], x), 0);
    return OPRUN_OK;
}

static const oprun_port just_x[] = {{.name = "x"}, {0}};
static const oprun_port just_y[] = {{.name = "y"}, {0}};

const oprun_op slice_op = {
    .size = sizeof(oprun_op),
    .autocast = OPRUN_AUTOCAST_FOLLOW,
    .flags = OPRUN_OP_HOISTS,
    .name = "slice",
    .help = "x[start:end] along one axis, as in Python.",
    .inputs = just_x,
    .outputs = just_y,
    .attrs = OPRUN_ATTRS(
        {"axis", OPRUN_ATTR_INT, 0, NULL, NULL, "the axis to cut"},
        {"start", OPRUN_ATTR_INT, 0, "0", NULL, "the first index kept"},
        {"end", OPRUN_ATTR_INT, 0, "9223372036854775807", NULL, "the first index left out"}),
    .shape = slice_shape,
    .gradient = gradient,
    .cost = cost_of_picking,
};

static const oprun_attr strided_attrs[] = {
    {"starts", OPRUN_ATTR_INTS, 0, NULL, NULL, "the first index kept, for each axis that is cut"},
    {"ends", OPRUN_ATTR_INTS, 0, NULL, NULL, "the first index left out"},
    {"axes", OPRUN_ATTR_INTS, 0, "[]", NULL, "the axes to cut; [] means the first ones"},
    {"steps", OPRUN_ATTR_INTS, 0, "[]", NULL, "a negative one goes backward; [] means ones"},
    {0},
};

const oprun_op strided_slice_op = {
    .size = sizeof(oprun_op),
    .autocast = OPRUN_AUTOCAST_FOLLOW,
    .flags = OPRUN_OP_HOISTS,
    .name = "strided_slice",
    .help = "x[start:end:step] along several axes.",
    .inputs = just_x,
    .outputs = just_y,
    .attrs = strided_attrs,
    .shape = strided_slice_shape,
    .gradient = gradient,
    .cost = cost_of_picking,
};

const oprun_op split_op = {
    .size = sizeof(oprun_op),
    .autocast = OPRUN_AUTOCAST_FOLLOW,
    .flags = OPRUN_OP_HOISTS,
    .name = "split",
    .help = "One of the parts into which x is cut along an axis.",
    .inputs = just_x,
    .outputs = just_y,
    .attrs = OPRUN_ATTRS({"part", OPRUN_ATTR_INT, 0, NULL, NULL, "which one, counted from 0"},
                         {"axis", OPRUN_ATTR_INT, 0, "0", NULL, "the axis to cut"},
                         {"sizes", OPRUN_ATTR_INTS, 0, "[]", NULL, "of all the parts"},
                         {"parts", OPRUN_ATTR_INT, 0, "0", NULL,
                          "without sizes: how many equal parts; the last may be smaller"}),
    .shape = split_shape,
    .gradient = gradient,
    .cost = cost_of_picking,
};

const oprun_op slice_grad_op = {
    .size = sizeof(oprun_op),
    .name = "slice_grad",
    .inputs = OPRUN_PORTS({.name = "dy"}, {.name = "x", .flags = OPRUN_PORT_SHAPE_ONLY}),
    .outputs = OPRUN_PORTS({.name = "dx"}),
    .attrs = strided_attrs,
    .shape = slice_grad_shape,
};
