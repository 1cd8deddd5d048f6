/* A loss with a gradient. The pinball loss is least where the prediction is a quantile of the
 * target: pinball(prediction, target, quantile=0.9) learns what 90% of the targets stay below. */
#include <oprun/helpers.h>

enum {
    PREDICTION,
    TARGET,
    DLOSS,
};

enum {
    QUANTILE,
};

static double shortfall(const oprun_call *call, int64_t i) {
    return oprun_load(call->inputs[TARGET], i) - oprun_load(call->inputs[PREDICTION], i);
}

/* A comparison is false for NaN, which must not vanish. */
static double slope(const oprun_call *call, double gap) {
    return isnan(gap) ? gap : call->attrs[QUANTILE].real - (gap < 0);
}

static oprun_status forward(const oprun_call *call, oprun_error *error) {
    (void)error;
    for (int64_t i = 0, count = oprun_count(call->outputs[0]); i < count; i++) {
        double gap = shortfall(call, i);
        oprun_store(call->outputs[0], i, gap * slope(call, gap));
    }
    return OPRUN_OK;
}

static oprun_status backward(const oprun_call *call, oprun_error *error) {
    (void)error;
    for (int64_t i = 0, count = oprun_count(call->inputs[DLOSS]); i < count; i++) {
        double dgap = oprun_load(call->inputs[DLOSS], i) * slope(call, shortfall(call, i));
        oprun_store(call->outputs[PREDICTION], i, -dgap);
        /* An optional output is NULL when nothing reads it, as is usual for a target's gradient. */
        if (call->outputs[TARGET]) {
            oprun_store(call->outputs[TARGET], i, dgap);
        }
    }
    return OPRUN_OK;
}

static oprun_status shape(const oprun_node *node, oprun_tensor *const *outputs,
                          oprun_error *error) {
    OPRUN_TRY(oprun_check_real(node, QUANTILE, 0, 1, error));
    return oprun_shape_like_inputs(node, outputs, error);
}

static const oprun_attr attrs[] = {
    {.name = "quantile",
     .type = OPRUN_ATTR_REAL,
     .flags = OPRUN_ATTR_TUNABLE,
     .fallback = "0.5",
     .help = "the share of targets that should lie below the prediction"},
    {0},
};

static const oprun_op op = {
    .size = sizeof op,
    .name = "pinball",
    .help = "the loss of quantile regression, for each element",
    .inputs = OPRUN_PORTS(OPRUN_FLOAT_PORT("prediction"), OPRUN_FLOAT_PORT("target")),
    .outputs = OPRUN_PORTS({.name = "loss"}),
    .attrs = attrs,
    .shape = shape,
    .gradient = oprun_gradient_by_op,
};

static const oprun_op grad_op = {
    .size = sizeof grad_op,
    .name = "pinball_grad",
    .inputs = OPRUN_PORTS(OPRUN_FLOAT_PORT("prediction"), OPRUN_FLOAT_PORT("target"),
                          OPRUN_FLOAT_PORT("dloss")),
    .outputs =
        OPRUN_PORTS({.name = "dprediction"}, {.name = "dtarget", .flags = OPRUN_PORT_OPTIONAL}),
    .attrs = attrs,
    .shape = shape,
};

static const char *const examples[] = {"pinball(f32[n,c], f32[n,c], quantile={0.1|0.5|0.9})", NULL};

OPRUN_PLUGIN(.name = "pinball", .help = "an example of a loss", .ops = OPRUN_OPS(&op, &grad_op),
             .kernels = OPRUN_KERNELS(OPRUN_REFERENCE("pinball", forward),
                                      OPRUN_REFERENCE("pinball_grad", backward)),
             .examples = examples)
