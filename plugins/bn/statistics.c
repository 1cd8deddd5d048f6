/* The work for each channel that is the same whichever kernel did the summing. */
#include "bn.h"

bn_moments bn_running_moments(const oprun_call *call, int64_t channel) {
    return (bn_moments){oprun_load(call->inputs[BN_MEAN], channel),
                        oprun_load(call->inputs[BN_VARIANCE], channel)};
}

oprun_status bn_count_batch(const oprun_call *call, double *out_share, oprun_error *error) {
    const oprun_tensor *given = call->inputs[BN_BATCHES];
    int64_t batches = given ? oprun_load_integer(given, 0) : 0;
    *out_share = 0;
    if (bn_measures(call->node)) {
        bool refreshes = call->node->mode == OPRUN_MODE_REFRESH;
        int64_t turns = call->node->last_turn + 1;
        batches = refreshes ? call->clock->step * turns + call->node->turn : batches;
        if (batches < 0 || batches == INT64_MAX) {
            return oprun_fail(error, OPRUN_INVALID, "batches is %lld, which is not a usable count",
                              (long long)batches);
        }
        batches++;
        bool is_cumulative = call->attrs[BN_MODE].integer == BN_MODE_CUMULATIVE;
        *out_share = is_cumulative ? 1 / (double)batches : call->attrs[BN_MOMENTUM].real;
        if (refreshes) {
            /* Rows of the data, which a reshape may have spread over axis 0. Each use of a shared
             * layer sees them once. */
            double rows = (double)call->clock->rows;
            double before =
                (double)call->clock->first_row * (double)turns + rows * call->node->turn;
            *out_share = before > 0 ? rows / (before + rows) : 1;
        }
    }
    if (call->outputs[BN_NEXT_BATCHES]) {
        *(int64_t *)call->outputs[BN_NEXT_BATCHES]->data = batches;
    }
    return OPRUN_OK;
}

/* A side that has no share must not show, even if it is NaN. */
static void blend(const oprun_tensor *next, int64_t channel, double old, double fresh,
                  double share) {
    if (next) {
        double kept = share == 1 ? 0 : (1 - share) * old;
        oprun_store(next, channel, share == 0 ? old : kept + share * fresh);
    }
}

void bn_record(const oprun_call *call, int64_t channel, bn_moments moments, double share) {
    const oprun_tensor *weight = call->inputs[BN_WEIGHT];
    const oprun_tensor *bias = call->inputs[BN_BIAS];
    const oprun_tensor *table = call->outputs[BN_TABLE];
    int64_t channels = table->dims[1];

    oprun_store(table, KIT_BN_CENTER * channels + channel, moments.mean);
    double remainder = moments.mean - kit_bn_entry(table, KIT_BN_CENTER, channel);
    double inverse_std = 1 / sqrt(moments.variance + call->attrs[BN_EPS].real);
    double scale = (weight ? oprun_load(weight, channel) : 1) * inverse_std;
    double shift = (bias ? oprun_load(bias, channel) : 0) - remainder * scale;
    oprun_store(table, KIT_BN_REMAINDER * channels + channel, remainder);
    oprun_store(table, KIT_BN_INVERSE_STD * channels + channel, inverse_std);
    oprun_store(table, KIT_BN_SCALE * channels + channel, scale);
    oprun_store(table, KIT_BN_SHIFT * channels + channel, shift);

    if (call->outputs[BN_NEXT_MEAN] || call->outputs[BN_NEXT_VARIANCE]) {
        bool corrects = share != 0 && call->attrs[BN_RUNNING_VARIANCE].integer == BN_UNBIASED;
        double population = corrects ? (double)kit_bn_population(call->inputs[BN_X]) : 0;
        double variance =
            corrects ? moments.variance * population / (population - 1) : moments.variance;
        bn_moments old = bn_running_moments(call, channel);
        blend(call->outputs[BN_NEXT_MEAN], channel, old.mean, moments.mean, share);
        blend(call->outputs[BN_NEXT_VARIANCE], channel, old.variance, variance, share);
    }
}

void bn_record_gradients(const oprun_call *call, int64_t channel, double dy_sum,
                         double product_sum) {
    const oprun_tensor *table = call->inputs[GRAD_TABLE];
    double about_mean = product_sum - dy_sum * kit_bn_entry(table, KIT_BN_REMAINDER, channel);
    oprun_store(bn_d_weight(call->node), channel,
                about_mean * kit_bn_entry(table, KIT_BN_INVERSE_STD, channel));
    oprun_store(bn_d_bias(call->node), channel, dy_sum);
}
