/* transpose, copy, expand and the slices all read x from some start with a stride for each axis of
 * y, in whatever layout it has. They differ only in those numbers, and share their kernels. */
#ifndef SHAPE_STRIDED_H
#define SHAPE_STRIDED_H

#include "shape.h"

/* The indices that a slice keeps along one axis. The step is 1 unless there are several. */
typedef struct cut_axis {
    int64_t start;
    int64_t step;
    int64_t count;
} cut_axis;

typedef struct cut {
    cut_axis along[OPRUN_MAX_RANK];
} cut;

/* For a node of slice, strided_slice, split or slice_grad that passed its shape rule. */
cut cut_of(const oprun_node *node);

typedef struct strided {
    int64_t start;
    kit_walk walk; /* visits y while following x (0) and y itself (1) */
} strided;

strided strided_of(const oprun_node *node);
bool strided_query(const oprun_node *node, oprun_needs *out_needs);

#endif
