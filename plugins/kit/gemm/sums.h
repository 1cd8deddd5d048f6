/* Sums down the columns of a matrix, in an order that only its shape decides. */
#ifndef KIT_GEMM_SUMS_H
#define KIT_GEMM_SUMS_H

#include "kit/isa.h"
#include "kit/split.h"

/* Ends a sum that was split among tasks: output 0 becomes the total of the `parts` tensors of its
 * size that lie at the start of the workspace. */
#define gemm_add_parts KIT_NAME(gemm_add_parts)
void gemm_add_parts(const oprun_call *call, int64_t parts);

/* The same, but `finish` gets each range of output 0 once it is summed, and must announce it. */
#define gemm_add_parts_then KIT_NAME(gemm_add_parts_then)
void gemm_add_parts_then(const oprun_call *call, int64_t parts, kit_range_task finish,
                         void *context);

/* A kernel for the gradient of a bias: input 0, taken in memory order as rows of the size of
 * output 0, is summed over those rows. It declines an empty input. */
#define gemm_column_sums_query KIT_NAME(gemm_column_sums_query)
#define gemm_column_sums_run KIT_NAME(gemm_column_sums_run)
bool gemm_column_sums_query(const oprun_node *node, oprun_needs *out_needs);
oprun_status gemm_column_sums_run(const oprun_call *call, oprun_error *error);

#endif
