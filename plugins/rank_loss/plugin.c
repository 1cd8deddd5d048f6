#include "rank_loss.h"

/* Serves both ops: every input and output is like `left`. */
static oprun_status shape(const oprun_node *node, oprun_tensor *const *outputs,
                          oprun_error *error) {
    const oprun_tensor *left = node->inputs[LEFT];
    for (int32_t index = 0; index < node->input_count; index++) {
        const oprun_tensor *input = node->inputs[index];
        /* Broadcasting [N,1] against [N] would quietly train on N * N pairs. */
        if (input->type != left->type || !oprun_same_shape(input, left)) {
            return oprun_fail(
                error, OPRUN_INVALID, "%s is %s but left is %s; they must have one type and shape",
                node->op->inputs[index].name, oprun_shape(input).text, oprun_shape(left).text);
        }
    }
    for (int32_t index = 0; index < node->output_count; index++) {
        oprun_like(outputs[index], left);
    }
    return OPRUN_OK;
}

/* The backward pass is made of ordinary nodes; here, of one. */
static oprun_status gradient(oprun_builder *builder, const oprun_node *node,
                             const oprun_tensor *const *output_gradients,
                             const oprun_tensor **out_input_gradients, oprun_error *error) {
    (void)error;
    const oprun_node *backward =
        OPRUN_EMIT_NODE(builder, "rank_loss_grad", node, NULL, node->inputs[LABEL],
                        node->inputs[LEFT], node->inputs[RIGHT], output_gradients[0]);
    for (int32_t input = LABEL; input <= RIGHT; input++) {
        out_input_gradients[input] = oprun_output(backward, input);
    }
    return OPRUN_OK;
}

static const oprun_op loss_op = {
    .size = sizeof(oprun_op),
    .name = "rank_loss",
    .help = "For each pair, softplus(left - right) - label * (left - right)",
    .inputs = (const oprun_port[]){{.name = "label", .types = OPRUN_FLOATS},
                                   {.name = "left", .types = OPRUN_FLOATS},
                                   {.name = "right", .types = OPRUN_FLOATS},
                                   {0}},
    .outputs = (const oprun_port[]){{.name = "loss"}, {0}},
    .shape = shape,
    .gradient = gradient,
};

/* With no help, users do not see it. An optional output that nothing reads is not computed. */
static const oprun_op gradient_op = {
    .size = sizeof(oprun_op),
    .name = "rank_loss_grad",
    .inputs = (const oprun_port[]){{.name = "label", .types = OPRUN_FLOATS},
                                   {.name = "left", .types = OPRUN_FLOATS},
                                   {.name = "right", .types = OPRUN_FLOATS},
                                   {.name = "upstream", .types = OPRUN_FLOATS},
                                   {0}},
    .outputs = (const oprun_port[]){{.name = "d_label", .flags = OPRUN_PORT_OPTIONAL},
                                    {.name = "d_left", .flags = OPRUN_PORT_OPTIONAL},
                                    {.name = "d_right", .flags = OPRUN_PORT_OPTIONAL},
                                    {0}},
    .shape = shape,
};

static const oprun_plugin plugin = {
    .size = sizeof(oprun_plugin),
    .abi = OPRUN_ABI,
    .name = "rank_loss",
    .help = "RankNet's pairwise loss",
    .ops = (const oprun_op *const[]){&loss_op, &gradient_op, NULL},
    .kernels =
        (const oprun_kernel *const[]){&loss_reference, &gradient_reference, KIT_KERNELS(loss_fast),
                                      KIT_KERNELS(gradient_fast), NULL},
};

const oprun_plugin *oprun_plugin_entry(void) {
    return &plugin;
}
