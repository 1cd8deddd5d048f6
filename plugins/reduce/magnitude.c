/* magnitude, by which the core judges whether a step may change the weights. */
#include "reduce.h"

oprun_status f64_scalar_shape(const oprun_node *node, oprun_tensor *const *outputs,
                              oprun_error *error) {
    (void)node;
    (void)error;
    outputs[0]->type = OPRUN_F64;
    return OPRUN_OK;
}

const oprun_op magnitude_op = {
    .size = sizeof(oprun_op),
    .role = OPRUN_ROLE_MAGNITUDE,
    .name = "magnitude",
    .help = "The largest |element|, as f64; NaN if x holds one; 0 if x is empty or not a float.",
    .inputs = OPRUN_PORTS({.name = "x", .flags = OPRUN_PORT_NO_GRADIENT}),
    .outputs = OPRUN_PORTS({.name = "y"}),
    .shape = f64_scalar_shape,
};

static bool magnitude_query(const oprun_node *node, oprun_needs *out_needs) {
    out_needs->input_layouts[0] = node->inputs[0]->layout;
    return true;
}

static oprun_status magnitude_run(const oprun_call *call, oprun_error *error) {
    (void)error;
    const oprun_tensor *x = call->inputs[0];
    int64_t count = oprun_is_float(x->type) ? oprun_count(x) : 0;
    double largest = 0;
    for (int64_t index = 0; index < count && !isnan(largest); index++) {
        double size = fabs(oprun_load(x, index));
        largest = size <= largest ? largest : size;
    }
    oprun_store(call->outputs[0], 0, largest);
    return OPRUN_OK;
}

const oprun_kernel magnitude_reference = {KIT_REFERENCE_KERNEL("magnitude"),
                                          .query = magnitude_query, .run = magnitude_run};
