/* The plain statement of each op, in double, one window at a time. */
#include "pool.h"

/* The window of one element of the output. */
typedef struct patch {
    const pool_window *window;
    int64_t plane; /* image * channels + channel */
    pool_taps rows;
    pool_taps columns;
} patch;

static patch patch_at(const pool_window *window, int64_t output) {
    int64_t row = output / window->columns.pooled;
    return (patch){window, row / window->rows.pooled,
                   pool_taps_at(&window->rows, row % window->rows.pooled),
                   pool_taps_at(&window->columns, output % window->columns.pooled)};
}

/* The index in x of a tap. */
static int64_t locate(const patch *area, int64_t down, int64_t across) {
    const pool_window *window = area->window;
    int64_t row = area->rows.start + down * window->rows.dilation;
    int64_t column = area->columns.start + across * window->columns.dilation;
    return (area->plane * window->rows.size + row) * window->columns.size + column;
}

static double average(const oprun_tensor *x, const patch *area) {
    double sum = 0;
    for (int64_t down = area->rows.first; down < area->rows.end; down++) {
        for (int64_t across = area->columns.first; across < area->columns.end; across++) {
            sum += oprun_load(x, locate(area, down, across));
        }
    }
    return sum / (double)pool_divisor(area->window, area->rows, area->columns);
}

typedef struct maximum {
    double value;
    double x;
    int64_t down;
    int64_t across;
} maximum;

static maximum find_maximum(const oprun_call *call, const patch *area) {
    const pool_window *window = area->window;
    maximum best = {-INFINITY, 0, area->rows.first, area->columns.first};
    for (int64_t down = area->rows.first; down < area->rows.end; down++) {
        for (int64_t across = area->columns.first; across < area->columns.end; across++) {
            double x = oprun_load(call->inputs[POOL_X], locate(area, down, across));
            double value = x;
            if (window->kind == POOL_BN_MAX) {
                value =
                    kit_bn_normalize(call->inputs[POOL_TABLE], area->plane % window->channels, x);
                value = value < 0 ? 0 : value;
            }
            if (value > best.value || isnan(value)) {
                best = (maximum){value, x, down, across};
            }
        }
    }
    return best;
}

static void store_maximum(const oprun_call *call, const patch *area, int64_t output) {
    maximum best = find_maximum(call, area);
    oprun_store(call->outputs[POOL_Y], output, best.value);
    if (call->outputs[POOL_ARGMAX]) {
        oprun_store(call->outputs[POOL_ARGMAX], output,
                    (double)(best.down * area->window->columns.kernel + best.across));
    }
    if (area->window->kind == POOL_BN_MAX && call->outputs[POOL_PICKED]) {
        oprun_store(call->outputs[POOL_PICKED], output, best.x);
    }
}

/* -1 for a window that misses the input. */
static int64_t index_of_maximum(const oprun_call *call, const patch *area) {
    if (area->rows.first == area->rows.end || area->columns.first == area->columns.end) {
        return -1;
    }
    maximum best = find_maximum(call, area);
    int64_t index = locate(area, best.down, best.across);
    if (!call->attrs[MAX_COLUMN_MAJOR].integer) {
        return index;
    }
    int64_t height = area->window->rows.size;
    int64_t width = area->window->columns.size;
    int64_t pixel = index % (height * width);
    return index - pixel + pixel % width * height + pixel / width;
}

static void pool_range(const oprun_call *call, int64_t first, int64_t end, void *context) {
    const pool_window *window = context;
    bool gives_indices = oprun_is_op(call->node, "max_pool_indices");
    for (int64_t output = first; output < end; output++) {
        patch area = patch_at(window, output);
        if (gives_indices) {
            ((int64_t *)call->outputs[0]->data)[output] = index_of_maximum(call, &area);
        } else if (window->kind == POOL_AVERAGE) {
            oprun_store(call->outputs[POOL_Y], output, average(call->inputs[POOL_X], &area));
        } else {
            store_maximum(call, &area, output);
        }
    }
}

static oprun_status run_forward(const oprun_call *call, oprun_error *error) {
    pool_window window;
    OPRUN_TRY(pool_read_window(call->node, call->inputs[POOL_X], &window, error));
    kit_for_ranges(call, oprun_count(call->outputs[POOL_Y]),
                   kit_divide_up(KIT_GRAIN, window.rows.kernel * window.columns.kernel), pool_range,
                   &window);
    return OPRUN_OK;
}

/* Adds one window's gradient to dx: shared among its taps, or all to its winner. */
static void spread(const oprun_call *call, const patch *area, int64_t output) {
    const pool_window *window = area->window;
    const oprun_tensor *dx = call->outputs[0];
    bool is_average = window->kind == POOL_AVERAGE;
    double dy = oprun_load(call->inputs[GRAD_DY], output);
    if (is_average) {
        dy /= (double)pool_divisor(window, area->rows, area->columns);
    }
    for (int64_t down = area->rows.first; down < area->rows.end; down++) {
        for (int64_t across = area->columns.first; across < area->columns.end; across++) {
            if (is_average || oprun_load_integer(call->inputs[GRAD_ARGMAX], output) ==
                                  down * window->columns.kernel + across) {
                int64_t index = locate(area, down, across);
                oprun_store(dx, index, oprun_load(dx, index) + dy);
            }
        }
    }
}

/* Turns the gradient of relu(bn(x)) into that of x, in place. */
static void pass_through_bn(const oprun_call *call) {
    const oprun_tensor *const *inputs = call->inputs;
    const oprun_tensor *x = inputs[GRAD_X];
    const oprun_tensor *dx = call->outputs[0];
    for (int64_t index = 0; index < oprun_count(x); index++) {
        int64_t channel = index / oprun_span(x, 2, x->rank) % x->dims[1];
        bool is_cut = kit_bn_normalize(inputs[GRAD_TABLE], channel, oprun_load(x, index)) <= 0;
        oprun_store(dx, index,
                    kit_bn_gradient(x, inputs[GRAD_TABLE], inputs[GRAD_D_WEIGHT],
                                    inputs[GRAD_D_BIAS], channel, index,
                                    is_cut ? 0 : oprun_load(dx, index)));
    }
}

static oprun_status run_backward(const oprun_call *call, oprun_error *error) {
    pool_window window;
    OPRUN_TRY(pool_read_window(call->node, call->inputs[GRAD_X], &window, error));
    for (int64_t index = 0; index < oprun_count(call->outputs[0]); index++) {
        oprun_store(call->outputs[0], index, 0);
    }
    for (int64_t output = 0; output < oprun_count(call->inputs[GRAD_DY]); output++) {
        patch area = patch_at(&window, output);
        spread(call, &area, output);
    }
    if (window.kind == POOL_BN_MAX) {
        pass_through_bn(call);
    }
    return OPRUN_OK;
}

static oprun_status run_global(const oprun_call *call, oprun_error *error) {
    (void)error;
    const oprun_tensor *x = call->inputs[POOL_X];
    int64_t area = oprun_span(x, 2, x->rank);
    for (int64_t plane = 0; plane < oprun_span(x, 0, 2); plane++) {
        double sum = 0;
        for (int64_t index = plane * area; index < (plane + 1) * area; index++) {
            sum += oprun_load(x, index);
        }
        oprun_store(call->outputs[POOL_Y], plane, sum / (double)area);
    }
    return OPRUN_OK;
}

static oprun_status run_global_backward(const oprun_call *call, oprun_error *error) {
    (void)error;
    const oprun_tensor *dx = call->outputs[0];
    int64_t area = oprun_span(dx, 2, dx->rank);
    for (int64_t index = 0; index < oprun_count(dx); index++) {
        oprun_store(dx, index, oprun_load(call->inputs[GRAD_DY], index / area) / (double)area);
    }
    return OPRUN_OK;
}

static oprun_status run_global_max(const oprun_call *call, oprun_error *error) {
    (void)error;
    const oprun_tensor *x = call->inputs[POOL_X];
    int64_t area = oprun_span(x, 2, x->rank);
    for (int64_t plane = 0; plane < oprun_span(x, 0, 2); plane++) {
        int64_t best = plane * area;
        for (int64_t index = best; index < (plane + 1) * area; index++) {
            double value = oprun_load(x, index);
            best = value > oprun_load(x, best) || isnan(value) ? index : best;
        }
        oprun_store(call->outputs[POOL_Y], plane, oprun_load(x, best));
        if (call->outputs[POOL_ARGMAX]) {
            oprun_store(call->outputs[POOL_ARGMAX], plane, (double)(best % area));
        }
    }
    return OPRUN_OK;
}

static oprun_status run_global_max_backward(const oprun_call *call, oprun_error *error) {
    (void)error;
    const oprun_tensor *dx = call->outputs[0];
    int64_t area = oprun_span(dx, 2, dx->rank);
    for (int64_t index = 0; index < oprun_count(dx); index++) {
        bool won = oprun_load_integer(call->inputs[GRAD_ARGMAX], index / area) == index % area;
        oprun_store(dx, index, won ? oprun_load(call->inputs[GRAD_DY], index / area) : 0);
    }
    return OPRUN_OK;
}

#define REFERENCE(op, function)                                                                    \
    const oprun_kernel op##_reference = {KIT_REFERENCE_KERNEL(#op), .run = (function)}

REFERENCE(max_pool, run_forward);
REFERENCE(avg_pool, run_forward);
REFERENCE(bn_max_pool, run_forward);
REFERENCE(max_pool_grad, run_backward);
REFERENCE(avg_pool_grad, run_backward);
REFERENCE(bn_max_pool_grad, run_backward);
REFERENCE(max_pool_indices, run_forward);
REFERENCE(global_max_pool, run_global_max);
REFERENCE(global_max_pool_grad, run_global_max_backward);
REFERENCE(global_avg_pool, run_global);
REFERENCE(global_avg_pool_grad, run_global_backward);
