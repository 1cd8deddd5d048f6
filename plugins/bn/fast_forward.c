/* bn and bn_relu: at most one pass to measure, and one to normalize. */
#include "fast.h"

typedef enum ending {
    ENDING_NONE,
    ENDING_RELU,
    ENDING_ADD_RELU,
    ENDING_ADD_BN_RELU,
} ending;

typedef struct normalizing {
    ending ending;
    int64_t channels;
    const float *x;
    const float *table;
    const float *other;
    const float *other_table;
    float *y;
} normalizing;

VEC_INLINE void normalize_vector(const normalizing *job, ending how, int64_t row, int64_t channel,
                                 int64_t left) {
    int64_t at = row * job->channels + channel;
    vec y = kit_bn_apply(kit_bn_load(job->table, job->channels, channel, left),
                         vec_load_upto(job->x + at, left));
    if (how == ENDING_ADD_RELU) {
        y += vec_load_upto(job->other + at, left);
    } else if (how == ENDING_ADD_BN_RELU) {
        y += kit_bn_apply(kit_bn_load(job->other_table, job->channels, channel, left),
                          vec_load_upto(job->other + at, left));
    }
    vec_store_upto(job->y + at, how == ENDING_NONE ? y : vec_relu(y), left);
}

VEC_INLINE void normalize_rows(normalizing job, ending how, int64_t first, int64_t end) {
    for (int64_t row = first; row < end; row++) {
        int64_t channel = 0;
        for (; channel + VEC_WIDTH <= job.channels; channel += VEC_WIDTH) {
            normalize_vector(&job, how, row, channel, VEC_WIDTH);
        }
        if (channel < job.channels) {
            normalize_vector(&job, how, row, channel, job.channels - channel);
        }
    }
}

static void normalize_task(const oprun_call *call, int64_t first, int64_t end, void *context) {
    const normalizing *job = context;
    switch (job->ending) {
    case ENDING_NONE:
        normalize_rows(*job, ENDING_NONE, first, end);
        break;
    case ENDING_RELU:
        normalize_rows(*job, ENDING_RELU, first, end);
        break;
    case ENDING_ADD_RELU:
        normalize_rows(*job, ENDING_ADD_RELU, first, end);
        break;
    case ENDING_ADD_BN_RELU:
        normalize_rows(*job, ENDING_ADD_BN_RELU, first, end);
        break;
    }
    oprun_wrote(call, 0, first * job->channels, (end - first) * job->channels);
}

static void measure(const oprun_call *call, double share) {
    const oprun_tensor *x = call->inputs[BN_X];
    bn_sums sums = KIT_NAME(bn_sum_rows)(call, x, TERMS_MOMENTS, (bn_operands){0});
    double population = (double)kit_bn_population(x);
    for (int64_t channel = 0; channel < x->dims[1]; channel++) {
        double drift = sums.first[channel] / population;
        double variance = sums.second[channel] / population - drift * drift;
        bn_moments moments = {bn_floats(x)[channel] + drift, variance < 0 ? 0 : variance};
        bn_record(call, channel, moments, share);
    }
}

static bool query_bn(const oprun_node *node, oprun_needs *out_needs) {
    kit_want_channels_last(node, out_needs);
    if (node->outputs[BN_Y]) {
        out_needs->may_overwrite = 1u << BN_X;
    }
    if (bn_measures(node)) {
        out_needs->workspace_bytes = KIT_NAME(bn_sums_bytes)(node->inputs[BN_X]);
    }
    return true;
}

static oprun_status run_bn(const oprun_call *call, oprun_error *error) {
    const oprun_tensor *x = call->inputs[BN_X];
    double share;
    OPRUN_TRY(bn_count_batch(call, &share, error));
    if (bn_measures(call->node)) {
        measure(call, share);
    } else {
        for (int64_t channel = 0; channel < x->dims[1]; channel++) {
            bn_record(call, channel, bn_running_moments(call, channel), share);
        }
    }
    if (call->outputs[BN_Y]) {
        normalizing job = {.channels = x->dims[1],
                           .x = x->data,
                           .table = call->outputs[BN_TABLE]->data,
                           .y = call->outputs[BN_Y]->data};
        bn_for_rows(call, x, normalize_task, &job);
    }
    return OPRUN_OK;
}

static bool query_relu(const oprun_node *node, oprun_needs *out_needs) {
    kit_want_channels_last(node, out_needs);
    out_needs->may_overwrite = 1u << RELU_X | (node->inputs[RELU_OTHER] ? 1u << RELU_OTHER : 0);
    return true;
}

static oprun_status run_relu(const oprun_call *call, oprun_error *error) {
    (void)error;
    const oprun_tensor *const *inputs = call->inputs;
    normalizing job = {.ending = ENDING_RELU,
                       .channels = inputs[RELU_X]->dims[1],
                       .x = inputs[RELU_X]->data,
                       .table = inputs[RELU_TABLE]->data,
                       .other = bn_floats(inputs[RELU_OTHER]),
                       .other_table = bn_floats(inputs[RELU_OTHER_TABLE]),
                       .y = call->outputs[0]->data};
    if (job.other) {
        job.ending = job.other_table ? ENDING_ADD_BN_RELU : ENDING_ADD_RELU;
    }
    bn_for_rows(call, inputs[RELU_X], normalize_task, &job);
    return OPRUN_OK;
}

const oprun_kernel KIT_NAME(bn_fast) = {KIT_FAST_KERNEL("bn"), .query = query_bn, .run = run_bn};
const oprun_kernel KIT_NAME(bn_relu_fast) = {KIT_FAST_KERNEL("bn_relu"), .query = query_relu,
                                             .run = run_relu};
