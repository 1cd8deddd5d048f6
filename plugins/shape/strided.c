/* Where each strided op reads, and the reference kernel of them all. */
#include "strided.h"

static strided strided_into(const oprun_node *node, const oprun_tensor *y) {
    const oprun_tensor *x = node->inputs[0];
    const kit_strides own = kit_strides_of(x, y->rank);
    kit_strides followed = own;
    int64_t start = 0;
    if (oprun_is_op(node, "transpose")) {
        for (int32_t axis = 0; axis < x->rank; axis++) {
            followed.along[axis] = own.along[kit_axis(x, node->attrs[0].integers[axis])];
        }
    } else if (!oprun_is_op(node, "copy") && !oprun_is_op(node, "expand")) {
        cut kept = cut_of(node);
        for (int32_t axis = 0; axis < x->rank; axis++) {
            start += kept.along[axis].start * own.along[axis];
            followed.along[axis] *= kept.along[axis].step;
        }
    }
    return (strided){start, kit_walk_over(y, followed, kit_strides_of(y, y->rank))};
}

strided strided_of(const oprun_node *node) {
    return strided_into(node, node->outputs[0]);
}

bool strided_query(const oprun_node *node, oprun_needs *out_needs) {
    const oprun_tensor *x = node->inputs[0];
    oprun_tensor y = *node->outputs[0];
    bool is_copy = oprun_is_op(node, "copy");
    if (!is_copy && !oprun_is_op(node, "transpose") && y.rank == x->rank) {
        y.layout = x->layout;
    }
    out_needs->input_layouts[0] = x->layout;
    out_needs->output_layouts[0] = y.layout;
    kit_walk walk = strided_into(node, &y).walk;
    bool is_in_order = walk.depth == 0 || (walk.depth == 1 && walk.steps[0][0] == 1);
    /* Whoever asks for a copy in the same layout wants the second set of bytes. */
    bool is_duplicate = is_copy && x->layout == y.layout;
    out_needs->is_view = is_in_order && oprun_count(&y) == oprun_count(x) && !is_duplicate;
    return true;
}

static oprun_status run(const oprun_call *call, oprun_error *error) {
    (void)error;
    strided source = strided_of(call->node);
    const char *x = call->inputs[0]->data;
    char *y = call->outputs[0]->data;
    int64_t bytes = (int64_t)oprun_type_bytes(call->outputs[0]->type);
    for (int64_t index = 0, count = oprun_count(call->outputs[0]); x != y && index < count;
         index++) {
        int64_t from = source.start + kit_walk_offset(&source.walk, 0, index);
        memcpy(y + index * bytes, x + from * bytes, (size_t)bytes);
    }
    return OPRUN_OK;
}

#define REFERENCE(op)                                                                              \
    const oprun_kernel op##_reference = {KIT_REFERENCE_KERNEL(#op), .query = strided_query,        \
                                         .run = run}

REFERENCE(transpose);
REFERENCE(copy);
REFERENCE(expand);
REFERENCE(slice);
REFERENCE(strided_slice);
REFERENCE(split);
