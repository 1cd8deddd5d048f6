/* What the files of the reduce plugin share. */
#ifndef REDUCE_H
#define REDUCE_H

#include "kit/isa.h"
#include "kit/rules.h"
#include "kit/split.h"
#include "kit/walk.h"

#define DECLARE_OP(id)                                                                             \
    extern const oprun_op id##_op;                                                                 \
    extern const oprun_kernel id##_reference;                                                      \
    KIT_DECLARE_KERNELS(id##_fast)

DECLARE_OP(reduce_sum);
DECLARE_OP(reduce_sum_grad);
DECLARE_OP(reduce_mean);
DECLARE_OP(reduce_mean_grad);
DECLARE_OP(softmax);
DECLARE_OP(softmax_grad);
DECLARE_OP(magnitude);
DECLARE_OP(norm);

/* The shape rule of magnitude and norm. */
oprun_status f64_scalar_shape(const oprun_node *node, oprun_tensor *const *outputs,
                              oprun_error *error);

/* Of reduce_sum, reduce_mean and their gradients. */
enum {
    ATTR_AXES,
    ATTR_KEEP_DIMS,
};

/* The axes of x that are summed over, one bit each. */
uint32_t reduced_axes(const oprun_tensor *x, const oprun_value *attrs);
/* How many elements of x go into each result. */
int64_t reduced_count(const oprun_tensor *x, const oprun_value *attrs);
/* Sets reduce_mean's second output, if it is wanted. */
void store_count(const oprun_call *call);

/* What a gradient kernel divides by: the count that it is given, or 1. */
double spread_divisor(const oprun_call *call);

/* A tensor's memory seen as [outer, length, inner], with the chosen axes in the middle. */
typedef struct fold {
    int64_t outer;
    int64_t length;
    int64_t inner;
    bool is_valid; /* false if another axis lies between the chosen ones */
} fold;

fold fold_around(const oprun_tensor *x, uint32_t axes);

static inline fold softmax_fold(const oprun_call *call) {
    const oprun_tensor *y = call->outputs[0];
    return fold_around(y, 1u << kit_axis(y, call->attrs[0].integer));
}

#endif
