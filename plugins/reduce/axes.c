/* Where the reduced axes lie, in a shape and in memory. */
#include "reduce.h"

uint32_t reduced_axes(const oprun_tensor *x, const oprun_value *attrs) {
    const oprun_value *axes = &attrs[ATTR_AXES];
    uint32_t mask = axes->count == 0 ? (1u << x->rank) - 1 : 0;
    for (int64_t index = 0; index < axes->count; index++) {
        mask |= 1u << kit_axis(x, axes->integers[index]);
    }
    return mask;
}

int64_t reduced_count(const oprun_tensor *x, const oprun_value *attrs) {
    return fold_around(x, reduced_axes(x, attrs)).length;
}

fold fold_around(const oprun_tensor *x, uint32_t axes) {
    fold parts = {1, 1, 1, true};
    for (int32_t position = 0; position < x->rank; position++) {
        int32_t axis = kit_axis_at(x, position);
        if (axes >> axis & 1) {
            parts.is_valid = parts.is_valid && (parts.inner == 1 || x->dims[axis] == 1);
            parts.length *= x->dims[axis];
        } else if (parts.length == 1) {
            parts.outer *= x->dims[axis];
        } else {
            parts.inner *= x->dims[axis];
        }
    }
    return parts;
}

void set_kept_axes(const oprun_tensor *x, uint32_t axes, bool keeps_dims, oprun_tensor *out_y) {
    out_y->type = x->type;
    out_y->rank = 0;
    out_y->batch_axis = OPRUN_NO_AXIS;
    for (int32_t axis = 0; axis < x->rank; axis++) {
        if (!(axes >> axis & 1)) {
            if (axis == x->batch_axis) {
                out_y->batch_axis = out_y->rank;
            }
            out_y->dims[out_y->rank++] = x->dims[axis];
        } else if (keeps_dims) {
            out_y->dims[out_y->rank++] = 1;
        }
    }
}

kit_walk reduction_walk(const oprun_tensor *x, const oprun_value *attrs) {
    uint32_t axes = reduced_axes(x, attrs);
    oprun_tensor y = *x;
    for (int32_t axis = 0; axis < x->rank; axis++) {
        y.dims[axis] = axes >> axis & 1 ? 1 : x->dims[axis];
    }
    kit_strides strides = kit_strides_of(&y, y.rank);
    return kit_walk_over(x, strides, strides);
}

int32_t result_layout(const oprun_tensor *x, uint32_t axes, bool keeps_dims) {
    int32_t previous = -1;
    for (int32_t position = 0; position < x->rank; position++) {
        int32_t axis = kit_axis_at(x, position);
        if (axes >> axis & 1 || x->dims[axis] == 1) {
            continue;
        }
        if (axis < previous) {
            return keeps_dims ? OPRUN_CHANNELS_LAST : -1;
        }
        previous = axis;
    }
    return OPRUN_PLAIN;
}

bool choose_layout(oprun_tensor *x, uint32_t axes, bool keeps_dims) {
    for (int attempt = 0; attempt < (x->rank >= 3 ? 2 : 1) && oprun_count(x) > 0; attempt++) {
        if (fold_around(x, axes).is_valid && result_layout(x, axes, keeps_dims) >= 0) {
            return true;
        }
        x->layout = x->layout == OPRUN_PLAIN ? OPRUN_CHANNELS_LAST : OPRUN_PLAIN;
    }
    return false;
}
