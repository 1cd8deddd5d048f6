/* The gradients of max_pool, avg_pool and bn_max_pool. A task owns whole rows of dx, and collects
 * into each from the windows that reach it, so nothing is shared and the order is fixed. */
#include "fast.h"

typedef struct unpooling {
    const oprun_call *call;
    pool_window window;
    const float *dy;
    const uint8_t *argmax;
    const float *x;
    const float *table;
    const float *lines;
    float *dx;
    int64_t task_rows;
} unpooling;

/* Whether every position belongs to exactly one window. */
static bool tiles(const pool_axis *axis) {
    return axis->stride == axis->kernel && axis->dilation == 1 && axis->pad_begin == 0 &&
           axis->pooled * axis->kernel == axis->size;
}

static bool is_tiled(const pool_window *window) {
    return tiles(&window->rows) && tiles(&window->columns);
}

/* A window's gradient, for one vector of channels. */
typedef struct share {
    vec dy;
    ivec argmax;
} share;

VEC_INLINE share load_share(const unpooling *job, pool_kind kind, int64_t at, float divisor,
                            int64_t left) {
    vec dy = vec_load_upto(job->dy + at, left);
    return kind == POOL_AVERAGE ? (share){dy / divisor, {0}}
                                : (share){dy, pool_load_argmax(job->argmax + at, left)};
}

VEC_INLINE vec share_of_tap(share from, pool_kind kind, int64_t tap) {
    return kind == POOL_AVERAGE ? from.dy
                                : vec_select(from.argmax == (int32_t)tap, from.dy, vec_splat(0));
}

/* Writes dx from the gradient of relu(bn(x)). */
VEC_INLINE void store_through_bn(const unpooling *job, kit_bn_lanes bn, int64_t at, int64_t channel,
                                 int64_t left, vec gradient) {
    vec x = vec_load_upto(job->x + at, left);
    vec dy = kit_bn_gate(gradient, kit_bn_apply(bn, x));
    vec dx = kit_bn_backward(bn, job->lines, job->window.channels, channel, left, x, dy);
    vec_store_upto(job->dx + at, dx, left);
}

/* Writes the part of `row` that lies in one tile, for one vector of channels. */
VEC_INLINE void write_tile(const unpooling *job, pool_kind kind, int64_t source, int64_t target,
                           int64_t first_tap, int64_t channel, int64_t left) {
    const pool_window *window = &job->window;
    float divisor = (float)(window->rows.kernel * window->columns.kernel);
    share from = load_share(job, kind, source + channel, divisor, left);
    kit_bn_lanes bn = {0};
    if (kind == POOL_BN_MAX) {
        bn = kit_bn_load(job->table, window->channels, channel, left);
    }
    for (int64_t across = 0; across < window->columns.kernel; across++) {
        int64_t at = target + across * window->channels + channel;
        vec gradient = share_of_tap(from, kind, first_tap + across);
        if (kind == POOL_BN_MAX) {
            store_through_bn(job, bn, at, channel, left, gradient);
        } else {
            vec_store_upto(job->dx + at, gradient, left);
        }
    }
}

/* With tiles there is nothing to add up, so each element is written once. */
VEC_INLINE void write_tiled_row(const unpooling *job, pool_kind kind, int64_t row) {
    const pool_window *window = &job->window;
    int64_t channels = window->channels;
    int64_t source = row / window->rows.kernel * window->columns.pooled * channels;
    int64_t target = row * window->columns.size * channels;
    int64_t first_tap = row % window->rows.kernel * window->columns.kernel;
    for (int64_t column = 0; column < window->columns.pooled; column++) {
        int64_t channel = 0;
        for (; channel + VEC_WIDTH <= channels; channel += VEC_WIDTH) {
            write_tile(job, kind, source, target, first_tap, channel, VEC_WIDTH);
        }
        if (channel < channels) {
            write_tile(job, kind, source, target, first_tap, channel, channels - channel);
        }
        source += channels;
        target += window->columns.kernel * channels;
    }
}

VEC_INLINE void add_share(const pool_window *window, pool_kind kind, share from, pool_taps columns,
                          int64_t down, float *sums, int64_t left) {
    for (int64_t across = columns.first; across < columns.end; across++) {
        float *sum = sums + (columns.start + across * window->columns.dilation) * window->channels;
        vec part = share_of_tap(from, kind, down * window->columns.kernel + across);
        vec_store_upto(sum, vec_load_upto(sum, left) + part, left);
    }
}

/* Adds to one row of `sums` what row `down` of each window in `pooled_row` gives it. */
VEC_INLINE void add_windows(const unpooling *job, pool_kind kind, int64_t pooled_row,
                            pool_taps rows, int64_t down, float *sums) {
    const pool_window *window = &job->window;
    int64_t channels = window->channels;
    for (int64_t column = 0; column < window->columns.pooled; column++) {
        pool_taps columns = pool_taps_at(&window->columns, column);
        float divisor = (float)pool_divisor(window, rows, columns);
        int64_t source = (pooled_row * window->columns.pooled + column) * channels;
        int64_t channel = 0;
        for (; channel + VEC_WIDTH <= channels; channel += VEC_WIDTH) {
            share from = load_share(job, kind, source + channel, divisor, VEC_WIDTH);
            add_share(window, kind, from, columns, down, sums + channel, VEC_WIDTH);
        }
        if (channel < channels) {
            share from = load_share(job, kind, source + channel, divisor, channels - channel);
            add_share(window, kind, from, columns, down, sums + channel, channels - channel);
        }
    }
}

VEC_INLINE void collect_row(const unpooling *job, pool_kind kind, int64_t row, float *scratch) {
    const pool_window *window = &job->window;
    const pool_axis *axis = &window->rows;
    int64_t line = window->columns.size * window->channels;
    /* dx may lie over x, which is still needed. */
    float *sums = kind == POOL_BN_MAX ? scratch : job->dx + row * line;
    memset(sums, 0, (size_t)line * sizeof *sums);
    int64_t padded = row % axis->size + axis->pad_begin;
    int64_t first = kit_divide_up(kit_max(padded - pool_extent(axis) + 1, 0), axis->stride);
    int64_t end = kit_min(padded / axis->stride + 1, axis->pooled);
    for (int64_t position = first; position < end; position++) {
        int64_t distance = padded - position * axis->stride;
        if (distance % axis->dilation == 0) {
            add_windows(job, kind, row / axis->size * axis->pooled + position,
                        pool_taps_at(axis, position), distance / axis->dilation, sums);
        }
    }
    for (int64_t pixel = 0; kind == POOL_BN_MAX && pixel < line; pixel += window->channels) {
        for (int64_t channel = 0; channel < window->channels; channel += VEC_WIDTH) {
            int64_t left = window->channels - channel;
            store_through_bn(job, kit_bn_load(job->table, window->channels, channel, left),
                             row * line + pixel + channel, channel, left,
                             vec_load_upto(sums + pixel + channel, left));
        }
    }
}

VEC_INLINE void unpool_rows(unpooling job, pool_kind kind, int64_t first, int64_t end,
                            float *scratch) {
    bool tiled = is_tiled(&job.window);
    for (int64_t row = first; row < end; row++) {
        if (tiled) {
            write_tiled_row(&job, kind, row);
        } else {
            collect_row(&job, kind, row, scratch);
        }
    }
}

static void unpool_task(void *context, int64_t index, void *scratch) {
    const unpooling *job = context;
    const pool_window *window = &job->window;
    int64_t first = index * job->task_rows;
    int64_t end = kit_min(first + job->task_rows, window->images * window->rows.size);
    switch (window->kind) {
    case POOL_AVERAGE:
        unpool_rows(*job, POOL_AVERAGE, first, end, scratch);
        break;
    case POOL_MAX:
        unpool_rows(*job, POOL_MAX, first, end, scratch);
        break;
    case POOL_BN_MAX:
        unpool_rows(*job, POOL_BN_MAX, first, end, scratch);
        break;
    }
    int64_t line = window->columns.size * window->channels;
    oprun_wrote(job->call, 0, first * line, (end - first) * line);
}

static bool query(const oprun_node *node, oprun_needs *out_needs) {
    const oprun_tensor *x = node->inputs[GRAD_X];
    pool_window window;
    oprun_error unused;
    if (pool_read_window(node, x, &window, &unused) != OPRUN_OK || !pool_is_modest(&window)) {
        return false;
    }
    kit_want_channels_last(node, out_needs);
    if (window.kind == POOL_BN_MAX) {
        out_needs->may_overwrite = 1u << GRAD_X;
        out_needs->workspace_bytes = kit_bn_lines_bytes(x);
        if (!is_tiled(&window)) {
            out_needs->scratch_bytes = (uint64_t)(window.columns.size * x->dims[1]) * sizeof(float);
        }
    }
    return window.kind == POOL_AVERAGE || node->inputs[GRAD_ARGMAX]->type == OPRUN_U8;
}

static oprun_status run(const oprun_call *call, oprun_error *error) {
    const oprun_tensor *const *inputs = call->inputs;
    unpooling job = {.call = call, .dy = inputs[GRAD_DY]->data, .dx = call->outputs[0]->data};
    OPRUN_TRY(pool_read_window(call->node, inputs[GRAD_X], &job.window, error));
    if (oprun_count(inputs[GRAD_X]) == 0) {
        return OPRUN_OK;
    }
    if (job.window.kind != POOL_AVERAGE) {
        job.argmax = inputs[GRAD_ARGMAX]->data;
    }
    if (job.window.kind == POOL_BN_MAX) {
        job.x = inputs[GRAD_X]->data;
        job.table = inputs[GRAD_TABLE]->data;
        job.lines = kit_bn_fill_lines(inputs[GRAD_X], inputs[GRAD_TABLE], inputs[GRAD_D_WEIGHT],
                                      inputs[GRAD_D_BIAS], call->workspace);
    }
    job.task_rows = kit_divide_up(2 * KIT_GRAIN, job.window.columns.size * job.window.channels);
    call->parallel_for(call, kit_divide_up(job.window.images * job.window.rows.size, job.task_rows),
                       unpool_task, &job);
    return OPRUN_OK;
}

#define FAST(op)                                                                                   \
    const oprun_kernel KIT_NAME(op##_fast) = {KIT_FAST_KERNEL(#op), .query = query, .run = run}

FAST(max_pool_grad);
FAST(avg_pool_grad);
FAST(bn_max_pool_grad);
