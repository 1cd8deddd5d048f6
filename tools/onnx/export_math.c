/* Rules for arithmetic, activations, reductions and losses. */
#include "tools/onnx/export_state.h"

static int32_t result_type(const exporter *state) {
    return state->node->values->tensor.type;
}

/* ONNX's Sum takes only floats, and leaves the order of the terms open. */
static void emit_sum(exporter *state, const char *op) {
    const char *total = export_input(state, 0);
    for (int32_t i = 1; i < state->node->about.input_count; i++) {
        total = EXPORT_EMIT(state, op, total, export_input(state, i));
    }
    if (state->node->about.input_count == 1) {
        EXPORT_EMIT(state, "Identity", total);
    }
}

static void emit_cast(exporter *state, const char *op) {
    export_emit_with_inputs(state, op);
    export_set_integer(state, "to", export_type(result_type(state)));
}

static void emit_leaky_relu(exporter *state, const char *op) {
    export_emit_with_inputs(state, op);
    export_set_real(state, "alpha", export_attr(state, "slope")->real);
}

static void emit_hard_sigmoid(exporter *state, const char *op) {
    export_emit_with_inputs(state, op);
    export_set_real(state, "alpha", export_attr(state, "alpha")->real);
    export_set_real(state, "beta", export_attr(state, "beta")->real);
}

static void emit_silu(exporter *state, const char *op) {
    const char *gate = export_emit_with_inputs(state, "Sigmoid");
    EXPORT_EMIT(state, op, export_input(state, 0), gate);
}

static void emit_gelu(exporter *state, const char *op) {
    export_emit_with_inputs(state, op);
    export_set_text(state, "approximate", export_attr(state, "approximate")->text);
}

/* An infinite bound is written out, since ONNX's default would make an infinite x finite. */
static const char *bound(exporter *state, const char *name) {
    int32_t type = result_type(state);
    double value = export_attr(state, name)->real;
    double least = type == OPRUN_I32 ? INT32_MIN : 0;
    double most = type == OPRUN_I32 ? INT32_MAX : UINT8_MAX;
    bool is_narrow = type == OPRUN_I32 || type == OPRUN_U8;
    if (is_narrow && (value < least || value > most) && !export_attr_varies(state, name)) {
        return export_scalar(state, type, value < least ? least : most);
    }
    return export_scalar_attr(state, name, type);
}

static void emit_clamp(exporter *state, const char *op) {
    const char *low = bound(state, "low");
    const char *high = bound(state, "high");
    EXPORT_EMIT(state, op, export_input(state, 0), low, high);
}

/* For floats ONNX has only fmod. Where that does not lie between 0 and b, b is added. */
static void emit_mod(exporter *state, const char *op) {
    bool is_fmod = export_attr(state, "fmod")->integer;
    bool is_float = oprun_is_float(result_type(state));
    const char *rest = export_emit_with_inputs(state, op);
    export_set_integer(state, "fmod", is_fmod || is_float);
    if (is_fmod || !is_float) {
        return;
    }
    const char *b = export_input(state, 1);
    const char *zero = export_scalar(state, result_type(state), 0);
    const char *held = EXPORT_EMIT(state, "Max", rest, EXPORT_EMIT(state, "Min", b, zero));
    held = EXPORT_EMIT(state, "Min", held, EXPORT_EMIT(state, "Max", b, zero));
    const char *is_between = EXPORT_EMIT(state, "Equal", held, rest);
    EXPORT_EMIT(state, "Where", is_between, rest, EXPORT_EMIT(state, "Add", rest, b));
}

static void emit_reduction(exporter *state, const char *op) {
    EXPORT_EMIT(state, op, export_input(state, 0), export_list_attr(state, "axes"));
    export_set_integer(state, "keepdims", export_attr(state, "keep_dims")->integer);
}

static void emit_argmax(exporter *state, const char *op) {
    export_emit_along_axis(state, op);
    export_set_integer(state, "keepdims", export_attr(state, "keep_dims")->integer);
    export_set_integer(state, "select_last_index", export_attr(state, "last")->integer);
}

static void emit_dot(exporter *state, const char *op) {
    const oprun_tensor *a = state->node->inputs[0];
    const oprun_tensor *b = state->node->inputs[1];
    const char *left = a->name;
    int64_t axes[OPRUN_MAX_RANK];
    for (int32_t i = 0; i < b->rank - a->rank; i++) {
        axes[i] = a->rank - 1 + i;
    }
    if (b->rank > a->rank) {
        left =
            EXPORT_EMIT(state, "Unsqueeze", left, export_integers(state, axes, b->rank - a->rank));
    }
    const char *products = EXPORT_EMIT(state, "Mul", left, b->name);
    EXPORT_EMIT(state, op, products, export_integers(state, (const int64_t[]){b->rank - 1}, 1));
    export_set_integer(state, "keepdims", 0);
}

static void reduce_losses(exporter *state, const char *losses) {
    const char *reduction = export_attr(state, "reduction")->text;
    if (strcmp(reduction, "none") != 0) {
        EXPORT_EMIT(state, strcmp(reduction, "sum") == 0 ? "ReduceSum" : "ReduceMean", losses);
        export_set_integer(state, "keepdims", 0);
    }
}

static const char *logistic(exporter *state, const char *logits, const char *target) {
    const char *soft = EXPORT_EMIT(state, "Softplus", logits);
    return EXPORT_EMIT(state, "Sub", soft, EXPORT_EMIT(state, "Mul", target, logits));
}

static void emit_rank_loss(exporter *state, const char *op) {
    const char *margin = EXPORT_EMIT(state, op, export_input(state, 1), export_input(state, 2));
    logistic(state, margin, export_input(state, 0));
}

static void emit_logistic_loss(exporter *state, const char *op) {
    (void)op;
    reduce_losses(state, logistic(state, export_input(state, 0), export_input(state, 1)));
}

static void emit_mse_loss(exporter *state, const char *op) {
    const char *difference = export_emit_with_inputs(state, op);
    reduce_losses(state, EXPORT_EMIT(state, "Mul", difference, difference));
}

static void emit_class_loss(exporter *state, const char *op) {
    const oprun_tensor *target = state->node->inputs[1];
    if (oprun_is_float(target->type) || export_attr(state, "label_smoothing")->real != 0 ||
        state->node->inputs[0]->rank < 2) {
        export_refuse(state, "ONNX has it only for a batch of class ids, without smoothing");
    }
    const char *ids = export_cast(state, target->name, target->type, OPRUN_I64);
    EXPORT_EMIT(state, op, export_input(state, 0), ids, export_input(state, 2));
    export_set_integer(state, "ignore_index", export_attr(state, "ignore_index")->integer);
    export_set_text(state, "reduction", export_attr(state, "reduction")->text);
}

const export_rule export_math_rules[] = {
    {"add", "Add", NULL, LACKS_BOOL},
    {"sub", "Sub", NULL, LACKS_BOOL},
    {"mul", "Mul", NULL, LACKS_BOOL},
    {"div", "Div", NULL, LACKS_BOOL},
    {"pow", "Pow", NULL, LACKS_BOOL | LACKS_U8},
    {"mod", "Mod", emit_mod, LACKS_BOOL},
    {"minimum", "Min", NULL, LACKS_BOOL},
    {"maximum", "Max", NULL, LACKS_BOOL},
    {"equal", "Equal", NULL, 0},
    {"where", "Where", NULL, 0},
    {"sum", "Add", emit_sum, LACKS_BOOL},
    {"neg", "Neg", NULL, LACKS_BOOL | LACKS_U8},
    {"abs", "Abs", NULL, LACKS_BOOL},
    {"exp", "Exp", NULL, 0},
    {"log", "Log", NULL, 0},
    {"sqrt", "Sqrt", NULL, 0},
    {"erf", "Erf", NULL, 0},
    {"cast", "Cast", emit_cast, 0},
    {"clamp", "Clip", emit_clamp, LACKS_BOOL},
    {"relu", "Relu", NULL, LACKS_BOOL | LACKS_U8},
    {"leaky_relu", "LeakyRelu", emit_leaky_relu, 0},
    {"sigmoid", "Sigmoid", NULL, 0},
    {"tanh", "Tanh", NULL, 0},
    {"softplus", "Softplus", NULL, LACKS_BF16},
    {"hard_sigmoid", "HardSigmoid", emit_hard_sigmoid, LACKS_BF16},
    {"hard_swish", "HardSwish", NULL, LACKS_BF16},
    {"silu", "Mul", emit_silu, 0},
    {"gelu", "Gelu", emit_gelu, 0},
    {"softmax", "Softmax", export_emit_along_axis, 0},
    {"log_softmax", "LogSoftmax", export_emit_along_axis, 0},
    {"reduce_sum", "ReduceSum", emit_reduction, LACKS_BOOL | LACKS_U8},
    {"reduce_mean", "ReduceMean", emit_reduction, LACKS_BOOL | LACKS_U8},
    {"reduce_max", "ReduceMax", emit_reduction, 0},
    {"argmax", "ArgMax", emit_argmax, 0},
    {"dot", "ReduceSum", emit_dot, 0},
    {"rank_loss", "Sub", emit_rank_loss, LACKS_BF16},
    {"logistic_loss", NULL, emit_logistic_loss, LACKS_BF16},
    {"mse_loss", "Sub", emit_mse_loss, 0},
    {"xent", "SoftmaxCrossEntropyLoss", emit_class_loss, 0},
    {"nll_loss", "NegativeLogLikelihoodLoss", emit_class_loss, LACKS_BF16},
    {0},
};
