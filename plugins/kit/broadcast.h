/* NumPy's broadcasting, for shape rules and gradient rules. */
#ifndef KIT_BROADCAST_H
#define KIT_BROADCAST_H

#include <oprun/plugin.h>

/* The size of an axis once the tensor has gained leading axes of size 1 to have `rank`. */
static inline int64_t kit_aligned_dim(const oprun_tensor *tensor, int32_t rank, int32_t axis) {
    return axis < rank - tensor->rank ? 1 : tensor->dims[axis - (rank - tensor->rank)];
}

/* Gives `output` the rank, dims and batch axis to which both broadcast; false if there are none.
 * The dims may multiply to more than a tensor can hold. */
static inline bool kit_broadcast(const oprun_tensor *a, const oprun_tensor *b,
                                 oprun_tensor *output) {
    int32_t rank = a->rank > b->rank ? a->rank : b->rank;
    output->rank = rank;
    output->batch_axis = OPRUN_NO_AXIS;
    for (int32_t axis = 0; axis < rank; axis++) {
        int64_t of_a = kit_aligned_dim(a, rank, axis);
        int64_t of_b = kit_aligned_dim(b, rank, axis);
        if (of_a != of_b && of_a != 1 && of_b != 1) {
            return false;
        }
        output->dims[axis] = of_a == 1 ? of_b : of_a;
    }
    for (int32_t side = 0; side < 2; side++) {
        const oprun_tensor *input = side == 0 ? b : a;
        int32_t axis = input->batch_axis + rank - input->rank;
        if (input->batch_axis != OPRUN_NO_AXIS &&
            input->dims[input->batch_axis] == output->dims[axis]) {
            output->batch_axis = axis;
        }
    }
    return true;
}

/* Sums a gradient, which may be NULL, over the axes along which `input` was repeated. */
static inline const oprun_tensor *kit_sum_to(oprun_builder *builder, const oprun_tensor *gradient,
                                             const oprun_tensor *input) {
    if (!gradient) {
        return NULL;
    }
    int64_t axes[OPRUN_MAX_RANK];
    int32_t count = 0;
    for (int32_t axis = 0; axis < gradient->rank; axis++) {
        if (kit_aligned_dim(input, gradient->rank, axis) != gradient->dims[axis]) {
            axes[count++] = axis;
        }
    }
    if (count > 0) {
        const oprun_setting settings[] = {
            {"axes", {.count = count, .integers = axes}}, {"keep_dims", {.integer = 1}}, {0}};
        gradient =
            oprun_output(OPRUN_EMIT_NODE(builder, "reduce_sum", NULL, settings, gradient), 0);
    }
    if (gradient && gradient->rank != input->rank) {
        gradient = OPRUN_EMIT(builder, "reshape_grad", NULL, gradient, input);
    }
    return gradient;
}

#endif
