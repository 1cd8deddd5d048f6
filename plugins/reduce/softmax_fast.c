/* Fast softmax, log_softmax and their gradients, along any axis and in either layout. An element is
 * written only after its last read, so the output may lie over an input. */
#include "kit/vec_math.h"
#include "reduce.h"

/* Each pass over a line waits for the one before. Short lines, such as attention's, therefore go
 * through each pass in groups, so that the CPU has other work meanwhile. */
enum {
    GROUP_SIZE = 8,
    SHORT_LINE = 512,
};

/* Vectors at first, first + step, ... before `end`. If the axis is contiguous they hold one line
 * between them; otherwise each of their lanes follows a line of its own. */
typedef struct lines {
    int64_t first;
    int64_t end;
    int64_t step;
    int64_t lanes; /* 0 if the axis is contiguous */
} lines;

VEC_INLINE int lanes_at(lines at, int64_t index) {
    return (int)kit_min(at.lanes ? at.lanes : at.end - index, VEC_WIDTH);
}

/* Kahan's compensated sum: the error does not grow with the number of terms. */
typedef struct careful_sum {
    vec total;
    vec excess;
} careful_sum;

VEC_INLINE void add_term(careful_sum *sum, vec term) {
    vec corrected = term - sum->excess;
    vec total = sum->total + corrected;
    vec excess = (total - sum->total) - corrected;
    sum->excess = vec_select(vec_abs(total) < INFINITY, excess, vec_splat(0));
    sum->total = total;
}

VEC_INLINE vec line_totals(lines at, careful_sum sum) {
    return at.lanes ? sum.total : vec_splat(vec_sum(sum.total));
}

/* Lanes beyond the data are -inf, which masks them. */
VEC_INLINE vec load_logits(const float *x, lines at, int64_t index) {
    int lanes = lanes_at(at, index);
    return vec_select(vec_lane_numbers() < lanes, vec_load_upto(x + index, lanes),
                      vec_splat(-INFINITY));
}

/* Of lanes that hold no NaN. */
VEC_INLINE float largest_lane(vec value) {
#if VEC_WIDTH == 16
    return _mm512_reduce_max_ps(value);
#else
    float largest = value[0];
#pragma GCC unroll 8
    for (int lane = 1; lane < VEC_WIDTH; lane++) {
        largest = value[lane] > largest ? value[lane] : largest;
    }
    return largest;
#endif
}

/* This passes over a NaN, which spoils the total instead. */
VEC_INLINE vec line_maxima(const float *x, lines at) {
    vec largest = vec_splat(-INFINITY);
    for (int64_t index = at.first; index < at.end; index += at.step) {
        largest = vec_at_least(largest, load_logits(x, at, index));
    }
    return at.lanes ? largest : vec_splat(largest_lane(largest));
}

static void forward_group(const oprun_call *call, const lines *group, int count, bool is_log) {
    const float *x = call->inputs[0]->data;
    float *y = call->outputs[0]->data;
    vec largest[GROUP_SIZE];
    vec totals[GROUP_SIZE];
    for (int strip = 0; strip < count; strip++) {
        largest[strip] = line_maxima(x, group[strip]);
    }
    for (int strip = 0; strip < count; strip++) {
        lines at = group[strip];
        careful_sum sum = {{0}, {0}};
        careful_sum ones = sum;
        for (int64_t index = at.first; index < at.end; index += at.step) {
            vec power = vec_exp(load_logits(x, at, index) - largest[strip]);
            if (is_log) {
                /* The maxima are counted apart, or a confident line's loss would round to 0. */
                ones.total += vec_select(power == 1, power, vec_splat(0));
                add_term(&sum, vec_select(power == 1, vec_splat(0), power));
            } else {
                add_term(&sum, power);
                vec_store_upto(y + index, power, lanes_at(at, index));
            }
        }
        vec total = line_totals(at, sum);
        totals[strip] = is_log ? vec_log1p(total + (line_totals(at, ones) - 1)) : total;
    }
    for (int strip = 0; strip < count; strip++) {
        lines at = group[strip];
        vec total = totals[strip];
        for (int64_t index = at.first; index < at.end; index += at.step) {
            int lanes = lanes_at(at, index);
            vec result = is_log ? vec_load_upto(x + index, lanes) - largest[strip] - total
                                : vec_load_upto(y + index, lanes) / total;
            vec_store_upto(y + index, result, lanes);
        }
    }
}

static void backward_group(const oprun_call *call, const lines *group, int count, bool is_log) {
    const float *dy = call->inputs[0]->data;
    const float *y = call->inputs[1]->data;
    float *dx = call->outputs[0]->data;
    vec totals[GROUP_SIZE];
    for (int strip = 0; strip < count; strip++) {
        lines at = group[strip];
        careful_sum sum = {{0}, {0}};
        for (int64_t index = at.first; index < at.end; index += at.step) {
            int lanes = lanes_at(at, index);
            vec upstream = vec_load_upto(dy + index, lanes);
            add_term(&sum, is_log ? upstream : upstream * vec_load_upto(y + index, lanes));
        }
        totals[strip] = line_totals(at, sum);
    }
    for (int strip = 0; strip < count; strip++) {
        lines at = group[strip];
        for (int64_t index = at.first; index < at.end; index += at.step) {
            int lanes = lanes_at(at, index);
            vec upstream = vec_load_upto(dy + index, lanes);
            vec result = vec_load_upto(y + index, lanes);
            vec slope = is_log ? upstream - vec_exp(result) * totals[strip]
                               : result * (upstream - totals[strip]);
            vec_store_upto(dx + index, slope, lanes);
        }
    }
}

/* A strip is one contiguous line, or a vector's width of strided ones. */
static lines strip_at(const fold *parts, int64_t strip) {
    int64_t span = parts->length * parts->inner;
    if (parts->inner == 1) {
        return (lines){strip * span, (strip + 1) * span, VEC_WIDTH, 0};
    }
    int64_t across = kit_divide_up(parts->inner, VEC_WIDTH);
    int64_t start = strip / across * span;
    int64_t column = strip % across * VEC_WIDTH;
    return (lines){start + column, start + span, parts->inner,
                   kit_min(parts->inner - column, VEC_WIDTH)};
}

static void handle_strips(const oprun_call *call, int64_t first, int64_t end, void *context) {
    const fold *parts = context;
    bool is_log = is_logarithmic(call->node);
    int64_t group_size = parts->length <= SHORT_LINE ? GROUP_SIZE : 1;
    for (int64_t next = first; next < end; next += group_size) {
        lines group[GROUP_SIZE];
        int count = (int)kit_min(group_size, end - next);
        for (int strip = 0; strip < count; strip++) {
            group[strip] = strip_at(parts, next + strip);
        }
        (call->node->input_count == 2 ? backward_group : forward_group)(call, group, count, is_log);
        for (int strip = 0; parts->inner > 1 && strip < count; strip++) {
            lines at = group[strip];
            oprun_wrote_rows(call, 0, at.first, at.lanes, parts->length, at.step);
        }
    }
    if (parts->inner == 1) {
        oprun_wrote(call, 0, first * parts->length, (end - first) * parts->length);
    }
}

static bool query(const oprun_node *node, oprun_needs *out_needs) {
    kit_ask_layout(node, kit_arriving_layout(node), out_needs);
    out_needs->may_overwrite = (1u << node->input_count) - 1;
    return oprun_count(node->outputs[0]) > 0;
}

static oprun_status run(const oprun_call *call, oprun_error *error) {
    (void)error;
    fold parts = softmax_fold(call);
    int64_t strip_size = parts.length * kit_min(parts.inner, VEC_WIDTH);
    kit_for_ranges(call, parts.outer * kit_divide_up(parts.inner, VEC_WIDTH),
                   kit_divide_up(KIT_GRAIN, strip_size), handle_strips, &parts);
    return OPRUN_OK;
}

const oprun_kernel KIT_NAME(softmax_fast) = {KIT_FAST_KERNEL("softmax"), .query = query,
                                             .run = run};
const oprun_kernel KIT_NAME(softmax_grad_fast) = {KIT_FAST_KERNEL("softmax_grad"), .query = query,
                                                  .run = run};
const oprun_kernel KIT_NAME(log_softmax_fast) = {KIT_FAST_KERNEL("log_softmax"), .query = query,
                                                 .run = run};
const oprun_kernel KIT_NAME(log_softmax_grad_fast) = {KIT_FAST_KERNEL("log_softmax_grad"),
                                                      .query = query, .run = run};
