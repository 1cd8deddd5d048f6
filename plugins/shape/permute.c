/* transpose reorders a tensor's axes, and copy reorders its memory. Both read x in whatever layout
 * it has, so they differ only in their strides and share their kernels. */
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
    .inputs = KIT_PORTS({.name = "x"}),
    .outputs = KIT_PORTS({.name = "y"}),
    .attrs = KIT_ATTRS(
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
    .inputs = KIT_PORTS({.name = "x"}),
    .outputs = KIT_PORTS({.name = "y"}),
    .shape = kit_shape_like_last,
    .gradient = kit_gradient_unchanged,
};

kit_walk permute_walk(const oprun_node *node) {
    const oprun_tensor *x = node->inputs[0];
    const oprun_tensor *y = node->outputs[0];
    const kit_strides own = kit_strides_of(x, x->rank);
    kit_strides followed = own;
    if (node->op->role != OPRUN_ROLE_COPY) {
        for (int32_t axis = 0; axis < x->rank; axis++) {
            followed.along[axis] = own.along[kit_axis(x, node->attrs[0].integers[axis])];
        }
    }
    return kit_walk_over(y, followed, kit_strides_of(y, y->rank));
}

bool permute_query(const oprun_node *node, oprun_needs *out_needs) {
    int32_t from = node->inputs[0]->layout;
    int32_t to = node->outputs[0]->layout;
    out_needs->input_layouts[0] = from;
    out_needs->output_layouts[0] = to;
    /* Whoever asks for a copy in the same layout wants the second set of bytes. */
    bool is_duplicate = node->op->role == OPRUN_ROLE_COPY && from == to;
    out_needs->is_view = !is_duplicate && permute_walk(node).depth <= 1;
    return true;
}

static oprun_status permute_run(const oprun_call *call, oprun_error *error) {
    kit_walk walk = permute_walk(call->node);
    if (walk.depth <= 1) {
        return view_run(call, error);
    }
    const char *x = call->inputs[0]->data;
    char *y = call->outputs[0]->data;
    int64_t bytes = (int64_t)oprun_type_bytes(call->outputs[0]->type);
    for (int64_t index = 0, count = oprun_count(call->outputs[0]); index < count; index++) {
        memcpy(y + index * bytes, x + kit_walk_offset(&walk, 0, index) * bytes, (size_t)bytes);
    }
    return OPRUN_OK;
}

const oprun_kernel transpose_reference = {KIT_REFERENCE_KERNEL("transpose"), .query = permute_query,
                                          .run = permute_run};
const oprun_kernel copy_reference = {KIT_REFERENCE_KERNEL("copy"), .query = permute_query,
                                     .run = permute_run};
