/* Rules for matrix products, convolution, pooling and normalization. */
#include "tools/onnx/export_state.h"

static const char *transposed(exporter *state, const oprun_tensor *matrix) {
    if (matrix->rank < 2) {
        return matrix->name;
    }
    int64_t order[OPRUN_MAX_RANK];
    for (int32_t axis = 0; axis < matrix->rank; axis++) {
        order[axis] = axis < matrix->rank - 2 ? axis : 2 * matrix->rank - 3 - axis;
    }
    const char *name = EXPORT_EMIT(state, "Transpose", matrix->name);
    export_set_integers(state, "perm", order, matrix->rank);
    return name;
}

static void emit_fc(exporter *state, const char *op) {
    const oprun_tensor *const *inputs = state->node->inputs;
    if (inputs[0]->rank == 2) {
        export_emit_with_inputs(state, op);
        export_set_integer(state, "transB", 1);
        return;
    }
    const char *product =
        EXPORT_EMIT(state, "MatMul", inputs[0]->name, transposed(state, inputs[1]));
    if (inputs[2]) {
        EXPORT_EMIT(state, "Add", product, inputs[2]->name);
    }
}

static void emit_matmul(exporter *state, const char *op) {
    const oprun_tensor *a = state->node->inputs[0];
    const oprun_tensor *b = state->node->inputs[1];
    const char *left = export_attr(state, "transpose_a")->integer ? transposed(state, a) : a->name;
    const char *right = export_attr(state, "transpose_b")->integer ? transposed(state, b) : b->name;
    EXPORT_EMIT(state, op, left, right);
}

/* With one value for each axis, as ONNX wants them. */
typedef struct window {
    int64_t axes;
    int64_t kernel[OPRUN_MAX_RANK];
    int64_t strides[OPRUN_MAX_RANK];
    int64_t dilations[OPRUN_MAX_RANK];
    int64_t pads[2 * OPRUN_MAX_RANK]; /* the begins, then the ends */
    const char *auto_pad;             /* NULL if `pads` holds */
    bool has_fixed_input;
} window;

/* A short list repeats. */
static int64_t entry(const exporter *state, const char *name, int64_t index, int64_t fallback) {
    const oprun_value *values = export_attr(state, name);
    return values->count > 0 ? values->integers[index % values->count] : fallback;
}

/* How far the last window reaches beyond the end of x, were there no padding before it. */
static int64_t overhang(const exporter *state, const window *shape, int64_t axis) {
    int64_t last_start = (state->node->values->tensor.dims[2 + axis] - 1) * shape->strides[axis];
    int64_t span = (shape->kernel[axis] - 1) * shape->dilations[axis] + 1;
    return last_start + span - state->node->inputs[0]->dims[2 + axis];
}

/* Runtimes take explicit pads more readily; ONNX Runtime has no auto_pad with dilation. */
static void resolve_auto_pad(const exporter *state, window *shape) {
    const char *mode = export_attr(state, "auto_pad")->text;
    bool is_upper = strcmp(mode, "same_upper") == 0;
    if (!is_upper && strcmp(mode, "same_lower") != 0) {
        return;
    }
    if (!shape->has_fixed_input) {
        shape->auto_pad = is_upper ? "SAME_UPPER" : "SAME_LOWER";
        return;
    }
    for (int64_t axis = 0; axis < shape->axes; axis++) {
        int64_t total = overhang(state, shape, axis) > 0 ? overhang(state, shape, axis) : 0;
        shape->pads[axis] = is_upper ? total / 2 : total - total / 2;
        shape->pads[shape->axes + axis] = total - shape->pads[axis];
    }
}

/* `weight` is NULL for pooling. */
static window read_window(const exporter *state, const oprun_tensor *weight) {
    const oprun_tensor *x = state->node->inputs[0];
    window shape = {.axes = x->rank - 2, .has_fixed_input = true};
    for (int32_t axis = 0; axis < shape.axes; axis++) {
        shape.kernel[axis] = weight ? weight->dims[2 + axis] : entry(state, "kernel", axis, 1);
        shape.strides[axis] = entry(state, "stride", axis, shape.kernel[axis]);
        shape.dilations[axis] = entry(state, "dilation", axis, 1);
        shape.pads[axis] = entry(state, "pad", axis, 0);
        shape.pads[shape.axes + axis] = entry(state, "pad", shape.axes + axis, 0);
        shape.has_fixed_input &= export_size_is_fixed(state, x, 2 + axis) &&
                                 (!weight || export_size_is_fixed(state, weight, 2 + axis));
    }
    resolve_auto_pad(state, &shape);
    return shape;
}

static void set_window(exporter *state, const window *shape) {
    export_set_integers(state, "strides", shape->strides, shape->axes);
    export_set_integers(state, "dilations", shape->dilations, shape->axes);
    if (shape->auto_pad) {
        export_set_text(state, "auto_pad", shape->auto_pad);
    } else {
        export_set_integers(state, "pads", shape->pads, 2 * shape->axes);
    }
}

static void emit_conv(exporter *state, const char *op) {
    const oprun_tensor *weight = state->node->inputs[1];
    const window shape = read_window(state, weight);
    export_emit_with_inputs(state, op);
    if (value_of(weight)->kind == VALUE_VARIABLE) {
        export_set_integers(state, "kernel_shape", shape.kernel, shape.axes);
    }
    set_window(state, &shape);
    export_set_integer(state, "group", export_attr(state, "groups")->integer);
}

/* Ceil mode drops a window that would start beyond x, but before opset 22 ONNX's shape inference
 * counts it. So the mode stays on only if some window overhangs the padding, and then whatever lies
 * after the last window of another axis goes. */
static bool settle_ceil_mode(exporter *state, window *shape, const char **x) {
    bool is_ceil = export_attr(state, "ceil_mode")->integer;
    if (!is_ceil || !shape->has_fixed_input) {
        return is_ceil && !shape->auto_pad;
    }
    int64_t reach[OPRUN_MAX_RANK];
    int64_t *ends = shape->pads + shape->axes;
    bool has_rest = false;
    is_ceil = false;
    for (int64_t axis = 0; axis < shape->axes; axis++) {
        reach[axis] = overhang(state, shape, axis) - shape->pads[axis];
        is_ceil |= reach[axis] > ends[axis];
        has_rest |= reach[axis] < 0;
    }
    /* Cutting x would shift the indices. To a maximum, an overhang is just more padding. */
    if (has_rest && strcmp(state->node->op->about.name, "max_pool_indices") == 0) {
        for (int64_t axis = 0; axis < shape->axes; axis++) {
            ends[axis] = reach[axis] < 0 ? 0 : reach[axis];
        }
        return false;
    }
    for (int64_t axis = 0; is_ceil && axis < shape->axes; axis++) {
        if (reach[axis] < 0) {
            const char *start = export_integers(state, (const int64_t[]){0}, 1);
            const char *end = export_integers(state, &reach[axis], 1);
            const char *along = export_integers(state, (const int64_t[]){2 + axis}, 1);
            *x = EXPORT_EMIT(state, "Slice", *x, start, end, along);
        }
        ends[axis] = reach[axis] < 0 ? 0 : reach[axis] < ends[axis] ? reach[axis] : ends[axis];
    }
    return is_ceil;
}

static void emit_pool(exporter *state, const char *op) {
    window shape = read_window(state, NULL);
    const char *x = export_input(state, 0);
    bool is_ceil = settle_ceil_mode(state, &shape, &x);
    EXPORT_EMIT(state, op, x);
    export_set_integers(state, "kernel_shape", shape.kernel, shape.axes);
    set_window(state, &shape);
    export_set_integer(state, "ceil_mode", is_ceil);
}

static void emit_avg_pool(exporter *state, const char *op) {
    emit_pool(state, op);
    export_set_integer(state, "count_include_pad", export_attr(state, "count_pad")->integer);
}

static void emit_max_pool_indices(exporter *state, const char *op) {
    emit_pool(state, op);
    export_set_integer(state, "storage_order", export_attr(state, "column_major")->integer);
    export_add_output(state, export_output(state, 0));
}

/* Input `index`, or else `value` in the shape of x's axes from `first` up to `end`. */
static const char *input_or_filled(exporter *state, int32_t index, double value, int64_t first,
                                   int64_t end) {
    const oprun_tensor *x = state->node->inputs[0];
    if (state->node->inputs[index]) {
        return export_input(state, index);
    }
    bool is_fixed = true;
    for (int64_t axis = first; axis < end; axis++) {
        is_fixed &= export_size_is_fixed(state, x, (int32_t)axis);
    }
    if (is_fixed) {
        return export_filled(state, export_integers(state, x->dims + first, end - first), x->type,
                             EXPORT_NUMBER(value));
    }
    const char *shape = EXPORT_EMIT(state, "Shape", x->name);
    export_set_integer(state, "start", first);
    export_set_integer(state, "end", end);
    return export_filled(state, shape, x->type, EXPORT_NUMBER(value));
}

static void emit_bn(exporter *state, const char *op) {
    const char *weight = input_or_filled(state, 1, 1, 1, 2);
    const char *bias = input_or_filled(state, 2, 0, 1, 2);
    EXPORT_EMIT(state, op, export_input(state, 0), weight, bias, export_input(state, 3),
                export_input(state, 4));
    export_set_real(state, "epsilon", export_attr(state, "eps")->real);
    export_set_real(state, "momentum", 1 - export_attr(state, "momentum")->real);
    if (strcmp(export_attr(state, "mode")->text, "batch") == 0) {
        bool is_biased = strcmp(export_attr(state, "running_variance")->text, "biased") == 0;
        export_set_integer(state, "training_mode", 1);
        export_add_output(state, export_output(state, 1));
        export_add_output(state, is_biased ? export_output(state, 2)
                                           : export_fresh_name(state, "variance"));
        export_keep_outputs(state);
    }
}

static void emit_layer_norm(exporter *state, const char *op) {
    const oprun_tensor *x = state->node->inputs[0];
    int64_t axis = export_attr(state, "axis")->integer;
    const char *weight = input_or_filled(state, 1, 1, axis < 0 ? axis + x->rank : axis, x->rank);
    EXPORT_EMIT(state, op, x->name, weight, export_input(state, 2));
    export_set_integer(state, "axis", axis);
    export_set_real(state, "epsilon", export_attr(state, "eps")->real);
    /* ONNX gives the statistics only in f32. */
    for (int32_t i = 1; i <= 2 && state->node->values[i].tensor.type == OPRUN_F32; i++) {
        export_add_output(state, export_output(state, i));
    }
}

const export_rule export_layer_rules[] = {
    {"fc", "Gemm", emit_fc, 0},
    {"matmul", "MatMul", emit_matmul, LACKS_BOOL | LACKS_U8},
    {"conv", "Conv", emit_conv, LACKS_BF16},
    {"max_pool", "MaxPool", emit_pool, LACKS_BF16},
    {"max_pool_indices", "MaxPool", emit_max_pool_indices, 0},
    {"avg_pool", "AveragePool", emit_avg_pool, LACKS_BF16},
    {"global_avg_pool", "GlobalAveragePool", NULL, LACKS_BF16},
    {"global_max_pool", "GlobalMaxPool", NULL, LACKS_BF16},
    {"bn", "BatchNormalization", emit_bn, 0},
    {"layer_norm", "LayerNormalization", emit_layer_norm, 0},
    {"dropout", "Identity", NULL, 0},
    {0},
};
