/* The backward ops, one pass each. An activation's slope is computed again from x, which they read
 * anyway. */
#include "fast.h"

static bool query_sums(const oprun_node *node, oprun_needs *out_needs) {
    kit_want_channels_last(node, out_needs);
    out_needs->workspace_bytes =
        KIT_NAME(bn_sums_bytes)(node->inputs[GRAD_X], oprun_is_op(node, "bn_excite_gate_grad"));
    return true;
}

static bn_sums sum_gradients(const oprun_call *call, bn_operands operands) {
    operands.dy = call->inputs[GRAD_DY]->data;
    operands.table = call->inputs[GRAD_TABLE]->data;
    return KIT_NAME(bn_sum_rows)(call, call->inputs[GRAD_X], operands);
}

static void record_gradients(const oprun_call *call, bn_sums sums) {
    for (int64_t channel = 0; channel < call->inputs[GRAD_X]->dims[1]; channel++) {
        bn_record_gradients(call, channel, sums.first[channel], sums.second[channel]);
    }
}

static oprun_status run_weights(const oprun_call *call, oprun_error *error) {
    (void)error;
    bool redoes = call->node->output_count > 2;
    bn_operands operands = {.terms = TERMS_GRADIENT,
                            .activation = bn_activation_of(call->node),
                            .written = redoes ? call->outputs[0]->data : NULL};
    record_gradients(call, sum_gradients(call, operands));
    return OPRUN_OK;
}

static bool query_gate(const oprun_node *node, oprun_needs *out_needs) {
    out_needs->may_overwrite =
        1u << GRAD_DY | 1u << GRAD_Y | (node->inputs[GRAD_MORE] ? 1u << GRAD_MORE : 0);
    return query_sums(node, out_needs);
}

static bn_sums sum_gated(const oprun_call *call, bool by_image) {
    const float *more = bn_floats(call->inputs[GRAD_MORE]);
    return sum_gradients(call, (bn_operands){.terms = more ? TERMS_GATE_MORE : TERMS_GATE,
                                             .by_image = by_image,
                                             .y = call->inputs[GRAD_Y]->data,
                                             .more = more,
                                             .written = call->outputs[0]->data});
}

static oprun_status run_gate(const oprun_call *call, oprun_error *error) {
    (void)error;
    record_gradients(call, sum_gated(call, false));
    return OPRUN_OK;
}

static oprun_status run_excite_gate(const oprun_call *call, oprun_error *error) {
    (void)error;
    const oprun_tensor *x = call->inputs[GRAD_X];
    const float *table = call->inputs[GRAD_TABLE]->data;
    float *d_factor = call->outputs[EXCITE_D_FACTOR]->data;
    float *dy_sums = call->outputs[EXCITE_DY_SUMS]->data;
    float *product_sums = call->outputs[EXCITE_PRODUCT_SUMS]->data;
    bn_sums sums = sum_gated(call, true);
    int64_t channels = x->dims[1];
    for (int64_t image = 0; image < x->dims[0]; image++) {
        for (int64_t channel = 0; channel < channels; channel++) {
            double dy_sum = sums.first[image * sums.image_step + channel];
            double product_sum = sums.second[image * sums.image_step + channel];
            *dy_sums++ = (float)dy_sum;
            *product_sums++ = (float)product_sum;
            *d_factor++ = (float)(product_sum * table[KIT_BN_SCALE * channels + channel] +
                                  dy_sum * table[KIT_BN_SHIFT * channels + channel]);
        }
    }
    return OPRUN_OK;
}

typedef struct returning {
    bn_activation activation;
    int64_t channels;
    int64_t area;
    const float *dy;
    const float *x;
    const float *table;
    const float *lines;
    const float *factor;
    const float *d_pooled;
    float *dx;
} returning;

/* `image` is where the row's factors start, or -1 if there are none. */
VEC_INLINE void return_vector(bn_activation activation, const returning *job, int64_t image,
                              int64_t row, int64_t channel, int64_t left) {
    int64_t at = row * job->channels + channel;
    kit_bn_lanes bn = kit_bn_load(job->table, job->channels, channel, left);
    vec x = activation || job->lines ? vec_load_upto(job->x + at, left) : vec_splat(0);
    vec dy = bn_pass_back(activation, vec_load_upto(job->dy + at, left), kit_bn_apply(bn, x));
    if (image >= 0) {
        vec spread = vec_load_upto(job->d_pooled + image + channel, left) * (1 / (float)job->area);
        dy = vec_fma(dy, vec_load_upto(job->factor + image + channel, left), spread);
    }
    vec dx = kit_bn_backward(bn, job->lines, job->channels, channel, left, x, dy);
    vec_store_upto(job->dx + at, dx, left);
}

VEC_SPECIALIZED void return_rows(bn_activation activation, returning job, int64_t first,
                                 int64_t end) {
    for (int64_t row = first; row < end; row++) {
        int64_t image = !activation && job.factor ? row / job.area * job.channels : -1;
        int64_t channel = 0;
        for (; channel + VEC_WIDTH <= job.channels; channel += VEC_WIDTH) {
            return_vector(activation, &job, image, row, channel, VEC_WIDTH);
        }
        if (channel < job.channels) {
            return_vector(activation, &job, image, row, channel, job.channels - channel);
        }
    }
}

static void input_task(const oprun_call *call, int64_t first, int64_t end, void *context) {
    const returning *job = context;
    BN_DISPATCH(job->activation, return_rows, *job, first, end);
    oprun_wrote(call, 0, first * job->channels, (end - first) * job->channels);
}

static bool query_input(const oprun_node *node, oprun_needs *out_needs) {
    kit_want_channels_last(node, out_needs);
    out_needs->may_overwrite = 1u << GRAD_DY | 1u << GRAD_X;
    out_needs->workspace_bytes = kit_bn_lines_bytes(node->inputs[GRAD_X]);
    return true;
}

static oprun_status run_input(const oprun_call *call, oprun_error *error) {
    (void)error;
    const oprun_tensor *const *inputs = call->inputs;
    const oprun_tensor *x = inputs[GRAD_X];
    returning job = {.activation = bn_activation_of(call->node),
                     .channels = x->dims[1],
                     .area = bn_area(x),
                     .dy = inputs[GRAD_DY]->data,
                     .x = x->data,
                     .table = inputs[GRAD_TABLE]->data,
                     .lines = kit_bn_fill_lines(x, inputs[GRAD_TABLE], inputs[GRAD_D_WEIGHT],
                                                inputs[GRAD_D_BIAS], call->workspace),
                     .factor = bn_floats(inputs[GRAD_FACTOR]),
                     .d_pooled = bn_floats(inputs[GRAD_D_POOLED]),
                     .dx = call->outputs[0]->data};
    bn_for_rows(call, x, input_task, &job);
    return OPRUN_OK;
}

BN_FAST_KERNEL(bn_grad_weights, query_sums, run_weights);
BN_FAST_KERNEL(bn_redo_grad, query_sums, run_weights);
BN_FAST_KERNEL(bn_gate_grad, query_gate, run_gate);
BN_FAST_KERNEL(bn_excite_gate_grad, query_gate, run_excite_gate);
BN_FAST_KERNEL(bn_grad_input, query_input, run_input);
