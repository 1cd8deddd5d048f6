/* expand repeats x along its axes of size 1, and along new ones in front. */
#include "shape.h"

#include "kit/broadcast.h"

static oprun_status shape(const oprun_node *node, oprun_tensor *const *outputs,
                          oprun_error *error) {
    const oprun_tensor *x = node->inputs[0];
    oprun_tensor *y = outputs[0];
    oprun_tensor wanted = {.type = x->type, .batch_axis = OPRUN_NO_AXIS};
    OPRUN_TRY(kit_set_dims(&wanted, node->attrs[0].integers, node->attrs[0].count, error));
    if (!kit_broadcast(x, &wanted, y)) {
        return oprun_fail(error, OPRUN_INVALID, "cannot broadcast %s with %s", oprun_shape(x).text,
                          oprun_shape(&wanted).text);
    }
    y->type = x->type;
    return kit_set_dims(y, y->dims, y->rank, error);
}

static oprun_status gradient(oprun_builder *builder, const oprun_node *node,
                             const oprun_tensor *const *output_gradients,
                             const oprun_tensor **out_input_gradients, oprun_error *error) {
    (void)error;
    out_input_gradients[0] = kit_sum_to(builder, output_gradients[0], node->inputs[0]);
    return OPRUN_OK;
}

const oprun_op expand_op = {
    .size = sizeof(oprun_op),
    .autocast = OPRUN_AUTOCAST_FOLLOW,
    .name = "expand",
    .help = "x, repeated as if broadcast against a tensor of another shape.",
    .inputs = OPRUN_PORTS({.name = "x"}),
    .outputs = OPRUN_PORTS({.name = "y"}),
    .attrs =
        OPRUN_ATTRS({"shape", OPRUN_ATTR_INTS, 0, NULL, NULL, "1 keeps the size of that axis"}),
    .shape = shape,
    .gradient = gradient,
};
