/* Converters of elementwise ops, reductions and losses. */
#include "tools/onnx/importer.h"

#include <math.h>
#include <oprun/element.h>

/* Before opset 7, b could be aligned with any axis of a, and not only with its end. */
static onnx_value *aligned_operand(onnx_node *node) {
    const onnx_value *a = node->inputs[0];
    onnx_value *b = node->inputs[1];
    if (node->opset >= 7) {
        return b;
    }
    bool broadcasts = attribute_int(node, "broadcast", 0);
    const Onnx__AttributeProto *axis = ATTRIBUTE(node, "axis", INT);
    if (!broadcasts || !axis) {
        return b;
    }
    if (a->rank == UNKNOWN || b->rank == UNKNOWN || axis->i < 0 || axis->i > a->rank - b->rank) {
        REFUSE(node, "to broadcast from axis %lld, the inputs need declared ranks that allow it",
               (long long)axis->i);
        return b;
    }
    int64_t axes[OPRUN_MAX_RANK];
    int32_t count = a->rank - b->rank - (int32_t)axis->i;
    if (count == 0) {
        return b;
    }
    for (int32_t i = 0; i < count; i++) {
        axes[i] = b->rank + i;
    }
    set_json(node, "axes", json_of_integers(axes, count));
    return EMIT(node, NULL, "unsqueeze", b);
}

static void convert_binary(onnx_node *node, const char *op) {
    onnx_value *b = aligned_operand(node);
    EMIT(node, node->outputs[0], op, node->inputs[0], b);
}

static void convert_equal(onnx_node *node, const char *op) {
    convert_binary(node, op);
    node->outputs[0]->type = OPRUN_BOOL;
}

static void convert_where(onnx_node *node, const char *op) {
    convert_plain(node, op);
    node->outputs[0]->type = node->inputs[1]->type;
}

static void convert_mod(onnx_node *node, const char *op) {
    set_flag(node, "fmod", "fmod", false);
    convert_plain(node, op);
}

static void convert_variadic(onnx_node *node, const char *op) {
    onnx_value *total = node->inputs[0];
    if (node->input_count == 1) {
        convert_plain(node, "identity");
    }
    for (int32_t i = 1; i < node->input_count; i++) {
        onnx_value *output = i == node->input_count - 1 ? node->outputs[0] : NULL;
        total = EMIT(node, output, op, total, node->inputs[i]);
    }
}

static void convert_reciprocal(onnx_node *node, const char *op) {
    onnx_value *one = emit_scalar(node, json_integer(1), node->inputs[0]->type);
    EMIT(node, node->outputs[0], op, one, node->inputs[0]);
}

static void convert_leaky_relu(onnx_node *node, const char *op) {
    set_float(node, "slope", "alpha", 0.01f);
    convert_plain(node, op);
}

static void convert_hard_sigmoid(onnx_node *node, const char *op) {
    set_float(node, "alpha", "alpha", 0.2f);
    set_float(node, "beta", "beta", 0.5f);
    convert_plain(node, op);
}

static void convert_gelu(onnx_node *node, const char *op) {
    set_json(node, "approximate", json_string(attribute_text(node, "approximate", "none")));
    convert_plain(node, op);
}

static bool is_plain_bound(const onnx_value *bound) {
    const oprun_tensor *data = value_data(bound);
    return !bound ||
           (data && oprun_count(data) == 1 && fits_doubles(data) && !isnan(oprun_load(data, 0)));
}

static void convert_clip(onnx_node *node, const char *op) {
    static const char *const keys[] = {"low", "high"};
    static const char *const names[] = {"min", "max"};
    onnx_value *x = node->inputs[0];
    onnx_value *low = node->inputs[1];
    onnx_value *high = node->inputs[2];
    if (!is_plain_bound(low) || !is_plain_bound(high)) {
        x = low ? EMIT(node, high ? NULL : node->outputs[0], "maximum", x, low) : x;
        if (high) {
            EMIT(node, node->outputs[0], "minimum", x, high);
        }
        return;
    }
    for (int i = 0; i < 2; i++) {
        if (node->inputs[i + 1]) {
            set_json(node, keys[i], json_of_element(value_data(node->inputs[i + 1]), 0));
        } else if (node->opset < 11 && ATTRIBUTE(node, names[i], FLOAT)) {
            set_float(node, keys[i], names[i], 0);
        }
    }
    EMIT(node, node->outputs[0], op, x);
}

static void convert_cast(onnx_node *node, const char *op) {
    (void)op;
    int32_t type = node->inputs[1] ? node->inputs[1]->type : 0;
    oprun_error cause;
    /* These two concern only the 8-bit floats. */
    attribute_int(node, "saturate", 1);
    attribute_text(node, "round_mode", "");
    /* An earlier problem may be why the type is unknown. */
    if (node->inputs[1] && type == 0 && node->job->problems.count == 0) {
        REFUSE(node, "the model does not declare the type of '%s'", node->inputs[1]->name);
    } else if (!node->inputs[1] &&
               onnx_type_read(attribute_int(node, "to", 0), &type, &cause) != OPRUN_OK) {
        REFUSE(node, "%s", cause.message);
    }
    emit_cast(node, node->outputs[0], node->inputs[0], type)->rank = node->inputs[0]->rank;
}

/* Before opset 13, the axis and all later ones are normalised together. */
static void convert_softmax(onnx_node *node, const char *op) {
    onnx_value *x = node->inputs[0];
    int64_t axis = attribute_int(node, "axis", node->opset < 13 ? 1 : -1);
    set_json(node, "axis", json_integer(axis));
    if (node->opset >= 13 || axis == -1 || (x->rank != UNKNOWN && axis == x->rank - 1)) {
        convert_plain(node, op);
        return;
    }
    onnx_value *rows = EMIT(node, NULL, "fold", x);
    set_json(node, "axis", json_integer(1));
    rows = EMIT(node, NULL, op, rows);
    set_tensor(node, "shape", EMIT(node, NULL, "shape_of", x));
    set_json(node, "allow_zero", json_true());
    EMIT(node, node->outputs[0], "reshape", rows);
}

static void convert_reduction(onnx_node *node, const char *op) {
    int64_t since = strcmp(op, "reduce_sum") == 0 ? 13 : 18;
    onnx_value *x = node->inputs[0];
    onnx_value *y = node->outputs[0];
    bool keeps_dims = attribute_int(node, "keepdims", 1);
    bool may_skip = node->opset >= since && attribute_int(node, "noop_with_empty_axes", 0);
    const onnx_value *axes = node->inputs[1];
    y->rank = x->rank;
    if (may_skip && (!axes || axes->length == 0)) {
        EMIT(node, y, "identity", x);
        return;
    }
    if (may_skip && axes->length == UNKNOWN) {
        REFUSE(node, "noop_with_empty_axes needs axes whose length the model declares");
    }
    bool is_bool = x->type == OPRUN_BOOL;
    x = is_bool ? emit_cast(node, NULL, x, OPRUN_U8) : x;
    int64_t length;
    set_moved(node, "axes", "axes", since, 1, &length);
    set_json(node, "keep_dims", json_boolean(keeps_dims));
    x = EMIT(node, is_bool ? NULL : y, op, x);
    if (is_bool) {
        emit_cast(node, y, x, OPRUN_BOOL);
    }
    y->rank = keeps_dims ? y->rank : UNKNOWN;
}

static void convert_argmax(onnx_node *node, const char *op) {
    set_int(node, "axis", "axis", 0);
    set_flag(node, "keep_dims", "keepdims", true);
    set_flag(node, "last", "select_last_index", false);
    convert_plain(node, op);
    node->outputs[0]->type = OPRUN_I64;
    node->outputs[0]->rank = UNKNOWN;
}

static void convert_loss(onnx_node *node, const char *op) {
    if (ATTRIBUTE(node, "ignore_index", INT)) {
        set_int(node, "ignore_index", "ignore_index", 0);
    }
    set_json(node, "reduction", json_string(attribute_text(node, "reduction", "mean")));
    emit_op(node, op, node->outputs, 1, node->inputs, node->input_count)->rank = UNKNOWN;
    if (node->outputs[1]) {
        set_json(node, "axis", json_integer(1));
        EMIT(node, node->outputs[1], "log_softmax", node->inputs[0]);
    }
}

const op_converter math_converters[] = {
    {"Abs", convert_plain, "abs", 1, 1, 1},
    {"Add", convert_binary, "add", 2, 2, 1},
    {"ArgMax", convert_argmax, "argmax", 1, 1, 1},
    {"Cast", convert_cast, "cast", 1, 1, 1},
    {"CastLike", convert_cast, "cast", 2, 2, 1},
    {"Clip", convert_clip, "clamp", 1, 3, 1},
    {"Div", convert_binary, "div", 2, 2, 1},
    {"Equal", convert_equal, "equal", 2, 2, 1},
    {"Erf", convert_plain, "erf", 1, 1, 1},
    {"Exp", convert_plain, "exp", 1, 1, 1},
    {"Gelu", convert_gelu, "gelu", 1, 1, 1},
    {"HardSigmoid", convert_hard_sigmoid, "hard_sigmoid", 1, 1, 1},
    {"HardSwish", convert_plain, "hard_swish", 1, 1, 1},
    {"LeakyRelu", convert_leaky_relu, "leaky_relu", 1, 1, 1},
    {"Log", convert_plain, "log", 1, 1, 1},
    {"LogSoftmax", convert_softmax, "log_softmax", 1, 1, 1},
    {"Max", convert_variadic, "maximum", 1, MOST_ITEMS, 1},
    {"Min", convert_variadic, "minimum", 1, MOST_ITEMS, 1},
    {"Mod", convert_mod, "mod", 2, 2, 1},
    {"Mul", convert_binary, "mul", 2, 2, 1},
    {"Neg", convert_plain, "neg", 1, 1, 1},
    {"NegativeLogLikelihoodLoss", convert_loss, "nll_loss", 2, 3, 1},
    {"Pow", convert_binary, "pow", 2, 2, 1},
    {"Reciprocal", convert_reciprocal, "div", 1, 1, 1},
    {"ReduceMax", convert_reduction, "reduce_max", 1, 2, 1},
    {"ReduceMean", convert_reduction, "reduce_mean", 1, 2, 1},
    {"ReduceSum", convert_reduction, "reduce_sum", 1, 2, 1},
    {"Relu", convert_plain, "relu", 1, 1, 1},
    {"Sigmoid", convert_plain, "sigmoid", 1, 1, 1},
    {"Softmax", convert_softmax, "softmax", 1, 1, 1},
    {"SoftmaxCrossEntropyLoss", convert_loss, "xent", 2, 3, 2},
    {"Softplus", convert_plain, "softplus", 1, 1, 1},
    {"Sqrt", convert_plain, "sqrt", 1, 1, 1},
    {"Sub", convert_binary, "sub", 2, 2, 1},
    {"Sum", convert_variadic, "add", 1, MOST_ITEMS, 1},
    {"Tanh", convert_plain, "tanh", 1, 1, 1},
    {"Where", convert_where, "where", 3, 3, 1},
    {0},
};
