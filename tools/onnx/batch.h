/* Freeing a batch size that an exporter has baked into a model.
 *
 * The batch is followed through the graph as one factor of one axis of each tensor. If no node
 * mixes its rows, then each row gets what it got before, however many there are. */
#ifndef TOOLS_ONNX_BATCH_H
#define TOOLS_ONNX_BATCH_H

#include "core/graph/graph.h"
#include "core/store/model.h"

/* The size of `axis` is outer * batch * something. */
typedef struct batch_place {
    int32_t axis; /* OPRUN_NO_AXIS if the tensor does not depend on the batch */
    int64_t outer;
} batch_place;

/* What must change in a node that reads the batch. */
typedef enum batch_edit {
    EDIT_NOTHING,
    EDIT_OPERANDS, /* those that only match the batch's size are cut to one row, and broadcast */
    EDIT_PARTS,    /* likewise, but expanded */
    EDIT_RESHAPE,
    EDIT_EXPAND,
    EDIT_SLICE,
    EDIT_SHAPE, /* it goes on giving the baked sizes, on which the arithmetic after it relies */
} batch_edit;

typedef struct batch_step {
    const graph_node *node;
    batch_place place; /* in its outputs */
    batch_edit edit;
    int32_t choice; /* among the places that a reshape allows */
} batch_step;

typedef struct batch_trace {
    const model *source;
    int64_t size;
    batch_step *steps; /* by each node's mark. Inputs that hold the batch have a note */
} batch_trace;

batch_place batch_place_of(const batch_trace *trace, const oprun_tensor *tensor);

/* The axis of `operand` that broadcasts to `axis` of `result`; negative if it has none. */
static inline int32_t aligned_axis(const oprun_tensor *operand, const oprun_tensor *result,
                                   int32_t axis) {
    return axis - result->rank + operand->rank;
}

/* Sets the step's place and edit. Gives NULL, or why its choice does not work. */
const char *batch_follow(const batch_trace *trace, batch_step *step);

/* Makes axis 0 of the inputs the symbol `batch`, unless it is a symbol already. */
oprun_status batch_free(model *target, const registry *plugins, oprun_error *error);

#endif
