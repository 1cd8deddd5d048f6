/* Gradient clipping, as in torch.nn.utils:
 *
 *     clip_norm:  gradient * min(1, limit / (norm + 1e-6))
 *     clip_value: min(max(gradient, -limit), limit)
 *
 * A NaN stays in both. */
#ifndef CLIP_H
#define CLIP_H

#include "kit/isa.h"

enum {
    GRADIENT,
    NORM,
};

enum {
    ATTR_LIMIT,
};

static inline double clip_norm_factor(const oprun_call *call) {
    double factor = call->attrs[ATTR_LIMIT].real / (oprun_load(call->inputs[NORM], 0) + 1e-6);
    return factor > 1 ? 1 : factor;
}

extern const oprun_kernel clip_norm_reference, clip_value_reference;
KIT_DECLARE_KERNELS(clip_norm_fast);
KIT_DECLARE_KERNELS(clip_value_fast);

#endif
