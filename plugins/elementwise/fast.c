/* Vector kernels of the arithmetic ops. One driver cuts the output into blocks in which each
 * operand is either contiguous or constant along a row; each op adds only its formula. */
#include "elementwise.h"
#include "kit/split.h"
#include "kit/vec_activations.h"
#include "vec_operators.h"

typedef struct operand {
    const float *data;
    bool is_constant; /* along a row */
    int64_t row_step;
} operand;

typedef struct float_parameters {
    float first;
    float second;
} float_parameters;

typedef struct block {
    float *y;
    operand a;
    operand b;
    int64_t rows;
    int64_t columns;
    float_parameters with;
} block;

typedef vec (*vec_formula)(vec a, vec b, float_parameters with);

VEC_INLINE void fill_rows(block at, vec_formula formula, bool constant_a, bool constant_b) {
    for (int64_t row = 0; row < at.rows; row++) {
        const float *a = at.a.data + row * at.a.row_step;
        const float *b = at.b.data + row * at.b.row_step;
        float *y = at.y + row * at.columns;
        vec first_a = vec_splat(*a);
        vec first_b = vec_splat(*b);
        int64_t column = 0;
        for (; column + VEC_WIDTH <= at.columns; column += VEC_WIDTH) {
            vec_store(y + column, formula(constant_a ? first_a : vec_load(a + column),
                                          constant_b ? first_b : vec_load(b + column), at.with));
        }
        int left = (int)(at.columns - column);
        if (left > 0) {
            vec last = formula(constant_a ? first_a : vec_load_part(a + column, left),
                               constant_b ? first_b : vec_load_part(b + column, left), at.with);
            vec_store_part(y + column, last, left);
        }
    }
}

/* Both operands are constant only if the row has one element, which any of the loops handles. */
VEC_INLINE void fill_block(block at, vec_formula formula, bool broadcasts) {
    if (broadcasts && at.a.is_constant) {
        fill_rows(at, formula, true, false);
    } else if (broadcasts && at.b.is_constant) {
        fill_rows(at, formula, false, true);
    } else {
        fill_rows(at, formula, false, false);
    }
}

typedef struct job {
    kit_walk walk;
    float_parameters with;
    void (*fill)(const block *at);
} job;

static operand operand_at(const kit_walk *walk, int32_t which, const oprun_tensor *tensor,
                          int64_t index) {
    return (operand){(const float *)tensor->data + kit_walk_offset(walk, which, index),
                     walk->steps[which][0] == 0, walk->steps[which][1]};
}

static void apply_range(const oprun_call *call, int64_t first, int64_t end, void *context) {
    const job *work = context;
    const kit_walk *walk = &work->walk;
    int64_t width = walk->counts[0];
    for (int64_t index = first; index < end;) {
        block at = {
            .y = (float *)call->outputs[0]->data + index,
            .a = operand_at(walk, 0, call->inputs[0], index),
            .b = operand_at(walk, 1, call->inputs[call->node->input_count - 1], index),
            .rows = 1,
            .with = work->with,
            .columns = kit_min(width - index % width, end - index),
        };
        if (at.columns == width) {
            int64_t height = walk->counts[1];
            at.rows = kit_min(height - index / width % height, (end - index) / width);
        }
        work->fill(&at);
        index += at.rows * at.columns;
    }
    oprun_wrote(call, 0, first, end - first);
}

static oprun_status apply(const oprun_call *call, void (*fill)(const block *at)) {
    const oprun_tensor *y = call->outputs[0];
    const oprun_tensor *last = call->inputs[call->node->input_count - 1];
    parameters with = parameters_of(call->node);
    job work = {
        broadcast_walk(y, call->inputs[0], last), {(float)with.first, (float)with.second}, fill};
    kit_for_ranges(call, oprun_count(y), KIT_GRAIN, apply_range, &work);
    return OPRUN_OK;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): `left` and `right` name parameters. */
#define DEFINE_KERNEL(id, left, right, formula, broadcasts)                                        \
    VEC_INLINE vec id##_formula(vec left, vec right, float_parameters with) {                      \
        (void)right;                                                                               \
        (void)with;                                                                                \
        return formula;                                                                            \
    }                                                                                              \
    static void id##_fill(const block *at) {                                                       \
        fill_block(*at, id##_formula, broadcasts);                                                 \
    }                                                                                              \
    static oprun_status id##_run(const oprun_call *call, oprun_error *error) {                     \
        (void)error;                                                                               \
        return apply(call, id##_fill);                                                             \
    }                                                                                              \
    const oprun_kernel KIT_NAME(id##_fast) = {KIT_FAST_KERNEL(#id), .query = broadcast_query,      \
                                              .run = id##_run};
/* NOLINTEND(bugprone-macro-parentheses) */

#define DEFINE_FUNCTION(id, saved, casting, takes, attributes, help, forward, fast_forward,        \
                        backward, fast_backward)                                                   \
    DEFINE_KERNEL(id, x, unused, fast_forward, false)                                              \
    DEFINE_KERNEL(id##_grad, dy, saved, fast_backward, false)
#define DEFINE_OPERATOR(id, role, attributes, help, on_reals, on_vectors, on_integers)             \
    DEFINE_KERNEL(id, a, b, on_vectors, true)
#define DEFINE_SLOPE(id, on_reals, on_vectors) DEFINE_KERNEL(id, a, b, on_vectors, true)

ELEMENTWISE_FUNCTIONS(DEFINE_FUNCTION)
ELEMENTWISE_OPERATORS(DEFINE_OPERATOR)
ELEMENTWISE_SLOPES(DEFINE_SLOPE)
DEFINE_KERNEL(neg, x, unused, -x, false)
DEFINE_KERNEL(pow, a, b, vec_pow(a, b), true)
DEFINE_KERNEL(clamp, x, unused,
              vec_at_most(vec_at_least(x, vec_splat(with.first)), vec_splat(with.second)), false)
DEFINE_KERNEL(clamp_grad, dy, x, vec_select((x < with.first) | (x > with.second), vec_splat(0), dy),
              false)

/* Reads every term of a vector before it writes, so y may lie over any of them. */
static void sum_range(const oprun_call *call, int64_t first, int64_t end, void *context) {
    (void)context;
    const oprun_tensor *const *terms = call->inputs;
    int32_t term_count = call->node->input_count;
    float *y = call->outputs[0]->data;
    for (int64_t index = first; index < end; index += VEC_WIDTH) {
        vec total = vec_load_upto((const float *)terms[0]->data + index, end - index);
        for (int32_t term = 1; term < term_count; term++) {
            total += vec_load_upto((const float *)terms[term]->data + index, end - index);
        }
        vec_store_upto(y + index, total, end - index);
    }
    oprun_wrote(call, 0, first, end - first);
}

static oprun_status sum_run(const oprun_call *call, oprun_error *error) {
    if (call->node->input_count == 2) {
        return add_run(call, error);
    }
    kit_for_ranges(call, oprun_count(call->outputs[0]), KIT_GRAIN, sum_range, NULL);
    return OPRUN_OK;
}

const oprun_kernel KIT_NAME(sum_fast) = {KIT_FAST_KERNEL("sum"), .query = broadcast_query,
                                         .run = sum_run};
