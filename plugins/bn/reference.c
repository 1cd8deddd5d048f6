/* The plain statement of each op, in double, one channel at a time. */
#include "bn.h"

/* Where in `x` the member-th value of a channel lies. */
static int64_t locate(const oprun_tensor *x, int64_t channel, int64_t member) {
    int64_t plane = oprun_span(x, 2, x->rank);
    return (member / plane * x->dims[1] + channel) * plane + member % plane;
}

static int64_t channel_at(const oprun_tensor *x, int64_t index) {
    return index / oprun_span(x, 2, x->rank) % x->dims[1];
}

static bn_moments measure(const oprun_tensor *x, int64_t channel) {
    int64_t population = kit_bn_population(x);
    double sum = 0;
    for (int64_t member = 0; member < population; member++) {
        sum += oprun_load(x, locate(x, channel, member));
    }
    double mean = sum / (double)population;
    double squares = 0;
    for (int64_t member = 0; member < population; member++) {
        double deviation = oprun_load(x, locate(x, channel, member)) - mean;
        squares += deviation * deviation;
    }
    return (bn_moments){mean, squares / (double)population};
}

static oprun_status run_bn(const oprun_call *call, oprun_error *error) {
    const oprun_tensor *x = call->inputs[BN_X];
    const oprun_tensor *y = call->outputs[BN_Y];
    double share;
    OPRUN_TRY(bn_count_batch(call, &share, error));
    for (int64_t channel = 0; channel < x->dims[1]; channel++) {
        bn_moments moments =
            bn_measures(call->node) ? measure(x, channel) : bn_running_moments(call, channel);
        bn_record(call, channel, moments, share);
        double deviation = sqrt(moments.variance + call->attrs[BN_EPS].real);
        double weight = call->inputs[BN_WEIGHT] ? oprun_load(call->inputs[BN_WEIGHT], channel) : 1;
        double bias = call->inputs[BN_BIAS] ? oprun_load(call->inputs[BN_BIAS], channel) : 0;
        for (int64_t member = 0; y && member < kit_bn_population(x); member++) {
            int64_t index = locate(x, channel, member);
            oprun_store(y, index,
                        (oprun_load(x, index) - moments.mean) / deviation * weight + bias);
        }
    }
    return OPRUN_OK;
}

/* An element of `x`, through `table` if there is one. */
static double normalized(const oprun_tensor *x, const oprun_tensor *table, int64_t index) {
    double value = oprun_load(x, index);
    return table ? kit_bn_normalize(table, channel_at(x, index), value) : value;
}

/* Which of the values that there are for each image and channel belongs to an element of `x`. */
static double of_image(const oprun_tensor *values, const oprun_tensor *x, int64_t index) {
    return oprun_load(values, index / bn_area(x));
}

static double pass_back(bn_activation activation, double dy, double z) {
    switch (activation) {
    case ACTIVATION_RELU:
        return z <= 0 ? 0 : dy;
    case ACTIVATION_HARD_SWISH:
        return z <= -3 ? 0 : z >= 3 ? dy : dy * (z / 3 + 0.5);
    case ACTIVATION_SILU:
        return dy * ((1 + z / (1 + exp(z))) / (1 + exp(-z)));
    default:
        return dy;
    }
}

static oprun_status run_activation(const oprun_call *call, oprun_error *error) {
    (void)error;
    const oprun_tensor *x = call->inputs[RELU_X];
    const oprun_tensor *other = bn_input(call->node, RELU_OTHER);
    const oprun_tensor *factor = bn_input(call->node, RELU_FACTOR);
    for (int64_t index = 0; index < oprun_count(x); index++) {
        double z = normalized(x, call->inputs[RELU_TABLE], index);
        if (factor) {
            z *= of_image(factor, x, index);
        }
        if (other) {
            z += normalized(other, call->inputs[RELU_OTHER_TABLE], index);
        }
        oprun_store(call->outputs[0], index, kit_activate(bn_activation_of(call->node), z));
    }
    return OPRUN_OK;
}

static double centered(const oprun_tensor *x, const oprun_tensor *table, int64_t index) {
    return oprun_load(x, index) - kit_bn_entry(table, KIT_BN_CENTER, channel_at(x, index));
}

static oprun_status run_squeeze(const oprun_call *call, oprun_error *error) {
    (void)error;
    const oprun_tensor *x = call->inputs[RELU_X];
    const oprun_tensor *table = call->inputs[RELU_TABLE];
    int64_t area = bn_area(x);
    for (int64_t plane = 0; plane < x->dims[0] * x->dims[1]; plane++) {
        double pooled = 0;
        double drift = 0;
        for (int64_t index = plane * area; index < (plane + 1) * area; index++) {
            pooled += normalized(x, table, index);
            drift += centered(x, table, index);
        }
        oprun_store(call->outputs[SQUEEZE_POOLED], plane, pooled / (double)area);
        oprun_store(call->outputs[SQUEEZE_DRIFT], plane, drift / (double)area);
    }
    return OPRUN_OK;
}

static double arriving(const oprun_call *call, const oprun_tensor *dy, bn_activation activation,
                       int64_t index) {
    return pass_back(activation, oprun_load(dy, index),
                     normalized(call->inputs[GRAD_X], call->inputs[GRAD_TABLE], index));
}

static void sum_gradients(const oprun_call *call, const oprun_tensor *dy,
                          bn_activation activation) {
    const oprun_tensor *x = call->inputs[GRAD_X];
    for (int64_t channel = 0; channel < x->dims[1]; channel++) {
        double dy_sum = 0;
        double product_sum = 0;
        for (int64_t member = 0; member < kit_bn_population(x); member++) {
            int64_t index = locate(x, channel, member);
            double gradient = arriving(call, dy, activation, index);
            dy_sum += gradient;
            product_sum += gradient * centered(x, call->inputs[GRAD_TABLE], index);
        }
        bn_record_gradients(call, channel, dy_sum, product_sum);
    }
}

static oprun_status run_grad_weights(const oprun_call *call, oprun_error *error) {
    (void)error;
    sum_gradients(call, call->inputs[GRAD_DY], bn_activation_of(call->node));
    return OPRUN_OK;
}

static oprun_status run_redo_grad(const oprun_call *call, oprun_error *error) {
    for (int64_t index = 0; index < oprun_count(call->outputs[0]); index++) {
        double z = normalized(call->inputs[GRAD_X], call->inputs[GRAD_TABLE], index);
        oprun_store(call->outputs[0], index, kit_activate(bn_activation_of(call->node), z));
    }
    return run_grad_weights(call, error);
}

static oprun_status run_grad_input(const oprun_call *call, oprun_error *error) {
    (void)error;
    const oprun_tensor *const *inputs = call->inputs;
    const oprun_tensor *x = inputs[GRAD_X];
    for (int64_t index = 0; index < oprun_count(x); index++) {
        double dy = arriving(call, inputs[GRAD_DY], bn_activation_of(call->node), index);
        if (inputs[GRAD_FACTOR]) {
            dy = dy * of_image(inputs[GRAD_FACTOR], x, index) +
                 of_image(inputs[GRAD_D_POOLED], x, index) / (double)bn_area(x);
        }
        oprun_store(call->outputs[0], index,
                    kit_bn_gradient(x, inputs[GRAD_TABLE], inputs[GRAD_D_WEIGHT],
                                    inputs[GRAD_D_BIAS], channel_at(x, index), index, dy));
    }
    return OPRUN_OK;
}

static void write_gated(const oprun_call *call) {
    const oprun_tensor *const *inputs = call->inputs;
    for (int64_t index = 0; index < oprun_count(inputs[GRAD_X]); index++) {
        double dy = oprun_load(inputs[GRAD_DY], index);
        if (inputs[GRAD_MORE]) {
            dy += oprun_load(inputs[GRAD_MORE], index);
        }
        oprun_store(call->outputs[0], index, oprun_load(inputs[GRAD_Y], index) <= 0 ? 0 : dy);
    }
}

static oprun_status run_gate_grad(const oprun_call *call, oprun_error *error) {
    (void)error;
    write_gated(call);
    sum_gradients(call, call->outputs[0], ACTIVATION_NONE);
    return OPRUN_OK;
}

static oprun_status run_excite_gate_grad(const oprun_call *call, oprun_error *error) {
    (void)error;
    const oprun_tensor *x = call->inputs[GRAD_X];
    const oprun_tensor *table = call->inputs[GRAD_TABLE];
    int64_t area = bn_area(x);
    write_gated(call);
    for (int64_t plane = 0; plane < x->dims[0] * x->dims[1]; plane++) {
        double d_factor = 0;
        double dy_sum = 0;
        double product_sum = 0;
        for (int64_t index = plane * area; index < (plane + 1) * area; index++) {
            double gated = oprun_load(call->outputs[EXCITE_GATED], index);
            d_factor += gated * normalized(x, table, index);
            dy_sum += gated;
            product_sum += gated * centered(x, table, index);
        }
        oprun_store(call->outputs[EXCITE_D_FACTOR], plane, d_factor);
        oprun_store(call->outputs[EXCITE_DY_SUMS], plane, dy_sum);
        oprun_store(call->outputs[EXCITE_PRODUCT_SUMS], plane, product_sum);
    }
    return OPRUN_OK;
}

/* Too small to need a fast kernel. */
static oprun_status run_excite_grad_weights(const oprun_call *call, oprun_error *error) {
    (void)error;
    const oprun_tensor *const *inputs = call->inputs;
    int64_t channels = inputs[GRAD_TABLE]->dims[1];
    int64_t planes = oprun_count(inputs[IMAGE_FACTOR]);
    for (int64_t channel = 0; channel < channels; channel++) {
        double dy_sum = 0;
        double product_sum = 0;
        for (int64_t plane = channel; plane < planes; plane += channels) {
            double factor = oprun_load(inputs[IMAGE_FACTOR], plane);
            double d_pooled = oprun_load(inputs[IMAGE_D_POOLED], plane);
            dy_sum += factor * oprun_load(inputs[IMAGE_DY_SUMS], plane) + d_pooled;
            product_sum += factor * oprun_load(inputs[IMAGE_PRODUCT_SUMS], plane) +
                           d_pooled * oprun_load(inputs[IMAGE_DRIFT], plane);
        }
        bn_record_gradients(call, channel, dy_sum, product_sum);
    }
    return OPRUN_OK;
}

#define REFERENCE(op, function)                                                                    \
    const oprun_kernel op##_reference = {KIT_REFERENCE_KERNEL(#op), .run = (function)}

REFERENCE(bn, run_bn);
REFERENCE(bn_relu, run_activation);
REFERENCE(bn_activation, run_activation);
REFERENCE(bn_grad_weights, run_grad_weights);
REFERENCE(bn_grad_input, run_grad_input);
REFERENCE(bn_gate_grad, run_gate_grad);
REFERENCE(bn_redo_grad, run_redo_grad);
REFERENCE(bn_squeeze, run_squeeze);
REFERENCE(bn_excite, run_activation);
REFERENCE(bn_excite_gate_grad, run_excite_gate_grad);
REFERENCE(bn_excite_grad_weights, run_excite_grad_weights);
