/* reduce_max and argmax: ops and reference kernels. */
#include "reduce.h"

/* As in PyTorch's amax, the elements that equal a maximum share its gradient evenly. */
static oprun_status max_gradient(oprun_builder *builder, const oprun_node *node,
                                 const oprun_tensor *const *output_gradients,
                                 const oprun_tensor **out_input_gradients, oprun_error *error) {
    (void)error;
    const oprun_tensor *x = node->inputs[0];
    const oprun_setting as_x[] = {{"type", {.text = oprun_type_name(x->type)}}, {0}};
    const oprun_tensor *top = OPRUN_EMIT(builder, "reduce_sum_grad", node, node->outputs[0], x);
    const oprun_tensor *is_top = OPRUN_EMIT(builder, "equal", NULL, x, top);
    const oprun_tensor *mask =
        oprun_output(OPRUN_EMIT_NODE(builder, "cast", NULL, as_x, is_top), 0);
    const oprun_tensor *ties = OPRUN_EMIT(builder, "reduce_sum", node, mask);
    const oprun_tensor *share = OPRUN_EMIT(builder, "div", NULL, output_gradients[0], ties);
    const oprun_tensor *spread = OPRUN_EMIT(builder, "reduce_sum_grad", node, share, x);
    out_input_gradients[0] = OPRUN_EMIT(builder, "mul", NULL, spread, mask);
    return OPRUN_OK;
}

const oprun_op reduce_max_op = {
    .size = sizeof(oprun_op),
    .name = "reduce_max",
    .help = "The maximum over some axes; a NaN wins. That of nothing is the type's least value.",
    .inputs = OPRUN_PORTS({.name = "x"}),
    .outputs = OPRUN_PORTS({.name = "y", .flags = OPRUN_PORT_MASK}),
    .attrs = reduce_attrs,
    .shape = reduce_shape,
    .gradient = max_gradient,
};

static oprun_status max_run(const oprun_call *call, oprun_error *error) {
    (void)error;
    const oprun_tensor *x = call->inputs[0];
    const oprun_tensor *y = call->outputs[0];
    bool is_float = oprun_is_float(x->type);
    for (int64_t index = 0, count = oprun_count(y); index < count; index++) {
        oprun_store(y, index, is_float ? -INFINITY : (double)kit_least_integer(y->type));
    }
    kit_walk walk = reduction_walk(x, call->attrs);
    for (int64_t index = 0, count = oprun_count(x); index < count; index++) {
        int64_t place = kit_walk_offset(&walk, 0, index);
        if (is_float) {
            oprun_store(y, place, larger_of(oprun_load(y, place), oprun_load(x, index)));
        } else {
            kit_store_integer(y, place,
                              kit_max(oprun_load_integer(y, place), oprun_load_integer(x, index)));
        }
    }
    return OPRUN_OK;
}

const oprun_kernel reduce_max_reference = {KIT_REFERENCE_KERNEL("reduce_max"), .run = max_run};

static oprun_status argmax_shape(const oprun_node *node, oprun_tensor *const *outputs,
                                 oprun_error *error) {
    const oprun_tensor *x = node->inputs[0];
    int64_t axis = node->attrs[ATTR_AXES].integer;
    OPRUN_TRY(kit_check_axis(x, axis, error));
    if (x->dims[kit_axis(x, axis)] == 0) {
        return oprun_fail(error, OPRUN_INVALID, "axis %lld of %s is empty, so it has no maximum",
                          (long long)axis, oprun_shape(x).text);
    }
    set_kept_axes(x, argmax_axes(node), node->attrs[ATTR_KEEP_DIMS].integer, outputs[0]);
    outputs[0]->type = OPRUN_I64;
    return OPRUN_OK;
}

static const oprun_attr argmax_attrs[] = {
    [ATTR_AXES] = {"axis", OPRUN_ATTR_INT, 0, "0", NULL, "the axis to search along"},
    [ATTR_KEEP_DIMS] = {"keep_dims", OPRUN_ATTR_BOOL, 0, "false", NULL, "keep it, with size 1"},
    [ATTR_LAST] = {"last", OPRUN_ATTR_BOOL, 0, "false", NULL, "of equal maxima, take the last"},
    {0},
};

const oprun_op argmax_op = {
    .size = sizeof(oprun_op),
    .autocast = OPRUN_AUTOCAST_FOLLOW,
    .name = "argmax",
    .help = "Where along an axis the maximum lies, as i64. A NaN is above every number.",
    .inputs = OPRUN_PORTS({.name = "x", .flags = OPRUN_PORT_NO_GRADIENT}),
    .outputs = OPRUN_PORTS({.name = "y", .flags = OPRUN_PORT_NO_GRADIENT}),
    .attrs = argmax_attrs,
    .shape = argmax_shape,
};

static bool is_above(const oprun_tensor *x, int64_t one, int64_t other) {
    if (!oprun_is_float(x->type)) {
        return oprun_load_integer(x, one) > oprun_load_integer(x, other);
    }
    return !(oprun_load(x, one) <= oprun_load(x, other)) && !isnan(oprun_load(x, other));
}

static oprun_status argmax_run(const oprun_call *call, oprun_error *error) {
    (void)error;
    const oprun_tensor *x = call->inputs[0];
    int64_t *y = call->outputs[0]->data;
    fold parts = fold_around(x, argmax_axes(call->node));
    for (int64_t line = 0; line < parts.outer * parts.inner; line++) {
        int64_t start = line / parts.inner * parts.length * parts.inner + line % parts.inner;
        y[line] = 0;
        for (int64_t place = 1; place < parts.length; place++) {
            int64_t best = start + y[line] * parts.inner;
            int64_t next = start + place * parts.inner;
            if (call->attrs[ATTR_LAST].integer ? !is_above(x, best, next)
                                               : is_above(x, next, best)) {
                y[line] = place;
            }
        }
    }
    return OPRUN_OK;
}

const oprun_kernel argmax_reference = {KIT_REFERENCE_KERNEL("argmax"), .run = argmax_run};
