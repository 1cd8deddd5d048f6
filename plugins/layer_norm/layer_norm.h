/* Layer normalization. x is seen as rows that each hold its axes from `axis` on, and
 *
 *     y = (x - mean) * inv_std * weight + bias,    inv_std = 1 / sqrt(variance + eps)
 *
 * with the mean and the biased variance of the row. The gradient op measures each row again: that
 * costs little while the row is in cache, and a mean rounded to f32 would spoil rows far from 0. */
#ifndef LAYER_NORM_H
#define LAYER_NORM_H

#include "kit/isa.h"
#include "kit/rules.h"

/* Inputs. The gradient op has dy in place of the bias. */
enum {
    X,
    WEIGHT,
    BIAS,
    DY = BIAS,
};

/* Outputs of the op, and of its gradient op. */
enum {
    Y,
    MEAN,
    INV_STD,
};

enum {
    DX,
    D_WEIGHT,
    D_BIAS,
};

enum {
    ATTR_AXIS,
    ATTR_EPS,
};

typedef struct row_statistics {
    double mean;
    double inv_std;
} row_statistics;

static inline int32_t first_normalized_axis(const oprun_node *node) {
    return kit_axis(node->inputs[X], node->attrs[ATTR_AXIS].integer);
}

static inline int64_t row_count(const oprun_node *node) {
    return oprun_span(node->inputs[X], 0, first_normalized_axis(node));
}

static inline int64_t row_width(const oprun_node *node) {
    return oprun_span(node->inputs[X], first_normalized_axis(node), node->inputs[X]->rank);
}

/* Stores a number if its output is wanted. */
static inline void store_wanted(const oprun_call *call, int32_t output, int64_t index,
                                double value) {
    if (call->outputs[output]) {
        oprun_store(call->outputs[output], index, value);
    }
}

extern const oprun_kernel forward_reference, backward_reference;
KIT_DECLARE_KERNELS(forward_fast);
KIT_DECLARE_KERNELS(backward_fast);

#endif
