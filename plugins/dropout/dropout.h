/* In training, dropout multiplies each element by 0 or by 1 / (1 - rate). Elements are numbered in
 * row-major order with the batch axis first, counting on from the rows of earlier batches, and
 * element i takes word i % 4 of block i / 4 of the node's stream. So the mask does not depend on
 * the layout or on how a batch is cut up, and dropout_grad makes it again instead of keeping it. */
#ifndef DROPOUT_H
#define DROPOUT_H

#include "kit/isa.h"
#include "kit/random.h"

typedef struct dropout_mask {
    kit_stream stream;
    uint64_t first;    /* the number of the tensor's first element */
    int32_t threshold; /* an element is kept if its word's top 24 bits reach this */
    double scale;
} dropout_mask;

static inline bool dropout_is_active(const oprun_node *node) {
    return node->mode == OPRUN_MODE_TRAIN && node->attrs[0].real > 0;
}

/* For a tensor that is not empty. One without a batch axis counts as a single row. */
static inline dropout_mask dropout_mask_of(const oprun_call *call) {
    const oprun_tensor *y = call->outputs[0];
    int64_t rows = y->batch_axis == OPRUN_NO_AXIS ? 1 : y->dims[y->batch_axis];
    double rate = dropout_is_active(call->node) ? call->attrs[0].real : 0;
    return (dropout_mask){
        .stream = kit_stream_for(call->clock->seed, call->node->key, call->clock->step),
        .first = (uint64_t)call->clock->first_row * (uint64_t)(oprun_count(y) / rows),
        .threshold = (int32_t)ceil(rate * 0x1p24),
        .scale = rate < 1 ? 1 / (1 - rate) : 0,
    };
}

extern const oprun_kernel dropout_reference, gradient_reference;
KIT_DECLARE_KERNELS(dropout_fast);
KIT_DECLARE_KERNELS(gradient_fast);

#endif
