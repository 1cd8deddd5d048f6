#include "sgd.h"

#include <float.h>

static oprun_status check_attrs(const oprun_value *attrs, oprun_error *error) {
    double momentum = attrs[ATTR_MOMENTUM].real;
    double decay = attrs[ATTR_DECAY].real;
    if (!(momentum >= 0 && momentum <= 1)) {
        return oprun_fail(error, OPRUN_INVALID, "momentum is %g; it must be from 0 to 1", momentum);
    }
    if (!(decay >= 0 && decay <= FLT_MAX)) {
        return oprun_fail(error, OPRUN_INVALID, "decay is %g; it must be finite and not negative",
                          decay);
    }
    if (attrs[ATTR_NESTEROV].integer && momentum == 0) {
        return oprun_fail(error, OPRUN_INVALID, "momentum is 0, but nesterov needs some");
    }
    return OPRUN_OK;
}

static oprun_status shape(const oprun_node *node, oprun_tensor *const *outputs,
                          oprun_error *error) {
    const oprun_tensor *weight = node->inputs[WEIGHT];
    for (int32_t index = GRADIENT; index <= VELOCITY; index++) {
        const oprun_tensor *input = node->inputs[index];
        if (index != RATE && (input->type != weight->type || !oprun_same_shape(input, weight))) {
            return oprun_fail(error, OPRUN_INVALID, "%s is %s, but must be like the weight, %s",
                              node->op->inputs[index].name, oprun_shape(input).text,
                              oprun_shape(weight).text);
        }
    }
    if (oprun_count(node->inputs[RATE]) != 1) {
        return oprun_fail(error, OPRUN_INVALID, "rate is %s; it must be one number",
                          oprun_shape(node->inputs[RATE]).text);
    }
    oprun_like(outputs[NEW_WEIGHT], weight);
    oprun_like(outputs[NEW_VELOCITY], weight);
    return check_attrs(node->attrs, error);
}

static const oprun_attr attrs[] = {
    [ATTR_MOMENTUM] = {.name = "momentum",
                       .type = OPRUN_ATTR_REAL,
                       .flags = OPRUN_ATTR_TUNABLE,
                       .fallback = "0",
                       .help = "How much of its velocity a weight keeps each step, from 0 to 1"},
    [ATTR_DECAY] = {.name = "decay",
                    .type = OPRUN_ATTR_REAL,
                    .flags = OPRUN_ATTR_TUNABLE,
                    .fallback = "0",
                    .help = "L2 penalty: decay * weight is added to the gradient"},
    [ATTR_NESTEROV] = {.name = "nesterov",
                       .type = OPRUN_ATTR_BOOL,
                       .flags = OPRUN_ATTR_TUNABLE,
                       .fallback = "false",
                       .help = "Step by gradient + momentum * velocity, not by the velocity"},
    {0},
};

static const oprun_op sgd_op = {
    .size = sizeof(oprun_op),
    .role = OPRUN_ROLE_OPTIMIZER,
    .name = "sgd",
    .help = "Stochastic gradient descent with momentum and L2 decay",
    .inputs =
        (const oprun_port[]){{.name = "weight", .types = OPRUN_FLOATS},
                             {.name = "gradient", .types = OPRUN_FLOATS},
                             {.name = "rate", .types = OPRUN_FLOATS},
                             {.name = "momentum", .types = OPRUN_FLOATS, .flags = OPRUN_PORT_SLOT},
                             {0}},
    .outputs = (const oprun_port[]){{.name = "new_weight", .updates = "weight"},
                                    {.name = "new_momentum", .updates = "momentum"},
                                    {0}},
    .attrs = attrs,
    .shape = shape,
};

static const oprun_plugin plugin = {
    .size = sizeof(oprun_plugin),
    .abi = OPRUN_ABI,
    .name = "sgd",
    .help = "Stochastic gradient descent",
    .ops = (const oprun_op *const[]){&sgd_op, NULL},
    .kernels = (const oprun_kernel *const[]){&sgd_reference, KIT_KERNELS(sgd_fast), NULL},
};

const oprun_plugin *oprun_plugin_entry(void) {
    return &plugin;
}
