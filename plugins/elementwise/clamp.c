/* clamp and its gradient. */
#include "elementwise.h"
#include "kit/rules.h"

enum {
    ATTR_LOW,
    ATTR_HIGH,
};

static oprun_status shape(const oprun_node *node, oprun_tensor *const *outputs,
                          oprun_error *error) {
    double low = node->attrs[ATTR_LOW].real;
    double high = node->attrs[ATTR_HIGH].real;
    if (!(low <= high)) {
        return oprun_fail(error, OPRUN_INVALID, "low is %g and high is %g; low must not be higher",
                          low, high);
    }
    return kit_shape_like_all(node, outputs, error);
}

static oprun_status gradient(oprun_builder *builder, const oprun_node *node,
                             const oprun_tensor *const *output_gradients,
                             const oprun_tensor **out_input_gradients, oprun_error *error) {
    (void)error;
    out_input_gradients[0] =
        OPRUN_EMIT(builder, "clamp_grad", node, output_gradients[0], node->inputs[0]);
    return OPRUN_OK;
}

static const oprun_attr attrs[] = {
    [ATTR_LOW] = {"low", OPRUN_ATTR_REAL, OPRUN_ATTR_TUNABLE, "\"-inf\"", NULL, "the least result"},
    [ATTR_HIGH] = {"high", OPRUN_ATTR_REAL, OPRUN_ATTR_TUNABLE, "\"inf\"", NULL, "the greatest"},
    {0},
};

const oprun_op clamp_op = {
    .size = sizeof(oprun_op),
    .flags = OPRUN_OP_SATURATES,
    .name = "clamp",
    .help = "x, kept from low to high; beyond them its gradient is 0.",
    .inputs = KIT_PORTS({.name = "x", .types = OPRUN_FLOATS}),
    .outputs = KIT_PORTS({.name = "y"}),
    .attrs = attrs,
    .shape = shape,
    .gradient = gradient,
};

const oprun_op clamp_grad_op = {
    .size = sizeof(oprun_op),
    .name = "clamp_grad",
    .inputs =
        KIT_PORTS({.name = "dy", .types = OPRUN_FLOATS}, {.name = "x", .types = OPRUN_FLOATS}),
    .outputs = KIT_PORTS({.name = "dx"}),
    .attrs = attrs,
    .shape = shape,
};

/* A bound in the precision of x's arithmetic, so that an element that was set to it lies within. */
static double bound(const oprun_call *call, int32_t attr) {
    double value = call->attrs[attr].real;
    return call->inputs[0]->type == OPRUN_F64 ? value : (double)(float)value;
}

static oprun_status run(const oprun_call *call, oprun_error *error) {
    (void)error;
    bool is_gradient = call->node->input_count == 2;
    double low = bound(call, ATTR_LOW);
    double high = bound(call, ATTR_HIGH);
    for (int64_t index = 0, count = oprun_count(call->outputs[0]); index < count; index++) {
        double x = oprun_load(call->inputs[is_gradient], index);
        double y = x < low ? low : x > high ? high : x;
        if (is_gradient) {
            y = x < low || x > high ? 0 : oprun_load(call->inputs[0], index);
        }
        oprun_store(call->outputs[0], index, y);
    }
    return OPRUN_OK;
}

const oprun_kernel clamp_reference = {KIT_REFERENCE_KERNEL("clamp"), .run = run};
const oprun_kernel clamp_grad_reference = {KIT_REFERENCE_KERNEL("clamp_grad"), .run = run};
