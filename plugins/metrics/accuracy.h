/* The part of the rows whose highest logit is at the target's class. Of equal logits the first
 * wins, and a row with a NaN is wrong. */
#ifndef ACCURACY_H
#define ACCURACY_H

#include "kit/classes.h"

enum {
    ATTR_IGNORE_INDEX,
};

typedef bool (*accuracy_test)(const oprun_tensor *logits, const kit_rows *rows, int64_t row,
                              int64_t label);

/* Kernels differ only in how they judge one row; this does the rest. */
oprun_status accuracy_count(const oprun_call *call, accuracy_test is_right, oprun_error *error);

extern const oprun_kernel accuracy_reference;
KIT_DECLARE_KERNELS(accuracy_fast);

#endif
