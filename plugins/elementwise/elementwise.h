/* What the files of the elementwise plugin share. */
#ifndef ELEMENTWISE_H
#define ELEMENTWISE_H

#include "formulas.h"
#include "kit/broadcast.h"
#include "kit/integers.h"
#include "kit/isa.h"
#include "kit/walk.h"

#define DECLARE_OP(id, ...)                                                                        \
    extern const oprun_op id##_op;                                                                 \
    extern const oprun_kernel id##_reference;                                                      \
    KIT_DECLARE_KERNELS(id##_fast);
#define DECLARE_FUNCTION(id, ...) DECLARE_OP(id, ) DECLARE_OP(id##_grad, )

ELEMENTWISE_FUNCTIONS(DECLARE_FUNCTION)
ELEMENTWISE_OPERATORS(DECLARE_OP)
ELEMENTWISE_SLOPES(DECLARE_OP)
DECLARE_FUNCTION(clamp, )
DECLARE_OP(pow, )
DECLARE_OP(equal, )
DECLARE_OP(where, )
DECLARE_OP(neg, )
DECLARE_OP(sum, )
DECLARE_OP(cast, )

extern const oprun_op lookup_op;
extern const oprun_kernel lookup_reference;
extern const oprun_fusion gated_forward_fusion, gated_backward_fusion;

#define TYPES_FLOATS OPRUN_FLOATS
#define TYPES_NUMBERS (OPRUN_FLOATS | OPRUN_INTEGERS)

/* Gives y the shape and batch axis to which all the inputs broadcast. */
oprun_status broadcast_inputs(const oprun_node *node, oprun_tensor *y, oprun_error *error);
/* The last two inputs, a and b, must have one type. */
oprun_status
check_operand_types(const oprun_node *node,
                    oprun_error *error); /* The query of the fast kernels that broadcast; it takes
                                            nodes whose last two inputs are f32. */
bool broadcast_query(const oprun_node *node, oprun_needs *out_needs);

/* The attributes of an op, as its formulas see them. */
typedef struct parameters {
    double first;
    double second;
} parameters;

static inline parameters parameters_of(const oprun_node *node) {
    const oprun_attr *attrs = node->op->attrs;
    double values[2] = {0};
    for (int32_t index = 0; attrs && index < 2 && attrs[index].name; index++) {
        const oprun_value *value = &node->attrs[index];
        values[index] = attrs[index].type == OPRUN_ATTR_REAL ? value->real : (double)value->integer;
    }
    return (parameters){values[0], values[1]};
}

/* With the sign of b, or of a if `is_fmod`. */
static inline double real_remainder(double a, double b, bool is_fmod) {
    double rest = fmod(a, b);
    return !is_fmod && rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

/* Visits y while following both operands. A unary op passes its input twice. */
static inline kit_walk broadcast_walk(const oprun_tensor *y, const oprun_tensor *a,
                                      const oprun_tensor *b) {
    return kit_walk_over(y, kit_strides_of(a, y->rank), kit_strides_of(b, y->rank));
}

#endif
