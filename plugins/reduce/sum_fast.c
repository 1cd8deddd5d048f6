/* Fast sums, means, dot products and maxima, and the gradients of the first two, where the reduced
 * axes are neighbours in memory. Only a few terms at a time are added in f32; those sums go on in
 * f64, so the error does not grow with the length. */
#include "kit/vec_math.h"
#include "kit/vec_wide.h"
#include "reduce.h"

enum {
    RUN_LENGTH = 8,     /* terms that are added in f32 */
    STRIP_WIDTH = 1024, /* columns whose totals stay in L1 */
    FEWEST_ROWS = 128,  /* in a chunk, so that partial sums stay small beside the input */
};

/* The work is cut into pieces of one outer index, one chunk of rows and one strip of columns. */
typedef struct reduction {
    fold parts;
    int64_t chunk_rows;
    int64_t chunks;
    int64_t strips;
    double divisor;
    bool is_maximum;
} reduction;

static reduction reduction_of(const oprun_tensor *x, const oprun_value *attrs, bool is_mean) {
    reduction job = {.parts = fold_around(x, reduced_axes(x, attrs))};
    job.chunk_rows = kit_max(FEWEST_ROWS, KIT_GRAIN / job.parts.inner);
    job.chunks = kit_divide_up(job.parts.length, job.chunk_rows);
    job.strips = kit_divide_up(job.parts.inner, STRIP_WIDTH);
    job.divisor = is_mean ? (double)job.parts.length : 1;
    return job;
}

VEC_INLINE void add_widened(double *totals, vec terms) {
    wide_store(totals, wide_add(wide_load(totals), widen(terms)));
}

/* `factors` lie as x does, and are NULL for a plain sum. */
VEC_INLINE vec terms_at(const float *x, const float *factors, int64_t index, int64_t left) {
    vec terms = vec_load_upto(x + index, left);
    return factors ? terms * vec_load_upto(factors + index, left) : terms;
}

VEC_INLINE double sum_contiguous(const float *x, const float *factors, int64_t count) {
    double totals[VEC_WIDTH] = {0};
    for (int64_t first = 0; first < count; first += RUN_LENGTH * VEC_WIDTH) {
        int64_t end = kit_min(first + RUN_LENGTH * VEC_WIDTH, count);
        vec run = {0};
        for (int64_t index = first; index < end; index += VEC_WIDTH) {
            run += terms_at(x, factors, index, end - index);
        }
        add_widened(totals, run);
    }
    double total = 0;
    for (int lane = 0; lane < kit_min(count, VEC_WIDTH); lane++) {
        total += totals[lane];
    }
    return total;
}

VEC_INLINE void sum_columns(const float *x, const float *factors, int64_t step, int64_t rows,
                            int64_t columns, double *out_totals) {
    memset(out_totals, 0, (size_t)kit_round_up(columns, VEC_WIDTH) * sizeof *out_totals);
    for (int64_t first = 0; first < rows; first += RUN_LENGTH) {
        int64_t end = kit_min(first + RUN_LENGTH, rows);
        /* The CPU does not foresee this order of reads, so ask for the next rows early. */
        int64_t ahead = kit_min(RUN_LENGTH, rows - end) * step;
        for (int64_t column = 0; column < columns; column += VEC_WIDTH) {
            vec run = {0};
            for (int64_t row = first; row < end; row++) {
                __builtin_prefetch(x + ahead + row * step + column);
                if (factors) {
                    __builtin_prefetch(factors + ahead + row * step + column);
                }
                run += terms_at(x, factors, row * step + column, columns - column);
            }
            add_widened(out_totals + column, run);
        }
    }
}

VEC_INLINE void sum_piece(const float *x, const float *factors, int64_t step, int64_t rows,
                          int64_t columns, double *out_totals) {
    if (step == 1) {
        *out_totals = sum_contiguous(x, factors, rows);
    } else {
        sum_columns(x, factors, step, rows, columns, out_totals);
    }
}

static void maximize_piece(const float *x, int64_t step, int64_t rows, int64_t columns,
                           double *out_maxima) {
    if (step == 1) {
        vec largest = vec_splat(-INFINITY);
        for (int64_t index = 0; index < rows; index += VEC_WIDTH) {
            vec terms = vec_load_upto(x + index, rows - index);
            ivec is_there = vec_lane_numbers() < (int)kit_min(rows - index, VEC_WIDTH);
            largest = vec_maximum(largest, vec_select(is_there, terms, vec_splat(-INFINITY)));
        }
        *out_maxima = largest[0];
        for (int lane = 1; lane < VEC_WIDTH; lane++) {
            *out_maxima = larger_of(*out_maxima, largest[lane]);
        }
        return;
    }
    vec largest[STRIP_WIDTH / VEC_WIDTH];
    for (int64_t row = 0; row < rows; row++) {
        for (int64_t column = 0; column < columns; column += VEC_WIDTH) {
            vec terms = vec_load_upto(x + row * step + column, columns - column);
            vec *best = &largest[column / VEC_WIDTH];
            *best = row == 0 ? terms : vec_maximum(*best, terms);
            if (row == rows - 1) {
                wide_store(out_maxima + column, widen(*best));
            }
        }
    }
}

/* Writes y, or if there are several chunks their results, as [outer, chunks, inner]. */
static void reduce_pieces(const oprun_call *call, int64_t first, int64_t end, void *context) {
    const reduction *job = context;
    fold parts = job->parts;
    _Alignas(64) double totals[STRIP_WIDTH] = {0};
    for (int64_t piece = first; piece < end; piece++) {
        int64_t chunk = piece / job->strips;
        int64_t row = chunk % job->chunks * job->chunk_rows;
        int64_t column = piece % job->strips * STRIP_WIDTH;
        int64_t rows = kit_min(job->chunk_rows, parts.length - row);
        int64_t columns = kit_min(STRIP_WIDTH, parts.inner - column);
        int64_t start = (chunk / job->chunks * parts.length + row) * parts.inner + column;
        const float *x = (const float *)call->inputs[0]->data + start;
        if (job->is_maximum) {
            maximize_piece(x, parts.inner, rows, columns, totals);
        } else if (call->node->input_count > 1) {
            sum_piece(x, (const float *)call->inputs[1]->data + start, parts.inner, rows, columns,
                      totals);
        } else {
            sum_piece(x, NULL, parts.inner, rows, columns, totals);
        }
        int64_t target = chunk * parts.inner + column;
        if (job->chunks > 1) {
            memcpy((double *)call->workspace + target, totals, (size_t)columns * sizeof *totals);
        } else {
            float *y = (float *)call->outputs[0]->data + target;
            for (int64_t index = 0; index < columns; index++) {
                y[index] = (float)(totals[index] / job->divisor);
            }
        }
    }
}

static void combine_chunks(const oprun_call *call, int64_t first, int64_t end, void *context) {
    const reduction *job = context;
    int64_t inner = job->parts.inner;
    for (int64_t index = first; index < end; index++) {
        const double *sums =
            (const double *)call->workspace + index / inner * job->chunks * inner + index % inner;
        double total = sums[0];
        for (int64_t chunk = 1; chunk < job->chunks; chunk++) {
            double part = sums[chunk * inner];
            total = job->is_maximum ? larger_of(total, part) : total + part;
        }
        ((float *)call->outputs[0]->data)[index] = (float)(total / job->divisor);
    }
}

static oprun_status reduce_run(const oprun_call *call, oprun_error *error) {
    (void)error;
    bool is_mean = oprun_is_op(call->node, "reduce_mean");
    reduction job = reduction_of(call->inputs[0], call->attrs, is_mean);
    job.is_maximum = oprun_is_op(call->node, "reduce_max");
    int64_t piece_size =
        kit_min(job.chunk_rows, job.parts.length) * kit_min(STRIP_WIDTH, job.parts.inner);
    kit_for_ranges(call, job.parts.outer * job.chunks * job.strips,
                   kit_divide_up(KIT_GRAIN, piece_size), reduce_pieces, &job);
    if (job.chunks > 1) {
        kit_for_ranges(call, oprun_count(call->outputs[0]), kit_divide_up(KIT_GRAIN, job.chunks),
                       combine_chunks, &job);
    }
    if (is_mean) {
        store_count(call);
    }
    return OPRUN_OK;
}

static void spread_range(const oprun_call *call, int64_t first, int64_t end, void *context) {
    const reduction *job = context;
    int64_t inner = job->parts.inner;
    int64_t width = inner == 1 ? job->parts.length : inner;
    float divisor = (float)job->divisor;
    for (int64_t index = first; index < end;) {
        int64_t count = kit_min(width - index % width, end - index);
        const float *dy = (const float *)call->inputs[0]->data +
                          index / (job->parts.length * inner) * inner + index % inner;
        float *dx = (float *)call->outputs[0]->data + index;
        vec repeated = vec_splat(*dy / divisor);
        for (int64_t at = 0; at < count; at += VEC_WIDTH) {
            vec value = inner == 1 ? repeated : vec_load_upto(dy + at, count - at) / divisor;
            vec_store_upto(dx + at, value, count - at);
        }
        index += count;
    }
    oprun_wrote(call, 0, first, end - first);
}

static oprun_status spread_run(const oprun_call *call, oprun_error *error) {
    (void)error;
    const oprun_tensor *dx = call->outputs[0];
    reduction job = reduction_of(dx, call->attrs, false);
    job.divisor = spread_divisor(call);
    kit_for_ranges(call, oprun_count(dx), KIT_GRAIN, spread_range, &job);
    return OPRUN_OK;
}

static bool reduce_query(const oprun_node *node, oprun_needs *out_needs) {
    /* Of two factors, one that is channels-last decides: a plain one is usually a fresh gradient.
     */
    oprun_tensor x =
        *node->inputs[node->inputs[0]->layout == OPRUN_PLAIN ? node->input_count - 1 : 0];
    uint32_t axes = reduced_axes(&x, node->attrs);
    bool keeps_dims = node->attrs[ATTR_KEEP_DIMS].integer;
    if (x.type != OPRUN_F32 || !choose_layout(&x, axes, keeps_dims)) {
        return false;
    }
    for (int32_t index = 0; index < node->input_count; index++) {
        out_needs->input_layouts[index] = x.layout;
    }
    out_needs->output_layouts[0] = result_layout(&x, axes, keeps_dims);
    int64_t chunks = reduction_of(&x, node->attrs, false).chunks;
    if (chunks > 1) {
        out_needs->workspace_bytes =
            (uint64_t)(chunks * oprun_count(node->outputs[0])) * sizeof(double);
    }
    return true;
}

/* dx takes the layout of x, since that is what x's producer works in. */
static bool spread_query(const oprun_node *node, oprun_needs *out_needs) {
    oprun_tensor dx = *node->inputs[1];
    uint32_t axes = reduced_axes(&dx, node->attrs);
    bool keeps_dims = node->attrs[ATTR_KEEP_DIMS].integer;
    if (dx.type != OPRUN_F32 || !choose_layout(&dx, axes, keeps_dims)) {
        return false;
    }
    out_needs->input_layouts[0] = result_layout(&dx, axes, keeps_dims);
    out_needs->input_layouts[1] = node->inputs[1]->layout;
    out_needs->output_layouts[0] = dx.layout;
    return true;
}

const oprun_kernel KIT_NAME(reduce_sum_fast) = {KIT_FAST_KERNEL("reduce_sum"),
                                                .query = reduce_query, .run = reduce_run};
const oprun_kernel KIT_NAME(reduce_mean_fast) = {KIT_FAST_KERNEL("reduce_mean"),
                                                 .query = reduce_query, .run = reduce_run};
const oprun_kernel KIT_NAME(reduce_sum_grad_fast) = {KIT_FAST_KERNEL("reduce_sum_grad"),
                                                     .query = spread_query, .run = spread_run};
const oprun_kernel KIT_NAME(reduce_mean_grad_fast) = {KIT_FAST_KERNEL("reduce_mean_grad"),
                                                      .query = spread_query, .run = spread_run};
const oprun_kernel KIT_NAME(reduce_dot_fast) = {KIT_FAST_KERNEL("reduce_dot"),
                                                .query = reduce_query, .run = reduce_run};
const oprun_kernel KIT_NAME(reduce_max_fast) = {KIT_FAST_KERNEL("reduce_max"),
                                                .query = reduce_query, .run = reduce_run};
