/* Which patterns around a bn become the ops of bn.h. */
#include "bn.h"

#include "kit/match.h"

/* The bn node whose y is `value`, if nothing else reads that. */
static const oprun_node *private_bn(oprun_builder *builder, const oprun_tensor *value) {
    const oprun_node *node = kit_private_producer(builder, value, "bn");
    return node && node->outputs[BN_Y] == value ? node : NULL;
}

/* Lets the backward nodes of `bn` cut the gradient themselves, in place of a relu_grad of `y`. */
static void absorb_relu_grad(oprun_builder *builder, const oprun_node *bn, const oprun_tensor *y) {
    const oprun_node *gate = kit_find_reader(builder, y, "relu_grad", 1);
    if (!gate) {
        return;
    }
    const oprun_tensor *table = bn->outputs[BN_TABLE];
    const oprun_node *weights = kit_find_reader(builder, table, "bn_grad_weights", GRAD_TABLE);
    const oprun_node *input = kit_find_reader(builder, table, "bn_grad_input", GRAD_TABLE);
    if (!kit_read_only_by(builder, gate->outputs[0], weights, input, GRAD_DY)) {
        return;
    }
    const oprun_setting relu[] = {{"relu", {.integer = 1}}, {0}};
    const oprun_tensor *dy = gate->inputs[0];
    if (weights) {
        kit_replace_outputs(builder, weights,
                            OPRUN_EMIT_NODE(builder, "bn_grad_weights", weights, relu, dy,
                                            weights->inputs[GRAD_X], table));
    }
    if (input) {
        kit_replace_outputs(
            builder, input,
            OPRUN_EMIT_NODE(builder, "bn_grad_input", input, relu, dy, input->inputs[GRAD_X], table,
                            input->inputs[GRAD_D_WEIGHT], input->inputs[GRAD_D_BIAS]));
    }
}

static void fuse_residual(oprun_builder *builder, const oprun_node *relu, const oprun_node *add) {

    if (!oprun_same_shape(add->inputs[0], add->inputs[1])) {
        return;
    }
    int32_t side = private_bn(builder, add->inputs[0]) ? 0 : 1;
    const oprun_node *bn = private_bn(builder, add->inputs[side]);
    if (!bn) {
        return;
    }
    const oprun_tensor *other = add->inputs[1 - side];
    const oprun_node *other_bn = private_bn(builder, other);
    kit_replace_outputs(builder, relu,
                        OPRUN_EMIT_NODE(builder, "bn_relu", NULL, NULL, bn->inputs[BN_X],
                                        bn->outputs[BN_TABLE],
                                        other_bn ? other_bn->inputs[BN_X] : other,
                                        other_bn ? other_bn->outputs[BN_TABLE] : NULL));
}

static oprun_status fuse_relu(oprun_builder *builder, const oprun_node *relu, oprun_error *error) {
    (void)error;
    /* bn(x) may overflow when it is rounded to half, which no fused kernel would do. */
    if (oprun_is_half(relu->inputs[0]->type)) {
        return OPRUN_OK;
    }
    const oprun_node *bn = private_bn(builder, relu->inputs[0]);
    const oprun_node *add = kit_private_producer(builder, relu->inputs[0], "add");
    if (bn) {
        absorb_relu_grad(builder, bn, relu->outputs[0]);
        kit_replace_outputs(builder, relu,
                            OPRUN_EMIT_NODE(builder, "bn_relu", NULL, NULL, bn->inputs[BN_X],
                                            bn->outputs[BN_TABLE], NULL, NULL));
    } else if (add) {
        fuse_residual(builder, relu, add);
    }
    return OPRUN_OK;
}

/* After a residual sum the cut gradient has other readers too, so it is written while summing. */
static oprun_status fuse_gate(oprun_builder *builder, const oprun_node *weights,
                              oprun_error *error) {
    (void)error;
    const oprun_node *gate = builder->producer(builder, weights->inputs[GRAD_DY]);
    if (!oprun_is_op(gate, "relu_grad") || weights->attrs[GRAD_RELU].integer) {
        return OPRUN_OK;
    }
    const oprun_node *sum = kit_private_producer(builder, gate->inputs[0], "sum");
    /* A sum in half precision may overflow, and the weights' gradients must then see that. */
    bool is_pair = sum && sum->input_count == 2 && !oprun_is_half(gate->inputs[0]->type);
    const oprun_node *fused = OPRUN_EMIT_NODE(builder, "bn_gate_grad", NULL, NULL,
                                              is_pair ? sum->inputs[0] : gate->inputs[0],
                                              weights->inputs[GRAD_X], weights->inputs[GRAD_TABLE],
                                              gate->inputs[1], is_pair ? sum->inputs[1] : NULL);
    if (fused) {
        builder->replace(builder, bn_d_weight(weights), bn_d_weight(fused));
        builder->replace(builder, bn_d_bias(weights), bn_d_bias(fused));
        builder->replace(builder, gate->outputs[0], fused->outputs[0]);
    }
    return OPRUN_OK;
}

const oprun_fusion bn_relu_fusion = {
    .size = sizeof(oprun_fusion),
    .priority = 90,
    .name = "bn_relu",
    .op = "relu",
    .apply = fuse_relu,
};

const oprun_fusion bn_gate_fusion = {
    .size = sizeof(oprun_fusion),
    .priority = 80,
    .name = "bn_gate_grad",
    .op = "bn_grad_weights",
    .apply = fuse_gate,
};
