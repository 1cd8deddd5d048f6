/* Reference kernels of the arithmetic ops: one element at a time, in double. */
#include "elementwise.h"

typedef double (*real_formula)(double a, double b);
typedef uint64_t (*integer_formula)(uint64_t a, uint64_t b);

static oprun_status apply(const oprun_call *call, real_formula on_reals,
                          integer_formula on_integers) {
    const oprun_tensor *a = call->inputs[0];
    const oprun_tensor *b = call->inputs[call->node->input_count - 1];
    const oprun_tensor *y = call->outputs[0];
    kit_walk walk = broadcast_walk(y, a, b);
    for (int64_t index = 0, count = oprun_count(y); index < count; index++) {
        int64_t in_a = kit_walk_offset(&walk, 0, index);
        int64_t in_b = kit_walk_offset(&walk, 1, index);
        if (on_integers && !oprun_is_float(y->type)) {
            uint64_t value = on_integers((uint64_t)oprun_load_integer(a, in_a),
                                         (uint64_t)oprun_load_integer(b, in_b));
            store_integer(y, index, (int64_t)value);
        } else {
            oprun_store(y, index, on_reals(oprun_load(a, in_a), oprun_load(b, in_b)));
        }
    }
    return OPRUN_OK;
}

/* Signed division, where INT64_MIN / -1 wraps as the other operators do. */
static uint64_t quotient(uint64_t a, uint64_t b) {
    /* NOLINTNEXTLINE(clang-analyzer-core.DivideZero): check_divisor() has run. */
    return (int64_t)b == -1 ? 0 - a : (uint64_t)((int64_t)a / (int64_t)b);
}

/* Integers have no inf to answer a division by zero with. */
static oprun_status check_divisor(const oprun_call *call, oprun_error *error) {
    const oprun_tensor *b = call->inputs[1];
    if (!oprun_is_op(call->node, "div") || oprun_is_float(b->type) ||
        oprun_count(call->outputs[0]) == 0) {
        return OPRUN_OK;
    }
    for (int64_t index = 0, count = oprun_count(b); index < count; index++) {
        if (oprun_load_integer(b, index) == 0) {
            return oprun_fail(error, OPRUN_INVALID,
                              "integer division by zero: element %lld of b, %s, is 0",
                              (long long)index, oprun_shape(b).text);
        }
    }
    return OPRUN_OK;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): `first` and `second` name parameters. */
#define DEFINE_KERNEL(id, first, second, formula)                                                  \
    static double id##_real(double first, double second) {                                         \
        (void)second;                                                                              \
        return formula;                                                                            \
    }                                                                                              \
    static oprun_status id##_run(const oprun_call *call, oprun_error *error) {                     \
        (void)error;                                                                               \
        return apply(call, id##_real, NULL);                                                       \
    }                                                                                              \
    const oprun_kernel id##_reference = {KIT_REFERENCE_KERNEL(#id), .run = id##_run};
/* NOLINTEND(bugprone-macro-parentheses) */

#define DEFINE_FUNCTION(id, saved, casting, help, forward, fast_forward, backward, fast_backward)  \
    DEFINE_KERNEL(id, x, unused, forward)                                                          \
    DEFINE_KERNEL(id##_grad, dy, saved, backward)

#define DEFINE_OPERATOR(id, help, on_reals, on_integers)                                           \
    static double id##_real(double a, double b) {                                                  \
        return on_reals;                                                                           \
    }                                                                                              \
    static uint64_t id##_integer(uint64_t a, uint64_t b) {                                         \
        return on_integers;                                                                        \
    }                                                                                              \
    static oprun_status id##_run(const oprun_call *call, oprun_error *error) {                     \
        OPRUN_TRY(check_divisor(call, error));                                                     \
        return apply(call, id##_real, id##_integer);                                               \
    }                                                                                              \
    const oprun_kernel id##_reference = {KIT_REFERENCE_KERNEL(#id), .run = id##_run};

ELEMENTWISE_FUNCTIONS(DEFINE_FUNCTION)
ELEMENTWISE_OPERATORS(DEFINE_OPERATOR)
DEFINE_KERNEL(neg, x, unused, -x)

static oprun_status sum_run(const oprun_call *call, oprun_error *error) {
    (void)error;
    const oprun_tensor *y = call->outputs[0];
    for (int64_t index = 0, count = oprun_count(y); index < count; index++) {
        if (oprun_is_float(y->type)) {
            double total = oprun_load(call->inputs[0], index);
            for (int32_t term = 1; term < call->node->input_count; term++) {
                total += oprun_load(call->inputs[term], index);
            }
            oprun_store(y, index, total);
        } else {
            uint64_t total = 0;
            for (int32_t term = 0; term < call->node->input_count; term++) {
                total += (uint64_t)oprun_load_integer(call->inputs[term], index);
            }
            store_integer(y, index, (int64_t)total);
        }
    }
    return OPRUN_OK;
}

const oprun_kernel sum_reference = {KIT_REFERENCE_KERNEL("sum"), .run = sum_run};
