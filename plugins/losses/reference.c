#include "losses.h"

typedef double (*formula)(double x, double target);

/* softplus(x) - target * x, as two terms that neither overflow nor cancel. */
static double logistic(double x, double target) {
    return ((x > 0) - target) * x + log1p(exp(-fabs(x)));
}

/* sigmoid(x) - target, from the nearer of 0 and 1 so that a tiny slope keeps its digits. */
static double logistic_by_x(double x, double target) {
    double upset = 1 / (1 + exp(fabs(x)));
    return x > 0 ? (1 - target) - upset : upset - target;
}

static double logistic_by_target(double x, double target) {
    (void)target;
    return -x;
}

static double mse(double x, double target) {
    return (x - target) * (x - target);
}

static double mse_by_x(double x, double target) {
    return 2 * (x - target);
}

static double mse_by_target(double x, double target) {
    return 2 * (target - x);
}

static double apply(const oprun_call *call, formula function, int64_t index) {
    return function(oprun_load(call->inputs[X], index), oprun_load(call->inputs[TARGET], index));
}

static double sum_range(const oprun_call *call, formula loss, int64_t first, int64_t end,
                        const oprun_tensor *out_each) {
    double sum = 0;
    for (int64_t index = first; index < end; index++) {
        double value = apply(call, loss, index);
        sum += value;
        if (out_each) {
            oprun_store(out_each, index, value);
        }
    }
    return sum;
}

static double logistic_range(const oprun_call *call, int64_t first, int64_t end,
                             const oprun_tensor *out_each) {
    return sum_range(call, logistic, first, end, out_each);
}

static double mse_range(const oprun_call *call, int64_t first, int64_t end,
                        const oprun_tensor *out_each) {
    return sum_range(call, mse, first, end, out_each);
}

static void write_gradient(const oprun_call *call, int32_t output, formula slope) {
    const oprun_tensor *gradient = call->outputs[output];
    bool is_reduced = losses_reduction(call->node) != REDUCTION_NONE;
    double share = losses_share(call);
    for (int64_t index = 0, count = gradient ? oprun_count(gradient) : 0; index < count; index++) {
        double upstream = oprun_load(call->inputs[UPSTREAM], is_reduced ? 0 : index);
        oprun_store(gradient, index, upstream * share * apply(call, slope, index));
    }
}

static oprun_status run_logistic(const oprun_call *call, oprun_error *error) {
    (void)error;
    losses_forward(call, logistic_range);
    return OPRUN_OK;
}

static oprun_status run_mse(const oprun_call *call, oprun_error *error) {
    (void)error;
    losses_forward(call, mse_range);
    return OPRUN_OK;
}

static oprun_status run_logistic_gradient(const oprun_call *call, oprun_error *error) {
    (void)error;
    write_gradient(call, X, logistic_by_x);
    write_gradient(call, TARGET, logistic_by_target);
    return OPRUN_OK;
}

static oprun_status run_mse_gradient(const oprun_call *call, oprun_error *error) {
    (void)error;
    write_gradient(call, X, mse_by_x);
    write_gradient(call, TARGET, mse_by_target);
    return OPRUN_OK;
}

const oprun_kernel logistic_reference = {KIT_REFERENCE_KERNEL("logistic_loss"),
                                         .query = losses_query_forward, .run = run_logistic};
const oprun_kernel mse_reference = {KIT_REFERENCE_KERNEL("mse_loss"), .query = losses_query_forward,
                                    .run = run_mse};
const oprun_kernel logistic_gradient_reference = {KIT_REFERENCE_KERNEL("logistic_loss_grad"),
                                                  .run = run_logistic_gradient};
const oprun_kernel mse_gradient_reference = {KIT_REFERENCE_KERNEL("mse_loss_grad"),
                                             .run = run_mse_gradient};
