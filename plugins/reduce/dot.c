/* reduce_dot(a, b) is reduce_sum(a * b) in one pass, with no tensor of products. The gradient of a
 * broadcast factor has that form. Its kernels are reduce_sum's. */
#include "kit/match.h"
#include "reduce.h"

static oprun_status shape(const oprun_node *node, oprun_tensor *const *outputs,
                          oprun_error *error) {
    oprun_tensor product = {0};
    OPRUN_TRY(kit_shape_like_all(node, (oprun_tensor *[]){&product}, error));
    return reduce_shape(node, outputs, error);
}

const oprun_op reduce_dot_op = {
    .size = sizeof(oprun_op),
    .name = "reduce_dot",
    .inputs =
        OPRUN_PORTS({.name = "a", .types = OPRUN_FLOATS}, {.name = "b", .types = OPRUN_FLOATS}),
    .outputs = OPRUN_PORTS({.name = "y"}),
    .attrs = reduce_attrs,
    .shape = shape,
};

/* Only in f32: in half precision a product may overflow when it is rounded, which must show. */
static oprun_status fuse(oprun_builder *builder, const oprun_node *sum, oprun_error *error) {
    (void)error;
    const oprun_node *product = kit_private_producer(builder, sum->inputs[0], "mul");
    if (product && sum->inputs[0]->type == OPRUN_F32 && product->phase == sum->phase &&
        oprun_same_shape(product->inputs[0], product->inputs[1])) {
        kit_replace_outputs(builder, sum,
                            OPRUN_EMIT_NODE(builder, "reduce_dot", sum, NULL, product->inputs[0],
                                            product->inputs[1]));
    }
    return OPRUN_OK;
}

const oprun_fusion reduce_dot_fusion = {
    .size = sizeof(oprun_fusion),
    .priority = 10,
    .name = "reduce_dot",
    .op = "reduce_sum",
    .apply = fuse,
};
