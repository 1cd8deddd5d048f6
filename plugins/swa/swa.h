/* Stochastic weight averaging: the plain mean of the weights seen so far, as in PyTorch's
 * AveragedModel.
 *
 *     average += (weight - average) / (count + 1)
 *     count   += 1 */
#ifndef SWA_H
#define SWA_H

#include "kit/isa.h"
#include "kit/split.h"

enum {
    WEIGHT,
    AVERAGE,
    COUNT,
};

enum {
    NEW_AVERAGE,
    NEW_COUNT,
};

/* Keeps the count, and takes the first weight as it is. Later ones go to `fold`, whose context is
 * the new count as a double. */
oprun_status swa_update(const oprun_call *call, kit_range_task fold, oprun_error *error);

extern const oprun_kernel swa_reference;
KIT_DECLARE_KERNELS(swa_fast);

#endif
