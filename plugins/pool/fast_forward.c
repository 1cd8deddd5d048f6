/* max_pool, avg_pool and bn_max_pool. A task owns whole rows of the output. */
#include "fast.h"

#include "kit/prefetch.h"

typedef struct pooling {
    pool_window window;
    const float *x;
    const float *table;
    float *y;
    uint8_t *argmax;
    float *picked;
    int64_t lead; /* elements from a window to the one below it, which is prefetched */
} pooling;

/* One window. Tap (down, across) is at x[corner + down * row_step + across * column_step]. */
typedef struct patch {
    pool_taps rows;
    pool_taps columns;
    int64_t corner;
    int64_t row_step;
    int64_t column_step;
    int64_t output;
} patch;

VEC_INLINE void pool_vector(const pooling *job, pool_kind kind, const patch *area, int64_t channel,
                            int64_t left) {
    const pool_window *window = &job->window;
    kit_bn_lanes bn = {0};
    if (kind == POOL_BN_MAX) {
        bn = kit_bn_load(job->table, window->channels, channel, left);
    }
    int32_t first_tap = (int32_t)(area->rows.first * window->columns.kernel + area->columns.first);
    winner best = {vec_splat(-INFINITY), {0}, (ivec){0} + first_tap};
    vec sum = {0};
#pragma GCC unroll 3
    for (int64_t down = area->rows.first; down < area->rows.end; down++) {
#pragma GCC unroll 3
        for (int64_t across = area->columns.first; across < area->columns.end; across++) {
            int64_t at = area->corner + down * area->row_step + across * area->column_step;
            kit_prefetch(job->x, at + channel + job->lead);
            vec x = vec_load_upto(job->x + at + channel, left);
            if (kind == POOL_AVERAGE) {
                sum += x;
            } else {
                challenge(&best, kind == POOL_BN_MAX ? vec_relu(kit_bn_apply(bn, x)) : x, x,
                          (int32_t)(down * window->columns.kernel + across));
            }
        }
    }
    int64_t at = area->output + channel;
    if (kind == POOL_AVERAGE) {
        float divisor = (float)pool_divisor(window, area->rows, area->columns);
        vec_store_upto(job->y + at, sum / divisor, left);
        return;
    }
    vec_store_upto(job->y + at, best.value, left);
    if (job->argmax) {
        pool_store_argmax(job->argmax + at, best.tap, left);
    }
    if (kind == POOL_BN_MAX && job->picked) {
        vec_store_upto(job->picked + at, best.x, left);
    }
}

VEC_INLINE void pool_patch(const pooling *job, pool_kind kind, patch area) {
    int64_t channel = 0;
    for (; channel + VEC_WIDTH <= job->window.channels; channel += VEC_WIDTH) {
        pool_vector(job, kind, &area, channel, VEC_WIDTH);
    }
    if (channel < job->window.channels) {
        pool_vector(job, kind, &area, channel, job->window.channels - channel);
    }
}

/* Whether taps 0 to side - 1 of both axes, and no others, are inside the input. */
VEC_INLINE bool is_square(const patch *area, int64_t side) {
    return area->rows.first == 0 && area->columns.first == 0 && area->rows.end == side &&
           area->columns.end == side;
}

VEC_INLINE void pool_row(pooling job, pool_kind kind, int64_t row) {
    const pool_window *window = &job.window;
    int64_t line = window->columns.size * window->channels;
    patch area = {.rows = pool_taps_at(&window->rows, row % window->rows.pooled),
                  .row_step = window->rows.dilation * line,
                  .column_step = window->columns.dilation * window->channels};
    int64_t top = (row / window->rows.pooled * window->rows.size + area.rows.start) * line;
    for (int64_t column = 0; column < window->columns.pooled; column++) {
        area.columns = pool_taps_at(&window->columns, column);
        area.corner = top + area.columns.start * window->channels;
        area.output = (row * window->columns.pooled + column) * window->channels;
        /* Knowing the bounds, the compiler unrolls the two usual windows. */
        if (is_square(&area, 2)) { /* NOLINT(bugprone-branch-clone) */
            pool_patch(&job, kind, area);
        } else if (is_square(&area, 3)) {
            pool_patch(&job, kind, area);
        } else {
            pool_patch(&job, kind, area);
        }
    }
}

static void pool_task(const oprun_call *call, int64_t first, int64_t end, void *context) {
    const pooling *job = context;
    for (int64_t row = first; row < end; row++) {
        switch (job->window.kind) {
        case POOL_AVERAGE:
            pool_row(*job, POOL_AVERAGE, row);
            break;
        case POOL_MAX:
            pool_row(*job, POOL_MAX, row);
            break;
        case POOL_BN_MAX:
            pool_row(*job, POOL_BN_MAX, row);
            break;
        }
    }
    int64_t line = job->window.columns.pooled * job->window.channels;
    for (int32_t output = 0; output < call->node->output_count; output++) {
        if (call->outputs[output]) {
            oprun_wrote(call, output, first * line, (end - first) * line);
        }
    }
}

/* NULL if the op has no such output, or nobody reads it. */
static const oprun_tensor *saved(const oprun_node *node, int32_t output) {
    return output < node->output_count ? node->outputs[output] : NULL;
}

static bool query(const oprun_node *node, oprun_needs *out_needs) {
    kit_want_channels_last(node, out_needs);
    const oprun_tensor *argmax = saved(node, POOL_ARGMAX);
    pool_window window;
    oprun_error unused;
    return node->inputs[POOL_X]->type == OPRUN_F32 && (!argmax || argmax->type == OPRUN_U8) &&
           pool_read_window(node, node->inputs[POOL_X], &window, &unused) == OPRUN_OK &&
           pool_is_modest(&window);
}

static oprun_status run(const oprun_call *call, oprun_error *error) {
    const oprun_tensor *argmax = saved(call->node, POOL_ARGMAX);
    const oprun_tensor *picked = saved(call->node, POOL_PICKED);
    pooling job = {.x = call->inputs[POOL_X]->data,
                   .y = call->outputs[POOL_Y]->data,
                   .argmax = argmax ? argmax->data : NULL,
                   .picked = picked ? picked->data : NULL};
    OPRUN_TRY(pool_read_window(call->node, call->inputs[POOL_X], &job.window, error));
    if (job.window.kind == POOL_BN_MAX) {
        job.table = call->inputs[POOL_TABLE]->data;
    }
    int64_t line = job.window.columns.size * job.window.channels;
    job.lead = kit_min(job.window.rows.stride, job.window.rows.size) * line;
    if (line > 0) {
        kit_for_ranges(call, job.window.images * job.window.rows.pooled,
                       kit_divide_up(KIT_GRAIN, line), pool_task, &job);
    }
    return OPRUN_OK;
}

#define FAST(op)                                                                                   \
    const oprun_kernel KIT_NAME(op##_fast) = {KIT_FAST_KERNEL(#op), .query = query, .run = run}

FAST(max_pool);
FAST(avg_pool);
FAST(bn_max_pool);
