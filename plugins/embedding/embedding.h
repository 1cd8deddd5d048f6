/* What the files of the embedding plugin share. */
#ifndef EMBEDDING_H
#define EMBEDDING_H

#include "kit/isa.h"
#include "kit/rules.h"
#include "kit/split.h"

#define EMBEDDING_OPS(X)                                                                           \
    X(embedding) X(scatter_rows) X(merge_rows) X(dot) X(dot_grad_a) X(dot_grad_b)

#define DECLARE_OP(id)                                                                             \
    extern const oprun_op id##_op;                                                                 \
    extern const oprun_kernel id##_reference;                                                      \
    KIT_DECLARE_KERNELS(id##_fast);
EMBEDDING_OPS(DECLARE_OP)

extern const oprun_op drop_padding_op;
extern const oprun_kernel drop_padding_reference;

/* Inputs of embedding and scatter_rows. */
enum {
    TABLE,
    IDS,
    ROWS,
};

/* Outputs of merge_rows. */
enum {
    MERGED_ROWS,
    MERGED_IDS,
};

static inline int64_t row_width(const oprun_tensor *table) {
    return oprun_span(table, 1, table->rank);
}

/* How many rows of `width` elements make a task. */
static inline int64_t row_grain(int64_t width) {
    return kit_divide_up(KIT_GRAIN, kit_max(width, 1));
}

/* Each id must be a row of the table, or negative where that is allowed. */
oprun_status check_ids(const oprun_call *call, const oprun_tensor *table, bool may_be_negative,
                       oprun_error *error);

/* dot pairs each of the `count` vectors of a with `partners` consecutive vectors of b. */
typedef struct pairing {
    int64_t count;
    int64_t partners;
    int64_t width;
} pairing;

static inline pairing pairing_of(const oprun_tensor *a, const oprun_tensor *b) {
    int64_t count = oprun_span(a, 0, a->rank - 1);
    return (pairing){count, oprun_span(b, 0, b->rank - 1) / kit_max(count, 1),
                     a->dims[a->rank - 1]};
}

/* Inputs of dot and of both its gradient ops. */
enum {
    DOT_A,
    DOT_B,
    DOT_DY,
};

#endif
