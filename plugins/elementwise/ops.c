/* Ports, shape rules and gradient rules of the arithmetic ops. */
#include "elementwise.h"
#include "kit/rules.h"

#define NUMBERS (OPRUN_FLOATS | OPRUN_INTEGERS)

static const oprun_port one_float[] = {{.name = "x", .types = OPRUN_FLOATS}, {0}};
static const oprun_port two_numbers[] = {
    {.name = "a", .types = NUMBERS}, {.name = "b", .types = NUMBERS}, {0}};
static const oprun_port result[] = {{.name = "y"}, {0}};

/* The size of `tensor` along an axis of the `rank` that it is broadcast to. */
static int64_t aligned_dim(const oprun_tensor *tensor, int32_t rank, int32_t axis) {
    return axis < rank - tensor->rank ? 1 : tensor->dims[axis - (rank - tensor->rank)];
}

static oprun_status broadcast_shape(const oprun_node *node, oprun_tensor *const *outputs,
                                    oprun_error *error) {
    const oprun_tensor *a = node->inputs[0];
    const oprun_tensor *b = node->inputs[1];
    oprun_tensor *y = outputs[0];
    if (a->type != b->type) {
        return oprun_fail(error, OPRUN_INVALID, "a is %s but b is %s; cast one to the other's type",
                          oprun_shape(a).text, oprun_shape(b).text);
    }
    y->type = a->type;
    y->rank = a->rank > b->rank ? a->rank : b->rank;
    for (int32_t axis = 0; axis < y->rank; axis++) {
        int64_t of_a = aligned_dim(a, y->rank, axis);
        int64_t of_b = aligned_dim(b, y->rank, axis);
        if (of_a != of_b && of_a != 1 && of_b != 1) {
            return oprun_fail(error, OPRUN_INVALID,
                              "cannot broadcast %s with %s: %lld and %lld differ, and neither is 1",
                              oprun_shape(a).text, oprun_shape(b).text, (long long)of_a,
                              (long long)of_b);
        }
        y->dims[axis] = of_a == 1 ? of_b : of_a;
    }
    y->batch_axis = OPRUN_NO_AXIS;
    for (int32_t index = 1; index >= 0; index--) {
        const oprun_tensor *input = node->inputs[index];
        int32_t axis = input->batch_axis + y->rank - input->rank;
        if (input->batch_axis != OPRUN_NO_AXIS && input->dims[input->batch_axis] == y->dims[axis]) {
            y->batch_axis = axis;
        }
    }
    return OPRUN_OK;
}

/* Sums a gradient over the axes along which `input` was repeated. */
static const oprun_tensor *sum_to(oprun_builder *builder, const oprun_tensor *gradient,
                                  const oprun_tensor *input) {
    if (!gradient) {
        return NULL;
    }
    int64_t axes[OPRUN_MAX_RANK];
    int32_t count = 0;
    for (int32_t axis = 0; axis < gradient->rank; axis++) {
        if (aligned_dim(input, gradient->rank, axis) != gradient->dims[axis]) {
            axes[count++] = axis;
        }
    }
    if (count > 0) {
        const oprun_setting settings[] = {
            {"axes", {.count = count, .integers = axes}}, {"keep_dims", {.integer = 1}}, {0}};
        gradient =
            oprun_output(OPRUN_EMIT_NODE(builder, "reduce_sum", NULL, settings, gradient), 0);
    }
    if (gradient && gradient->rank != input->rank) {
        gradient = OPRUN_EMIT(builder, "reshape_grad", NULL, gradient, input);
    }
    return gradient;
}

/* Each of these gives the gradient of input `index`. */

static const oprun_tensor *add_partial(oprun_builder *builder, const oprun_node *node,
                                       const oprun_tensor *dy, int32_t index) {
    return sum_to(builder, dy, node->inputs[index]);
}

static const oprun_tensor *sub_partial(oprun_builder *builder, const oprun_node *node,
                                       const oprun_tensor *dy, int32_t index) {
    const oprun_tensor *total = sum_to(builder, dy, node->inputs[index]);
    return index == 0 ? total : OPRUN_EMIT(builder, "neg", NULL, total);
}

static const oprun_tensor *mul_partial(oprun_builder *builder, const oprun_node *node,
                                       const oprun_tensor *dy, int32_t index) {
    const oprun_tensor *product = OPRUN_EMIT(builder, "mul", NULL, dy, node->inputs[1 - index]);
    return sum_to(builder, product, node->inputs[index]);
}

static const oprun_tensor *div_partial(oprun_builder *builder, const oprun_node *node,
                                       const oprun_tensor *dy, int32_t index) {
    const oprun_tensor *b = node->inputs[1];
    if (index == 0) {
        return sum_to(builder, OPRUN_EMIT(builder, "div", NULL, dy, b), node->inputs[0]);
    }
    /* y / b rather than a / b^2, since the square may overflow. */
    const oprun_tensor *slope = OPRUN_EMIT(builder, "div", NULL, node->outputs[0], b);
    return sub_partial(builder, node, OPRUN_EMIT(builder, "mul", NULL, dy, slope), 1);
}

static const oprun_tensor *neg_partial(oprun_builder *builder, const oprun_node *node,
                                       const oprun_tensor *dy, int32_t index) {
    (void)node;
    (void)index;
    return OPRUN_EMIT(builder, "neg", NULL, dy);
}

#define DEFINE_OP(id, job, casting, help_text, ports, shape_rule)                                  \
    static oprun_status id##_gradient(oprun_builder *builder, const oprun_node *node,              \
                                      const oprun_tensor *const *output_gradients,                 \
                                      const oprun_tensor **out_input_gradients,                    \
                                      oprun_error *error) {                                        \
        (void)error;                                                                               \
        for (int32_t index = 0; index < node->input_count; index++) {                              \
            out_input_gradients[index] = id##_partial(builder, node, output_gradients[0], index);  \
        }                                                                                          \
        return OPRUN_OK;                                                                           \
    }                                                                                              \
    const oprun_op id##_op = {                                                                     \
        .size = sizeof(oprun_op),                                                                  \
        .role = (job),                                                                             \
        .autocast = OPRUN_AUTOCAST_##casting,                                                      \
        .name = #id,                                                                               \
        .help = (help_text),                                                                       \
        .inputs = (ports),                                                                         \
        .outputs = result,                                                                         \
        .shape = (shape_rule),                                                                     \
        .gradient = id##_gradient,                                                                 \
    };

#define ROLE_add OPRUN_ROLE_NONE
#define ROLE_sub OPRUN_ROLE_NONE
#define ROLE_mul OPRUN_ROLE_MULTIPLY
#define ROLE_div OPRUN_ROLE_DIVIDE

#define DEFINE_OPERATOR(id, help_text, ...)                                                        \
    DEFINE_OP(id, ROLE_##id, FOLLOW, help_text, two_numbers, broadcast_shape)

#define SAVED_x inputs
#define SAVED_y outputs

#define DEFINE_FUNCTION(id, saved, casting, help_text, ...)                                        \
    static const oprun_tensor *id##_partial(oprun_builder *builder, const oprun_node *node,        \
                                            const oprun_tensor *dy, int32_t index) {               \
        return OPRUN_EMIT(builder, #id "_grad", NULL, dy, node->SAVED_##saved[index]);             \
    }                                                                                              \
    DEFINE_OP(id, OPRUN_ROLE_NONE, casting, help_text, one_float, kit_shape_like_last)             \
    const oprun_op id##_grad_op = {                                                                \
        .size = sizeof(oprun_op),                                                                  \
        .name = #id "_grad",                                                                       \
        .inputs = KIT_PORTS({.name = "dy", .types = OPRUN_FLOATS},                                 \
                            {.name = #saved, .types = OPRUN_FLOATS}),                              \
        .outputs = KIT_PORTS({.name = "dx"}),                                                      \
        .shape = kit_shape_like_all,                                                               \
    };

ELEMENTWISE_FUNCTIONS(DEFINE_FUNCTION)
ELEMENTWISE_OPERATORS(DEFINE_OPERATOR)
DEFINE_OP(neg, OPRUN_ROLE_NONE, FOLLOW, "-x", one_float, kit_shape_like_last)

const oprun_op sum_op = {
    .size = sizeof(oprun_op),
    .role = OPRUN_ROLE_SUM,
    .autocast = OPRUN_AUTOCAST_FOLLOW,
    .name = "sum",
    .help = "The sum of any number of tensors of one shape, added left to right.",
    .inputs = KIT_PORTS({.name = "x", .types = NUMBERS, .flags = OPRUN_PORT_VARIADIC}),
    .outputs = result,
    .shape = kit_shape_like_all,
    .gradient = kit_gradient_unchanged,
};
