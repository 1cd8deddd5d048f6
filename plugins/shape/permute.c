/* transpose reorders a tensor's axes, and copy reorders its memory. */
#include "shape.h"

static oprun_status transpose_shape(const oprun_node *node, oprun_tensor *const *outputs,
                                    oprun_error *error) {
    const oprun_tensor *x = node->inputs[0];
    const oprun_value *axes = &node->attrs[0];
    if (axes->count != x->rank) {
        return oprun_fail(error, OPRUN_INVALID, "axes has %lld entries, but %s has rank %d",
                          (long long)axes->count, oprun_shape(x).text, x->rank);
    }
    OPRUN_TRY(kit_check_axes(x, axes, error));
    oprun_like(outputs[0], x);
    for (int32_t axis = 0; axis < x->rank; axis++) {
        int32_t source = kit_axis(x, axes->integers[axis]);
        outputs[0]->dims[axis] = x->dims[source];
        if (source == x->batch_axis) {
            outputs[0]->batch_axis = axis;
        }
    }
    return OPRUN_OK;
}

static oprun_status transpose_gradient(oprun_builder *builder, const oprun_node *node,
                                       const oprun_tensor *const *output_gradients,
                                       const oprun_tensor **out_input_gradients,
                                       oprun_error *error) {
    (void)error;
    const oprun_tensor *x = node->inputs[0];
    int64_t inverse[OPRUN_MAX_RANK];
    for (int32_t axis = 0; axis < x->rank; axis++) {
        inverse[kit_axis(x, node->attrs[0].integers[axis])] = axis;
    }
    const oprun_setting settings[] = {{"axes", {.count = x->rank, .integers = inverse}}, {0}};
    out_input_gradients[0] =
        oprun_output(OPRUN_EMIT_NODE(builder, "transpose", NULL, settings, output_gradients[0]), 0);
    return OPRUN_OK;
}

const oprun_op transpose_op = {
    .size = sizeof(oprun_op),
    .autocast = OPRUN_AUTOCAST_FOLLOW,
    .name = "transpose",
    .flags = OPRUN_OP_HOISTS,
    .help = "Reorders the axes.",
    .inputs = OPRUN_PORTS({.name = "x"}),
    .outputs = OPRUN_PORTS({.name = "y"}),
    .attrs = OPRUN_ATTRS(
        {.name = "axes", .type = OPRUN_ATTR_INTS, .help = "axis i of y is axis axes[i] of x"}),
    .shape = transpose_shape,
    .gradient = transpose_gradient,
};

const oprun_op copy_op = {
    .size = sizeof(oprun_op),
    .role = OPRUN_ROLE_COPY,
    .autocast = OPRUN_AUTOCAST_FOLLOW,
    .name = "copy",
    .flags = OPRUN_OP_HOISTS,
    .help = "x, in memory of its own. The planner inserts it where layouts change.",
    .inputs = OPRUN_PORTS({.name = "x"}),
    .outputs = OPRUN_PORTS({.name = "y"}),
    .shape = kit_shape_like_last,
    .gradient = kit_gradient_unchanged,
};
