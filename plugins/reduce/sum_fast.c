/* Fast reduce_sum, reduce_mean and their gradients, where the summed axes are neighbours in memory.
 * Only a few terms at a time are added in f32; those sums go on in f64, so the error does not grow
 * with the length. */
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

static double sum_contiguous(const float *x, int64_t count) {
    double totals[VEC_WIDTH] = {0};
    for (int64_t first = 0; first < count; first += RUN_LENGTH * VEC_WIDTH) {
        int64_t end = kit_min(first + RUN_LENGTH * VEC_WIDTH, count);
        vec run = {0};
        for (int64_t index = first; index < end; index += VEC_WIDTH) {
            run += vec_load_upto(x + index, end - index);
        }
        add_widened(totals, run);
    }
    double total = 0;
    for (int lane = 0; lane < kit_min(count, VEC_WIDTH); lane++) {
        total += totals[lane];
    }
    return total;
}

static void sum_columns(const float *x, int64_t step, int64_t rows, int64_t columns,
                        double *out_totals) {
    memset(out_totals, 0, (size_t)kit_round_up(columns, VEC_WIDTH) * sizeof *out_totals);
    for (int64_t first = 0; first < rows; first += RUN_LENGTH) {
        int64_t end = kit_min(first + RUN_LENGTH, rows);
        /* The CPU does not foresee this order of reads, so ask for the next rows early. */
        int64_t ahead = kit_min(RUN_LENGTH, rows - end) * step;
        for (int64_t column = 0; column < columns; column += VEC_WIDTH) {
            vec run = {0};
            for (int64_t row = first; row < end; row++) {
                __builtin_prefetch(x + ahead + row * step + column);
                run += vec_load_upto(x + row * step + column, columns - column);
            }
            add_widened(out_totals + column, run);
        }
    }
}

/* Writes y, or if there are several chunks their sums, as [outer, chunks, inner]. */
static void sum_pieces(const oprun_call *call, int64_t first, int64_t end, void *context) {
    const reduction *job = context;
    fold parts = job->parts;
    _Alignas(64) double totals[STRIP_WIDTH] = {0};
    for (int64_t piece = first; piece < end; piece++) {
        int64_t chunk = piece / job->strips;
        int64_t row = chunk % job->chunks * job->chunk_rows;
        int64_t column = piece % job->strips * STRIP_WIDTH;
        int64_t rows = kit_min(job->chunk_rows, parts.length - row);
        int64_t columns = kit_min(STRIP_WIDTH, parts.inner - column);
        const float *x = (const float *)call->inputs[0]->data +
                         (chunk / job->chunks * parts.length + row) * parts.inner + column;
        if (parts.inner == 1) {
            totals[0] = sum_contiguous(x, rows);
        } else {
            sum_columns(x, parts.inner, rows, columns, totals);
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
        double total = 0;
        for (int64_t chunk = 0; chunk < job->chunks; chunk++) {
            total += sums[chunk * inner];
        }
        ((float *)call->outputs[0]->data)[index] = (float)(total / job->divisor);
    }
}

static oprun_status reduce_run(const oprun_call *call, oprun_error *error) {
    (void)error;
    bool is_mean = oprun_is_op(call->node, "reduce_mean");
    reduction job = reduction_of(call->inputs[0], call->attrs, is_mean);
    int64_t piece_size =
        kit_min(job.chunk_rows, job.parts.length) * kit_min(STRIP_WIDTH, job.parts.inner);
    kit_for_ranges(call, job.parts.outer * job.chunks * job.strips,
                   kit_divide_up(KIT_GRAIN, piece_size), sum_pieces, &job);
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

/* The layout in which y's elements follow the order that the kept axes have in x; -1 if none. */
static int32_t result_layout(const oprun_tensor *x, const oprun_value *attrs) {
    uint32_t axes = reduced_axes(x, attrs);
    int32_t previous = -1;
    for (int32_t position = 0; position < x->rank; position++) {
        int32_t axis = kit_axis_at(x, position);
        if (axes >> axis & 1 || x->dims[axis] == 1) {
            continue;
        }
        if (axis < previous) {
            return attrs[ATTR_KEEP_DIMS].integer ? OPRUN_CHANNELS_LAST : -1;
        }
        previous = axis;
    }
    return OPRUN_PLAIN;
}

/* Keeps x's layout if the kernels can work in it, else tries the other. False if neither will do.
 */
static bool choose_layout(oprun_tensor *x, const oprun_value *attrs) {
    for (int attempt = 0; attempt < (x->rank >= 3 ? 2 : 1) && oprun_count(x) > 0; attempt++) {
        if (fold_around(x, reduced_axes(x, attrs)).is_valid && result_layout(x, attrs) >= 0) {
            return true;
        }
        x->layout = x->layout == OPRUN_PLAIN ? OPRUN_CHANNELS_LAST : OPRUN_PLAIN;
    }
    return false;
}

static bool reduce_query(const oprun_node *node, oprun_needs *out_needs) {
    oprun_tensor x = *node->inputs[0];
    if (!choose_layout(&x, node->attrs)) {
        return false;
    }
    out_needs->input_layouts[0] = x.layout;
    out_needs->output_layouts[0] = result_layout(&x, node->attrs);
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
    if (!choose_layout(&dx, node->attrs)) {
        return false;
    }
    out_needs->input_layouts[0] = result_layout(&dx, node->attrs);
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
