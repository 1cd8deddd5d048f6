#include "dropout.h"

#include "kit/rules.h"

/* Serves both ops. The gradient takes x's batch axis, on which the mask depends. */
static oprun_status shape(const oprun_node *node, oprun_tensor *const *outputs,
                          oprun_error *error) {
    double rate = node->attrs[0].real;
    if (!(rate >= 0 && rate <= 1)) {
        return oprun_fail(error, OPRUN_INVALID, "rate is %g; it must be from 0 to 1", rate);
    }
    OPRUN_TRY(kit_shape_like_all(node, outputs, error));
    return kit_shape_like_last(node, outputs, error);
}

static oprun_status gradient(oprun_builder *builder, const oprun_node *node,
                             const oprun_tensor *const *output_gradients,
                             const oprun_tensor **out_input_gradients, oprun_error *error) {
    (void)error;
    out_input_gradients[0] =
        dropout_is_active(node)
            ? OPRUN_EMIT(builder, "dropout_grad", node, output_gradients[0], node->inputs[0])
            : output_gradients[0];
    return OPRUN_OK;
}

static const oprun_attr attrs[] = {
    {.name = "rate",
     .type = OPRUN_ATTR_REAL,
     .flags = OPRUN_ATTR_TUNABLE,
     .help = "The chance that an element is dropped, from 0 to 1"},
    {0},
};

static const oprun_op dropout_op = {
    .size = sizeof(oprun_op),
    .autocast = OPRUN_AUTOCAST_FOLLOW,
    .name = "dropout",
    .help = "In training, zeroes elements at random and divides the rest by 1 - rate; otherwise x",
    .inputs = OPRUN_PORTS({.name = "x", .types = OPRUN_FLOATS}),
    .outputs = OPRUN_PORTS({.name = "y"}),
    .attrs = attrs,
    .shape = shape,
    .gradient = gradient,
};

static const oprun_op gradient_op = {
    .size = sizeof(oprun_op),
    .name = "dropout_grad",
    .inputs = OPRUN_PORTS({.name = "dy", .types = OPRUN_FLOATS},
                          {.name = "x", .types = OPRUN_FLOATS, .flags = OPRUN_PORT_SHAPE_ONLY}),
    .outputs = OPRUN_PORTS({.name = "dx"}),
    .attrs = attrs,
    .shape = shape,
};

static const oprun_plugin plugin = {
    .size = sizeof(oprun_plugin),
    .abi = OPRUN_ABI,
    .name = "dropout",
    .help = "Dropout, with masks that repeat on a rerun",
    .ops = (const oprun_op *const[]){&dropout_op, &gradient_op, NULL},
    .kernels =
        (const oprun_kernel *const[]){&dropout_reference, &gradient_reference,
                                      KIT_KERNELS(dropout_fast), KIT_KERNELS(gradient_fast), NULL},
};

const oprun_plugin *oprun_plugin_entry(void) {
    return &plugin;
}
