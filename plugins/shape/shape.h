/* What the files of the shape plugin share. */
#ifndef SHAPE_H
#define SHAPE_H

#include "kit/isa.h"
#include "kit/rules.h"
#include "kit/split.h"
#include "kit/walk.h"

extern const oprun_op reshape_op, reshape_grad_op, flatten_op, identity_op, detach_op;
extern const oprun_kernel reshape_reference, reshape_grad_reference, flatten_reference,
    identity_reference, detach_reference;

extern const oprun_op transpose_op, copy_op;
extern const oprun_kernel transpose_reference, copy_reference;
KIT_DECLARE_KERNELS(transpose_fast);
KIT_DECLARE_KERNELS(copy_fast);

extern const oprun_op concat_op, slice_op, slice_grad_op;
extern const oprun_kernel concat_reference, slice_reference, slice_grad_reference, concat_fast,
    slice_fast, slice_grad_fast;

/* Gives output 0 the bytes of input 0, on all threads, unless they share an address. */
oprun_status view_run(const oprun_call *call, oprun_error *error);

/* For transpose and copy: visits y while following x (0) and y itself (1). */
kit_walk permute_walk(const oprun_node *node);
bool permute_query(const oprun_node *node, oprun_needs *out_needs);

#endif
