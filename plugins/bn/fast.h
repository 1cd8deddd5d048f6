/* What the fast kernels share. They see a tensor as rows of channels, one row for each position. */
#ifndef BN_FAST_H
#define BN_FAST_H

#include "bn.h"

#include "kit/bn_vec.h"
#include "kit/layout.h"
#include "kit/split.h"
#include "kit/vec_activations.h"

/* The two things that are summed over the rows. */
typedef enum bn_terms {
    TERMS_MOMENTS,   /* d and d * d, where d is x less the first row of x */
    TERMS_DRIFT,     /* x - center, and nothing */
    TERMS_GRADIENT,  /* g and g * (x - center), where g is dy taken back through the activation */
    TERMS_GATE,      /* likewise, but g is dy, or 0 where y <= 0, and is written out */
    TERMS_GATE_MORE, /* likewise, from dy + more */
} bn_terms;

typedef struct bn_operands {
    bn_terms terms;
    bn_activation activation;
    bool by_image; /* each image has sums of its own */
    const float *dy;
    const float *table;
    const float *y;
    const float *more;
    float *written; /* output 0. With TERMS_GRADIENT it may be NULL, or takes activation(bn(x)) */
} bn_operands;

typedef struct bn_sums {
    const double *first;
    const double *second;
    int64_t image_step;
} bn_sums;

uint64_t KIT_NAME(bn_sums_bytes)(const oprun_tensor *x, bool by_image);

/* One pass over `x` and the operands. The sums, one a channel, are left in the workspace. */
bn_sums KIT_NAME(bn_sum_rows)(const oprun_call *call, const oprun_tensor *x, bn_operands operands);

/* Calls function(activation, ...) with the activation as a constant. */
#define BN_DISPATCH(activation, function, ...)                                                     \
    ((activation) == ACTIVATION_NONE         ? function(ACTIVATION_NONE, __VA_ARGS__)              \
     : (activation) == ACTIVATION_RELU       ? function(ACTIVATION_RELU, __VA_ARGS__)              \
     : (activation) == ACTIVATION_HARD_SWISH ? function(ACTIVATION_HARD_SWISH, __VA_ARGS__)        \
                                             : function(ACTIVATION_SILU, __VA_ARGS__))

/* This and vec_activate() round as the ops that they stand for do. */
VEC_INLINE vec bn_pass_back(bn_activation activation, vec dy, vec z) {
    return activation == ACTIVATION_NONE         ? dy
           : activation == ACTIVATION_RELU       ? kit_bn_gate(dy, z)
           : activation == ACTIVATION_HARD_SWISH ? vec_hard_swish_grad(dy, z)
                                                 : dy * vec_silu_slope(z);
}

/* Covers the rows of `x` with tasks that each write their own part of an output. */
static inline void bn_for_rows(const oprun_call *call, const oprun_tensor *x, kit_range_task task,
                               void *context) {
    if (oprun_count(x) > 0) {
        kit_for_ranges(call, kit_bn_population(x), kit_divide_up(KIT_GRAIN, x->dims[1]), task,
                       context);
    }
}

#define BN_FAST_KERNEL(op, query_function, run_function)                                           \
    const oprun_kernel KIT_NAME(op##_fast) = {KIT_FAST_KERNEL(#op), .query = (query_function),     \
                                              .run = (run_function)}

/* NULL for an absent tensor. */
static inline const float *bn_floats(const oprun_tensor *tensor) {
    return tensor ? tensor->data : NULL;
}

#endif
