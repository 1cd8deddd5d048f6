/* global_max_pool and its gradient. */
#include "fast.h"

enum {
    STRIP_VECTORS = 16, /* channels that are searched together, so that whole lines are read */
    STRIP = STRIP_VECTORS * VEC_WIDTH,
};

/* Searches `width` channels of one image, from element `at` of y on. */
static void search_strip(const oprun_call *call, int64_t at, int64_t width) {
    const oprun_tensor *x = call->inputs[POOL_X];
    int64_t channels = x->dims[1];
    int64_t area = oprun_span(x, 2, x->rank);
    const float *pixel = (const float *)x->data + at / channels * area * channels + at % channels;
    winner best[STRIP_VECTORS];
    for (int index = 0; index < STRIP_VECTORS; index++) {
        best[index] = (winner){.value = vec_splat(-INFINITY)};
    }
    for (int64_t position = 0; position < area; position++, pixel += channels) {
        for (int64_t channel = 0; channel < width; channel += VEC_WIDTH) {
            vec value = vec_load_upto(pixel + channel, width - channel);
            challenge(&best[channel / VEC_WIDTH], value, value, (int32_t)position);
        }
    }
    float *y = call->outputs[POOL_Y]->data;
    const oprun_tensor *argmax = call->outputs[POOL_ARGMAX];
    for (int64_t channel = 0; channel < width; channel++) {
        y[at + channel] = best[channel / VEC_WIDTH].value[channel % VEC_WIDTH];
        if (argmax) {
            ((int32_t *)argmax->data)[at + channel] =
                best[channel / VEC_WIDTH].tap[channel % VEC_WIDTH];
        }
    }
}

static void search_task(const oprun_call *call, int64_t first, int64_t end, void *context) {
    (void)context;
    int64_t channels = call->inputs[POOL_X]->dims[1];
    while (first < end) {
        int64_t width = kit_min(kit_min(end - first, channels - first % channels), STRIP);
        search_strip(call, first, width);
        first += width;
    }
}

static oprun_status run_forward(const oprun_call *call, oprun_error *error) {
    (void)error;
    const oprun_tensor *x = call->inputs[POOL_X];
    if (oprun_count(x) > 0) {
        int64_t grain = kit_divide_up(KIT_GRAIN, oprun_span(x, 2, x->rank));
        kit_for_ranges(call, oprun_span(x, 0, 2), kit_round_up(grain, kit_min(x->dims[1], STRIP)),
                       search_task, NULL);
    }
    return OPRUN_OK;
}

/* Writes pixels [first, end) of dx. */
static void award_task(const oprun_call *call, int64_t first, int64_t end, void *context) {
    (void)context;
    const oprun_tensor *dx = call->outputs[0];
    int64_t channels = dx->dims[1];
    int64_t area = oprun_span(dx, 2, dx->rank);
    const float *dy = call->inputs[GRAD_DY]->data;
    const int32_t *argmax = call->inputs[GRAD_ARGMAX]->data;
    float *values = dx->data;
    memset(values + first * channels, 0, (size_t)((end - first) * channels) * sizeof *values);
    for (int64_t image = first / area; image * area < end; image++) {
        int64_t from = kit_max(first, image * area);
        int64_t to = kit_min(end, (image + 1) * area);
        for (int64_t channel = 0; channel < channels; channel++) {
            int64_t pixel = image * area + argmax[image * channels + channel];
            if (pixel >= from && pixel < to) {
                values[pixel * channels + channel] = dy[image * channels + channel];
            }
        }
    }
    oprun_wrote(call, 0, first * channels, (end - first) * channels);
}

static oprun_status run_backward(const oprun_call *call, oprun_error *error) {
    (void)error;
    const oprun_tensor *dx = call->outputs[0];
    if (oprun_count(dx) > 0) {
        kit_for_ranges(call, oprun_count(dx) / dx->dims[1],
                       kit_max(kit_divide_up(KIT_GRAIN, dx->dims[1]), STRIP_VECTORS), award_task,
                       NULL);
    }
    return OPRUN_OK;
}

const oprun_kernel KIT_NAME(global_max_pool_fast) = {
    KIT_FAST_KERNEL("global_max_pool"), .query = pool_global_query, .run = run_forward};
const oprun_kernel KIT_NAME(global_max_pool_grad_fast) = {
    KIT_FAST_KERNEL("global_max_pool_grad"), .query = pool_global_grad_query, .run = run_backward};
