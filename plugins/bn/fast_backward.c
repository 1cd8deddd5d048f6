/* The backward ops, one pass each. A ReLU's mask is computed again from x, which they read anyway.
 */
#include "fast.h"

static bool query_sums(const oprun_node *node, oprun_needs *out_needs) {
    kit_want_channels_last(node, out_needs);
    out_needs->workspace_bytes = KIT_NAME(bn_sums_bytes)(node->inputs[GRAD_X]);
    return true;
}

static void sum_gradients(const oprun_call *call, bn_terms terms, bn_operands operands) {
    const oprun_tensor *x = call->inputs[GRAD_X];
    operands.dy = call->inputs[GRAD_DY]->data;
    operands.table = call->inputs[GRAD_TABLE]->data;
    bn_sums sums = KIT_NAME(bn_sum_rows)(call, x, terms, operands);
    for (int64_t channel = 0; channel < x->dims[1]; channel++) {
        bn_record_gradients(call, channel, sums.first[channel], sums.second[channel]);
    }
}

static oprun_status run_weights(const oprun_call *call, oprun_error *error) {
    (void)error;
    sum_gradients(call, call->attrs[GRAD_RELU].integer ? TERMS_RELU : TERMS_GRADIENT,
                  (bn_operands){0});
    return OPRUN_OK;
}

static bool query_gate(const oprun_node *node, oprun_needs *out_needs) {
    out_needs->may_overwrite =
        1u << GRAD_DY | 1u << GRAD_Y | (node->inputs[GRAD_MORE] ? 1u << GRAD_MORE : 0);
    return query_sums(node, out_needs);
}

static oprun_status run_gate(const oprun_call *call, oprun_error *error) {
    (void)error;
    bn_operands operands = {.y = call->inputs[GRAD_Y]->data,
                            .more = bn_floats(call->inputs[GRAD_MORE]),
                            .gated = call->outputs[0]->data};
    sum_gradients(call, operands.more ? TERMS_GATE_MORE : TERMS_GATE, operands);
    return OPRUN_OK;
}

typedef struct returning {
    int64_t channels;
    const float *dy;
    const float *x;
    const float *table;
    const float *lines;
    float *dx;
} returning;

VEC_INLINE void return_vector(const returning *job, bool relu, int64_t row, int64_t channel,
                              int64_t left) {
    int64_t at = row * job->channels + channel;
    kit_bn_lanes bn = kit_bn_load(job->table, job->channels, channel, left);
    vec x = relu || job->lines ? vec_load_upto(job->x + at, left) : vec_splat(0);
    vec dy = vec_load_upto(job->dy + at, left);
    if (relu) {
        dy = kit_bn_gate(dy, kit_bn_apply(bn, x));
    }
    vec dx = kit_bn_backward(bn, job->lines, job->channels, channel, left, x, dy);
    vec_store_upto(job->dx + at, dx, left);
}

VEC_INLINE void return_rows(returning job, bool relu, int64_t first, int64_t end) {
    for (int64_t row = first; row < end; row++) {
        int64_t channel = 0;
        for (; channel + VEC_WIDTH <= job.channels; channel += VEC_WIDTH) {
            return_vector(&job, relu, row, channel, VEC_WIDTH);
        }
        if (channel < job.channels) {
            return_vector(&job, relu, row, channel, job.channels - channel);
        }
    }
}

static void input_task(const oprun_call *call, int64_t first, int64_t end, void *context) {
    const returning *job = context;
    if (call->attrs[GRAD_RELU].integer) {
        return_rows(*job, true, first, end);
    } else {
        return_rows(*job, false, first, end);
    }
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
    returning job = {.channels = x->dims[1],
                     .dy = inputs[GRAD_DY]->data,
                     .x = x->data,
                     .table = inputs[GRAD_TABLE]->data,
                     .lines = kit_bn_fill_lines(x, inputs[GRAD_TABLE], inputs[GRAD_D_WEIGHT],
                                                inputs[GRAD_D_BIAS], call->workspace),
                     .dx = call->outputs[0]->data};
    bn_for_rows(call, x, input_task, &job);
    return OPRUN_OK;
}

const oprun_kernel KIT_NAME(bn_grad_weights_fast) = {KIT_FAST_KERNEL("bn_grad_weights"),
                                                     .query = query_sums, .run = run_weights};
const oprun_kernel KIT_NAME(bn_gate_grad_fast) = {KIT_FAST_KERNEL("bn_gate_grad"),
                                                  .query = query_gate, .run = run_gate};
const oprun_kernel KIT_NAME(bn_grad_input_fast) = {KIT_FAST_KERNEL("bn_grad_input"),
                                                   .query = query_input, .run = run_input};
