/* The ops that bn's gradient rule and fusions emit; bn.h says what each computes. */
#include "bn.h"

#include "kit/rules.h"

/* `other` may be NULL. */
static oprun_status check_alike(const oprun_tensor *x, const oprun_tensor *other,
                                oprun_error *error) {
    if (other && !oprun_same_shape(x, other)) {
        return oprun_fail(error, OPRUN_INVALID, "%s must have the shape of x, %s",
                          oprun_shape(other).text, oprun_shape(x).text);
    }
    return OPRUN_OK;
}

static oprun_status relu_shape(const oprun_node *node, oprun_tensor *const *outputs,
                               oprun_error *error) {
    const oprun_tensor *x = node->inputs[RELU_X];
    OPRUN_TRY(kit_bn_check_table(x, node->inputs[RELU_TABLE], error));
    OPRUN_TRY(check_alike(x, node->inputs[RELU_OTHER], error));
    if (node->inputs[RELU_OTHER_TABLE]) {
        OPRUN_TRY(kit_bn_check_table(x, node->inputs[RELU_OTHER_TABLE], error));
    }
    oprun_like(outputs[0], x);
    return OPRUN_OK;
}

static oprun_status check_backward(const oprun_node *node, oprun_error *error) {
    OPRUN_TRY(kit_bn_check_table(node->inputs[GRAD_X], node->inputs[GRAD_TABLE], error));
    return check_alike(node->inputs[GRAD_X], node->inputs[GRAD_DY], error);
}

static oprun_status weights_shape(const oprun_node *node, oprun_tensor *const *outputs,
                                  oprun_error *error) {
    OPRUN_TRY(check_backward(node, error));
    for (int32_t index = 0; index < 2; index++) {
        outputs[index]->type = node->inputs[GRAD_TABLE]->type;
        outputs[index]->rank = 1;
        outputs[index]->dims[0] = node->inputs[GRAD_X]->dims[1];
    }
    return OPRUN_OK;
}

static oprun_status input_shape(const oprun_node *node, oprun_tensor *const *outputs,
                                oprun_error *error) {
    const oprun_tensor *x = node->inputs[GRAD_X];
    OPRUN_TRY(check_backward(node, error));
    OPRUN_TRY(kit_bn_check_sums(x, node->inputs[GRAD_D_WEIGHT], node->inputs[GRAD_D_BIAS], error));
    oprun_like(outputs[0], x);
    return OPRUN_OK;
}

static oprun_status gate_shape(const oprun_node *node, oprun_tensor *const *outputs,
                               oprun_error *error) {
    const oprun_tensor *x = node->inputs[GRAD_X];
    OPRUN_TRY(check_alike(x, node->inputs[GRAD_Y], error));
    OPRUN_TRY(check_alike(x, node->inputs[GRAD_MORE], error));
    oprun_like(outputs[0], x);
    return weights_shape(node, outputs + 1, error);
}

#define REQUIRED(port)                                                                             \
    { .name = (port), .types = OPRUN_FLOATS }
#define OPTIONAL(port)                                                                             \
    { .name = (port), .types = OPRUN_FLOATS, .flags = OPRUN_PORT_OPTIONAL }
#define BACKWARD_INPUTS REQUIRED("dy"), REQUIRED("x"), REQUIRED("table")

static const oprun_attr backward_attrs[] = {
    {"relu", OPRUN_ATTR_BOOL, 0, "false", NULL, "dy is the gradient of relu(bn(x))"},
    {0},
};

const oprun_op bn_relu_op = {
    .size = sizeof(oprun_op),
    .name = "bn_relu",
    .inputs =
        KIT_PORTS(REQUIRED("x"), REQUIRED("table"), OPTIONAL("other"), OPTIONAL("other_table")),
    .outputs = KIT_PORTS({.name = "y"}),
    .shape = relu_shape,
};

const oprun_op bn_grad_weights_op = {
    .size = sizeof(oprun_op),
    .name = "bn_grad_weights",
    .inputs = KIT_PORTS(BACKWARD_INPUTS),
    .outputs = KIT_PORTS({.name = "d_weight"}, {.name = "d_bias"}),
    .attrs = backward_attrs,
    .shape = weights_shape,
};

const oprun_op bn_grad_input_op = {
    .size = sizeof(oprun_op),
    .name = "bn_grad_input",
    .inputs = KIT_PORTS(BACKWARD_INPUTS, OPTIONAL("d_weight"), OPTIONAL("d_bias")),
    .outputs = KIT_PORTS({.name = "dx"}),
    .attrs = backward_attrs,
    .shape = input_shape,
};

const oprun_op bn_gate_grad_op = {
    .size = sizeof(oprun_op),
    .name = "bn_gate_grad",
    .inputs = KIT_PORTS(BACKWARD_INPUTS, REQUIRED("y"), OPTIONAL("more")),
    .outputs = KIT_PORTS({.name = "gated"}, {.name = "d_weight"}, {.name = "d_bias"}),
    .shape = gate_shape,
};
