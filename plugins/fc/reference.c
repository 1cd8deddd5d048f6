/* The fully connected layer and its gradients as plain sums. They share no indexing with the fast
 * kernels, which they judge. */
#include "fc.h"

/* The dot product of `count` elements of a and of b, each from `first` on and `step` apart. */
static double dot(int64_t count, const oprun_tensor *a, int64_t a_first, int64_t a_step,
                  const oprun_tensor *b, int64_t b_first, int64_t b_step) {
    double sum = 0;
    for (int64_t i = 0; i < count; i++) {
        sum += oprun_load(a, a_first + i * a_step) * oprun_load(b, b_first + i * b_step);
    }
    return sum;
}

/* y[row, o] = bias[o] + the sum over i of x[row, i] weight[o, i] */
static oprun_status run_forward(const oprun_call *call, oprun_error *error) {
    (void)error;
    const oprun_tensor *weight = call->inputs[FC_WEIGHT];
    const oprun_tensor *bias = call->inputs[FC_BIAS];
    int64_t out = weight->dims[0];
    int64_t in = weight->dims[1];
    for (int64_t at = 0; at < oprun_count(call->outputs[0]); at++) {
        double sum = dot(in, call->inputs[FC_X], at / out * in, 1, weight, at % out * in, 1);
        oprun_store(call->outputs[0], at, bias ? sum + oprun_load(bias, at % out) : sum);
    }
    return OPRUN_OK;
}

/* dx[row, i] = the sum over o of dy[row, o] weight[o, i] */
static oprun_status run_grad_input(const oprun_call *call, oprun_error *error) {
    (void)error;
    const oprun_tensor *weight = call->inputs[FC_WEIGHT];
    int64_t out = weight->dims[0];
    int64_t in = weight->dims[1];
    for (int64_t at = 0; at < oprun_count(call->outputs[0]); at++) {
        oprun_store(call->outputs[0], at,
                    dot(out, call->inputs[FC_DY], at / in * out, 1, weight, at % in, in));
    }
    return OPRUN_OK;
}

/* dweight[o, i] = the sum over rows of dy[row, o] x[row, i] */
static oprun_status run_grad_weight(const oprun_call *call, oprun_error *error) {
    (void)error;
    const oprun_tensor *x = call->inputs[FC_X];
    int64_t rows = oprun_span(x, 0, x->rank - 1);
    int64_t out = call->outputs[0]->dims[0];
    int64_t in = call->outputs[0]->dims[1];
    for (int64_t at = 0; at < out * in; at++) {
        oprun_store(call->outputs[0], at,
                    dot(rows, call->inputs[FC_DY], at / in, out, x, at % in, in));
    }
    return OPRUN_OK;
}

static oprun_status run_grad_bias(const oprun_call *call, oprun_error *error) {
    (void)error;
    const oprun_tensor *dy = call->inputs[0];
    int64_t count = oprun_count(dy);
    int64_t out = call->outputs[0]->dims[0];
    for (int64_t feature = 0; feature < out; feature++) {
        double sum = 0;
        for (int64_t at = feature; at < count; at += out) {
            sum += oprun_load(dy, at);
        }
        oprun_store(call->outputs[0], feature, sum);
    }
    return OPRUN_OK;
}

static oprun_status run_forward_relu(const oprun_call *call, oprun_error *error) {
    OPRUN_TRY(run_forward(call, error));
    for (int64_t at = 0; at < oprun_count(call->outputs[0]); at++) {
        if (oprun_load(call->outputs[0], at) < 0) {
            oprun_store(call->outputs[0], at, 0);
        }
    }
    return OPRUN_OK;
}

static oprun_status run_relu_grad_input(const oprun_call *call, oprun_error *error) {
    OPRUN_TRY(run_grad_input(call, error));
    for (int64_t at = 0; at < oprun_count(call->outputs[0]); at++) {
        if (oprun_load(call->inputs[FC_X], at) <= 0) {
            oprun_store(call->outputs[0], at, 0);
        }
    }
    return OPRUN_OK;
}

const oprun_kernel fc_reference = {KIT_REFERENCE_KERNEL("fc"), .run = run_forward};
const oprun_kernel fc_grad_input_reference = {KIT_REFERENCE_KERNEL("fc_grad_input"),
                                              .run = run_grad_input};
const oprun_kernel fc_grad_weight_reference = {KIT_REFERENCE_KERNEL("fc_grad_weight"),
                                               .run = run_grad_weight};
const oprun_kernel fc_grad_bias_reference = {KIT_REFERENCE_KERNEL("fc_grad_bias"),
                                             .run = run_grad_bias};
const oprun_kernel fc_relu_reference = {KIT_REFERENCE_KERNEL("fc_relu"), .run = run_forward_relu};
const oprun_kernel relu_fc_grad_input_reference = {KIT_REFERENCE_KERNEL("relu_fc_grad_input"),
                                                   .run = run_relu_grad_input};
