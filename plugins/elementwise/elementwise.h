/* What the files of the elementwise plugin share. */
#ifndef ELEMENTWISE_H
#define ELEMENTWISE_H

#include "formulas.h"
#include "kit/isa.h"
#include "kit/walk.h"

#define DECLARE_OP(id, ...)                                                                        \
    extern const oprun_op id##_op;                                                                 \
    extern const oprun_kernel id##_reference;                                                      \
    KIT_DECLARE_KERNELS(id##_fast);
#define DECLARE_FUNCTION(id, ...) DECLARE_OP(id, ) DECLARE_OP(id##_grad, )

ELEMENTWISE_FUNCTIONS(DECLARE_FUNCTION)
ELEMENTWISE_OPERATORS(DECLARE_OP)
DECLARE_OP(neg, )
DECLARE_OP(sum, )
DECLARE_OP(cast, )

extern const oprun_op clamp_op, clamp_grad_op;
extern const oprun_kernel clamp_reference, clamp_grad_reference;
extern const oprun_op lookup_op;
extern const oprun_kernel lookup_reference;

/* Visits y while following both operands. A unary op passes its input twice. */
static inline kit_walk broadcast_walk(const oprun_tensor *y, const oprun_tensor *a,
                                      const oprun_tensor *b) {
    return kit_walk_over(y, kit_strides_of(a, y->rank), kit_strides_of(b, y->rank));
}

/* Unlike oprun_store(), exact beyond 2^53. A narrower integer type keeps the low bits. */
static inline void store_integer(const oprun_tensor *tensor, int64_t index, int64_t value) {
    if (tensor->type == OPRUN_I64) {
        ((int64_t *)tensor->data)[index] = value;
    } else {
        oprun_store(tensor, index, tensor->type == OPRUN_BOOL ? value != 0 : (int32_t)value);
    }
}

#endif
