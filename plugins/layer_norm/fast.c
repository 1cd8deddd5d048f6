/* Vector kernels. Each row is read from memory once and worked on in double, where nothing that
 * f32 can hold overflows or cancels. An element is written after its last read. */
#include "kit/split.h"
#include "kit/vec_wide.h"
#include "layer_norm.h"

enum {
    FEWEST_ROWS = 32, /* in a backward task, so that its partial sums stay small beside its rows */
};

VEC_INLINE wide wide_splat(double value) {
    return (wide){value - (half_vec){0}, value - (half_vec){0}};
}

VEC_INLINE wide wide_multiply(wide a, wide b) {
    return (wide){a.low * b.low, a.high * b.high};
}

VEC_INLINE double wide_sum(wide value) {
    half_vec lanes = value.low + value.high;
#pragma GCC unroll 3
    for (int half = VEC_WIDTH / 4; half > 0; half /= 2) {
#pragma GCC unroll 4
        for (int lane = 0; lane < half; lane++) {
            lanes[lane] += lanes[lane + half];
        }
    }
    return lanes[0];
}

/* x - origin, and 0 in the lanes beyond the row. The origin is an f32. */
VEC_INLINE wide distances_at(const float *x, int64_t left, float origin) {
    wide value = left >= VEC_WIDTH
                     ? widen_upto(x, left)
                     : widen(vec_select(vec_lane_numbers() < (int)left, vec_load_part(x, (int)left),
                                        vec_splat(origin)));
    return wide_add(value, wide_splat(-(double)origin));
}

/* Sums are taken about the row's first element, which is never more than sqrt(width) deviations
 * from the mean, so one pass loses nothing. An infinite one would turn an infinite mean into NaN.
 */
VEC_INLINE float origin_of(const float *x) {
    return isfinite(*x) ? *x : 0;
}

VEC_INLINE row_statistics statistics_of(const oprun_call *call, float origin, wide sums,
                                        wide squares, int64_t width) {
    double offset = wide_sum(sums) / (double)width;
    double variance = wide_sum(squares) / (double)width - offset * offset;
    variance = variance < 0 ? 0 : variance;
    return (row_statistics){origin + offset, 1 / sqrt(variance + call->attrs[ATTR_EPS].real)};
}

VEC_INLINE wide normalized_at(const float *x, int64_t left, row_statistics row) {
    return wide_multiply(wide_add(widen_upto(x, left), wide_splat(-row.mean)),
                         wide_splat(row.inv_std));
}

static const float *floats_of(const oprun_tensor *tensor) {
    return tensor ? tensor->data : NULL;
}

static void forward_rows(const oprun_call *call, int64_t first, int64_t end, void *context) {
    (void)context;
    int64_t width = row_width(call->node);
    const float *weight = floats_of(call->inputs[WEIGHT]);
    const float *bias = floats_of(call->inputs[BIAS]);
    for (int64_t number = first; number < end; number++) {
        const float *x = (const float *)call->inputs[X]->data + number * width;
        float *y = (float *)call->outputs[Y]->data + number * width;
        float origin = origin_of(x);
        wide sums = wide_splat(0);
        wide squares = sums;
        for (int64_t column = 0; column < width; column += VEC_WIDTH) {
            wide distance = distances_at(x + column, width - column, origin);
            sums = wide_add(sums, distance);
            squares = wide_fma(distance, distance, squares);
        }
        row_statistics row = statistics_of(call, origin, sums, squares, width);
        int64_t ahead = number + 1 < end ? width : 0;
        for (int64_t column = 0; column < width; column += VEC_WIDTH) {
            int64_t left = width - column;
            __builtin_prefetch(x + ahead + column);
            vec normalized = wide_narrow(normalized_at(x + column, left, row));
            vec scale = weight ? vec_load_upto(weight + column, left) : vec_splat(1);
            vec shift = bias ? vec_load_upto(bias + column, left) : vec_splat(0);
            vec_store_upto(y + column, vec_fma(normalized, scale, shift), left);
        }
        store_wanted(call, MEAN, number, row.mean);
        store_wanted(call, INV_STD, number, row.inv_std);
    }
    oprun_wrote(call, Y, first * width, (end - first) * width);
}

static bool forward_query(const oprun_node *node, oprun_needs *out_needs) {
    out_needs->may_overwrite = 1u << X;
    return row_width(node) > 0;
}

static oprun_status forward_run(const oprun_call *call, oprun_error *error) {
    (void)error;
    kit_for_ranges(call, row_count(call->node), kit_divide_up(KIT_GRAIN, row_width(call->node)),
                   forward_rows, NULL);
    return OPRUN_OK;
}

/* Each task of the backward pass has its own sums for d_weight and d_bias in the workspace. */
typedef struct backward_job {
    int64_t width;
    int64_t padded_width;
    int64_t task_rows;
    int64_t tasks;
    bool sums_columns;
} backward_job;

static backward_job backward_job_of(const oprun_node *node) {
    backward_job job = {.width = row_width(node),
                        .sums_columns = node->outputs[D_WEIGHT] || node->outputs[D_BIAS]};
    job.padded_width = kit_round_up(job.width, VEC_WIDTH);
    job.task_rows = kit_max(FEWEST_ROWS, KIT_GRAIN / job.width);
    job.tasks = kit_divide_up(row_count(node), job.task_rows);
    return job;
}

VEC_INLINE wide pull_at(wide dy, const float *weight, int64_t column, int64_t left) {
    return weight ? wide_multiply(dy, widen_upto(weight + column, left)) : dy;
}

/* The formula is in reference.c. `totals` is NULL if no column sums are wanted. */
static void backward_row(const oprun_call *call, const backward_job *job, int64_t number,
                         int64_t ahead, double *totals) {
    int64_t width = job->width;
    const float *x = (const float *)call->inputs[X]->data + number * width;
    const float *dy = (const float *)call->inputs[DY]->data + number * width;
    const float *weight = floats_of(call->inputs[WEIGHT]);
    float *dx = (float *)call->outputs[DX]->data + number * width;
    float origin = origin_of(x);
    wide sums = wide_splat(0);
    wide squares = sums;
    wide pulls = sums;
    wide products = sums;
    for (int64_t column = 0; column < width; column += VEC_WIDTH) {
        int64_t left = width - column;
        wide distance = distances_at(x + column, left, origin);
        wide pull = pull_at(widen_upto(dy + column, left), weight, column, left);
        sums = wide_add(sums, distance);
        squares = wide_fma(distance, distance, squares);
        pulls = wide_add(pulls, pull);
        products = wide_fma(pull, distance, products);
    }
    row_statistics row = statistics_of(call, origin, sums, squares, width);
    double mean_pull = wide_sum(pulls) / (double)width;
    double covariance = (wide_sum(products) - mean_pull * wide_sum(sums)) / (double)width;
    wide level = wide_splat(-mean_pull);
    wide tilt = wide_splat(-covariance * row.inv_std);
    for (int64_t column = 0; column < width; column += VEC_WIDTH) {
        int64_t left = width - column;
        __builtin_prefetch(x + ahead + column);
        __builtin_prefetch(dy + ahead + column);
        wide normalized = normalized_at(x + column, left, row);
        wide upstream = widen_upto(dy + column, left);
        wide rest =
            wide_fma(normalized, tilt, wide_add(pull_at(upstream, weight, column, left), level));
        vec_store_upto(dx + column, wide_narrow(wide_multiply(rest, wide_splat(row.inv_std))),
                       left);
        if (totals) {
            double *d_weight = totals + column;
            double *d_bias = d_weight + job->padded_width;
            wide_store(d_weight, wide_fma(upstream, normalized, wide_load(d_weight)));
            wide_store(d_bias, wide_add(upstream, wide_load(d_bias)));
        }
    }
}

static void backward_rows(const oprun_call *call, int64_t first, int64_t end, void *context) {
    const backward_job *job = context;
    double *totals = NULL;
    if (job->sums_columns) {
        totals = (double *)call->workspace + first / job->task_rows * 2 * job->padded_width;
        memset(totals, 0, 2 * (size_t)job->padded_width * sizeof *totals);
    }
    for (int64_t number = first; number < end; number++) {
        backward_row(call, job, number, number + 1 < end ? job->width : 0, totals);
    }
    oprun_wrote(call, DX, first * job->width, (end - first) * job->width);
}

static void combine_tasks(const oprun_call *call, int64_t first, int64_t end, void *context) {
    const backward_job *job = context;
    for (int32_t output = D_WEIGHT; output <= D_BIAS; output++) {
        const double *totals =
            (const double *)call->workspace + (output - D_WEIGHT) * job->padded_width;
        for (int64_t column = first; call->outputs[output] && column < end; column += VEC_WIDTH) {
            wide total = wide_splat(0);
            for (int64_t task = 0; task < job->tasks; task++) {
                total = wide_add(total, wide_load(totals + task * 2 * job->padded_width + column));
            }
            vec_store_upto((float *)call->outputs[output]->data + column, wide_narrow(total),
                           end - column);
        }
    }
}

static bool backward_query(const oprun_node *node, oprun_needs *out_needs) {
    if (oprun_count(node->inputs[X]) == 0) {
        return false;
    }
    backward_job job = backward_job_of(node);
    out_needs->may_overwrite = 1u << X | 1u << DY;
    if (job.sums_columns) {
        out_needs->workspace_bytes = (uint64_t)(job.tasks * 2 * job.padded_width) * sizeof(double);
    }
    return true;
}

static oprun_status backward_run(const oprun_call *call, oprun_error *error) {
    (void)error;
    backward_job job = backward_job_of(call->node);
    kit_for_ranges(call, row_count(call->node), job.task_rows, backward_rows, &job);
    if (job.sums_columns) {
        int64_t grain = kit_round_up(kit_divide_up(KIT_GRAIN, job.tasks), VEC_WIDTH);
        kit_for_ranges(call, job.width, grain, combine_tasks, &job);
    }
    return OPRUN_OK;
}

const oprun_kernel KIT_NAME(forward_fast) = {KIT_FAST_KERNEL("layer_norm"), .query = forward_query,
                                             .run = forward_run};
const oprun_kernel KIT_NAME(backward_fast) = {KIT_FAST_KERNEL("layer_norm_grad"),
                                              .query = backward_query, .run = backward_run};
