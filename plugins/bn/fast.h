/* What the fast kernels share. They see a tensor as rows of channels, one row for each position. */
#ifndef BN_FAST_H
#define BN_FAST_H

#include "bn.h"

#include "kit/bn_vec.h"
#include "kit/layout.h"
#include "kit/split.h"

/* The two things that are summed over the rows. */
typedef enum bn_terms {
    TERMS_MOMENTS,   /* d and d * d, where d is x less the first row of x */
    TERMS_GRADIENT,  /* g and g * (x - center), where g is dy */
    TERMS_RELU,      /* likewise, but g is 0 where bn(x) <= 0 */
    TERMS_GATE,      /* likewise, but g is 0 where y <= 0, and is written to `gated` */
    TERMS_GATE_MORE, /* likewise, from dy + more */
} bn_terms;

typedef struct bn_operands {
    const float *dy;
    const float *table;
    const float *y;
    const float *more;
    float *gated; /* output 0 */
} bn_operands;

typedef struct bn_sums {
    const double *first;
    const double *second;
} bn_sums;

uint64_t KIT_NAME(bn_sums_bytes)(const oprun_tensor *x);

/* One pass over `x` and the operands. The sums, one a channel, are left in the workspace. */
bn_sums KIT_NAME(bn_sum_rows)(const oprun_call *call, const oprun_tensor *x, bn_terms terms,
                              bn_operands operands);

/* Covers the rows of `x` with tasks that each write their own part of an output. */
static inline void bn_for_rows(const oprun_call *call, const oprun_tensor *x, kit_range_task task,
                               void *context) {
    if (oprun_count(x) > 0) {
        kit_for_ranges(call, kit_bn_population(x), kit_divide_up(KIT_GRAIN, x->dims[1]), task,
                       context);
    }
}

/* NULL for an absent tensor. */
static inline const float *bn_floats(const oprun_tensor *tensor) {
    return tensor ? tensor->data : NULL;
}

#endif
