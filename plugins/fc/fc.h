#ifndef FC_H
#define FC_H

#include "kit/isa.h"

/* fc, fc_grad_input and fc_grad_weight share their first two inputs. */
enum {
    FC_X = 0,
    FC_WEIGHT = 1,
    FC_BIAS = 2,
    FC_DY = 2,
};

extern const oprun_kernel fc_reference;
extern const oprun_kernel fc_grad_input_reference;
extern const oprun_kernel fc_grad_weight_reference;
extern const oprun_kernel fc_grad_bias_reference;

KIT_DECLARE_KERNELS(fc_fast);
KIT_DECLARE_KERNELS(fc_grad_input_fast);
KIT_DECLARE_KERNELS(fc_grad_weight_fast);
KIT_DECLARE_KERNELS(fc_grad_bias_fast);

#endif
