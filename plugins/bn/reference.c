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

static oprun_status run_relu(const oprun_call *call, oprun_error *error) {
    (void)error;
    const oprun_tensor *const *inputs = call->inputs;
    for (int64_t index = 0; index < oprun_count(inputs[RELU_X]); index++) {
        double y = normalized(inputs[RELU_X], inputs[RELU_TABLE], index);
        if (inputs[RELU_OTHER]) {
            y += normalized(inputs[RELU_OTHER], inputs[RELU_OTHER_TABLE], index);
        }
        oprun_store(call->outputs[0], index, y < 0 ? 0 : y);
    }
    return OPRUN_OK;
}

static double arriving(const oprun_call *call, const oprun_tensor *dy, bool relu, int64_t index) {
    bool is_cut = relu && normalized(call->inputs[GRAD_X], call->inputs[GRAD_TABLE], index) <= 0;
    return is_cut ? 0 : oprun_load(dy, index);
}

static void sum_gradients(const oprun_call *call, const oprun_tensor *dy, bool relu) {
    const oprun_tensor *x = call->inputs[GRAD_X];
    for (int64_t channel = 0; channel < x->dims[1]; channel++) {
        double center = kit_bn_entry(call->inputs[GRAD_TABLE], KIT_BN_CENTER, channel);
        double dy_sum = 0;
        double product_sum = 0;
        for (int64_t member = 0; member < kit_bn_population(x); member++) {
            int64_t index = locate(x, channel, member);
            double gradient = arriving(call, dy, relu, index);
            dy_sum += gradient;
            product_sum += gradient * (oprun_load(x, index) - center);
        }
        bn_record_gradients(call, channel, dy_sum, product_sum);
    }
}

static oprun_status run_grad_weights(const oprun_call *call, oprun_error *error) {
    (void)error;
    sum_gradients(call, call->inputs[GRAD_DY], call->attrs[GRAD_RELU].integer);
    return OPRUN_OK;
}

static oprun_status run_grad_input(const oprun_call *call, oprun_error *error) {
    (void)error;
    const oprun_tensor *const *inputs = call->inputs;
    const oprun_tensor *x = inputs[GRAD_X];
    for (int64_t index = 0; index < oprun_count(x); index++) {
        double dy = arriving(call, inputs[GRAD_DY], call->attrs[GRAD_RELU].integer, index);
        oprun_store(call->outputs[0], index,
                    kit_bn_gradient(x, inputs[GRAD_TABLE], inputs[GRAD_D_WEIGHT],
                                    inputs[GRAD_D_BIAS], channel_at(x, index), index, dy));
    }
    return OPRUN_OK;
}

static oprun_status run_gate_grad(const oprun_call *call, oprun_error *error) {
    (void)error;
    const oprun_tensor *const *inputs = call->inputs;
    for (int64_t index = 0; index < oprun_count(inputs[GRAD_X]); index++) {
        double dy = oprun_load(inputs[GRAD_DY], index);
        if (inputs[GRAD_MORE]) {
            dy += oprun_load(inputs[GRAD_MORE], index);
        }
        oprun_store(call->outputs[0], index, oprun_load(inputs[GRAD_Y], index) <= 0 ? 0 : dy);
    }
    sum_gradients(call, call->outputs[0], false);
    return OPRUN_OK;
}

const oprun_kernel bn_reference = {KIT_REFERENCE_KERNEL("bn"), .run = run_bn};
const oprun_kernel bn_relu_reference = {KIT_REFERENCE_KERNEL("bn_relu"), .run = run_relu};
const oprun_kernel bn_grad_weights_reference = {KIT_REFERENCE_KERNEL("bn_grad_weights"),
                                                .run = run_grad_weights};
const oprun_kernel bn_grad_input_reference = {KIT_REFERENCE_KERNEL("bn_grad_input"),
                                              .run = run_grad_input};
const oprun_kernel bn_gate_grad_reference = {KIT_REFERENCE_KERNEL("bn_gate_grad"),
                                             .run = run_gate_grad};
