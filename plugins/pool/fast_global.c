/* global_avg_pool and its gradient. */
#include "fast.h"

#include "kit/prefetch.h"
#include "kit/vec_wide.h"

enum {
    STRIP = 256,    /* channels that are summed together, so that even one image makes many tasks */
    BLOCK_ROWS = 8, /* positions added in f32 before they join the sum in double */
};

/* Averages `width` channels of `area` positions that lie `channels` apart. */
static void average_strip(const float *x, int64_t area, int64_t channels, int64_t width, float *y) {
    double sums[STRIP] = {0};
    for (int64_t first = 0; first < area; first += BLOCK_ROWS) {
        int64_t end = kit_min(first + BLOCK_ROWS, area);
        for (int64_t channel = 0; channel < width; channel += VEC_WIDTH) {
            vec sum = {0};
            for (int64_t position = first; position < end; position++) {
                kit_prefetch(x, (position + BLOCK_ROWS) * channels + channel);
                sum += vec_load_upto(x + position * channels + channel, width - channel);
            }
            wide_store(sums + channel, wide_add(wide_load(sums + channel), widen(sum)));
        }
    }
    double share = 1 / (double)area;
    for (int64_t channel = 0; channel < width; channel++) {
        y[channel] = (float)(sums[channel] * share);
    }
}

static void average_task(const oprun_call *call, int64_t first, int64_t end, void *context) {
    (void)context;
    const oprun_tensor *x = call->inputs[POOL_X];
    int64_t channels = x->dims[1];
    int64_t area = oprun_span(x, 2, x->rank);
    int64_t strips = kit_divide_up(channels, STRIP);
    for (int64_t strip = first; strip < end; strip++) {
        int64_t image = strip / strips;
        int64_t channel = strip % strips * STRIP;
        average_strip((const float *)x->data + image * area * channels + channel, area, channels,
                      kit_min(channels - channel, STRIP),
                      (float *)call->outputs[POOL_Y]->data + image * channels + channel);
    }
}

static oprun_status run_forward(const oprun_call *call, oprun_error *error) {
    (void)error;
    const oprun_tensor *x = call->inputs[POOL_X];
    if (oprun_count(x) > 0) {
        int64_t strip_size = oprun_span(x, 2, x->rank) * kit_min(x->dims[1], STRIP);
        kit_for_ranges(call, x->dims[0] * kit_divide_up(x->dims[1], STRIP),
                       kit_divide_up(KIT_GRAIN, strip_size), average_task, NULL);
    }
    return OPRUN_OK;
}

/* Divides once for each image, and copies that row to its other positions. */
static void spread_task(const oprun_call *call, int64_t first, int64_t end, void *context) {
    (void)context;
    const oprun_tensor *dx = call->outputs[0];
    int64_t channels = dx->dims[1];
    int64_t area = oprun_span(dx, 2, dx->rank);
    for (int64_t row = first; row < end;) {
        const float *dy = (const float *)call->inputs[GRAD_DY]->data + row / area * channels;
        float *model = (float *)dx->data + row * channels;
        for (int64_t channel = 0; channel < channels; channel += VEC_WIDTH) {
            int64_t left = channels - channel;
            vec_store_upto(model + channel, vec_load_upto(dy + channel, left) / (float)area, left);
        }
        int64_t copies = kit_min(end, (row / area + 1) * area) - row;
        for (int64_t copy = 1; copy < copies; copy++) {
            memcpy(model + copy * channels, model, (size_t)channels * sizeof *model);
        }
        row += copies;
    }
    oprun_wrote(call, 0, first * channels, (end - first) * channels);
}

static oprun_status run_backward(const oprun_call *call, oprun_error *error) {
    (void)error;
    const oprun_tensor *dx = call->outputs[0];
    if (oprun_count(dx) > 0) {
        kit_for_ranges(call, oprun_count(dx) / dx->dims[1], kit_divide_up(KIT_GRAIN, dx->dims[1]),
                       spread_task, NULL);
    }
    return OPRUN_OK;
}

const oprun_kernel KIT_NAME(global_avg_pool_fast) = {
    KIT_FAST_KERNEL("global_avg_pool"), .query = pool_global_query, .run = run_forward};
const oprun_kernel KIT_NAME(global_avg_pool_grad_fast) = {
    KIT_FAST_KERNEL("global_avg_pool_grad"), .query = pool_global_grad_query, .run = run_backward};
