/* One step of stochastic gradient descent, as in torch.optim.SGD:
 *
 *     gradient += decay * weight
 *     velocity  = momentum * velocity + gradient
 *     weight   -= rate * (nesterov ? gradient + momentum * velocity : velocity)
 *
 * With no momentum the velocity is neither used nor changed. A subnormal velocity becomes zero:
 * rounding would otherwise hold a fading one there for ever, and many CPUs are slow on those. */
#ifndef SGD_H
#define SGD_H

#include "kit/isa.h"

enum {
    WEIGHT,
    GRADIENT,
    RATE,
    VELOCITY,
};

enum {
    NEW_WEIGHT,
    NEW_VELOCITY,
};

enum {
    ATTR_MOMENTUM,
    ATTR_DECAY,
    ATTR_NESTEROV,
};

/* Refuses a rate that would ruin the weights, before any is written. */
oprun_status sgd_check_rate(const oprun_call *call, oprun_error *error);

extern const oprun_kernel sgd_reference;
KIT_DECLARE_KERNELS(sgd_fast);

#endif
