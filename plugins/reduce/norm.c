/* norm, by which gradients are reported and clipped together. */
#include "reduce.h"

const oprun_op norm_op = {
    .size = sizeof(oprun_op),
    .role = OPRUN_ROLE_NORM,
    .name = "norm",
    .inputs = OPRUN_PORTS({.name = "x",
                           .types = OPRUN_FLOATS,
                           .flags = OPRUN_PORT_VARIADIC | OPRUN_PORT_NO_GRADIENT}),
    .outputs = OPRUN_PORTS({.name = "y"}),
    .shape = f64_scalar_shape,
};

static oprun_status norm_run(const oprun_call *call, oprun_error *error) {
    (void)error;
    double norm = 0;
    for (int32_t input = 0; input < call->node->input_count; input++) {
        const oprun_tensor *x = call->inputs[input];
        for (int64_t index = 0, count = oprun_count(x); index < count && !isnan(norm); index++) {
            /* hypot() does not overflow even in f64, but it lets an inf hide a NaN. */
            double value = oprun_load(x, index);
            norm = isnan(value) ? value : hypot(norm, value);
        }
    }
    oprun_store(call->outputs[0], 0, norm);
    return OPRUN_OK;
}

const oprun_kernel norm_reference = {KIT_REFERENCE_KERNEL("norm"), .run = norm_run};
