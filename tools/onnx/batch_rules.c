/* Where each op leaves the batch. */
#include "core/plugin/attrs.h"
#include "tools/onnx/batch.h"

static const batch_place nowhere = {.axis = OPRUN_NO_AXIS};
static const char mixes[] = "it mixes the rows of the batch";

batch_place batch_place_of(const batch_trace *trace, const oprun_tensor *tensor) {
    const graph_node *producer = tensor ? value_of(tensor)->producer : NULL;
    if (!producer) {
        return tensor && value_of(tensor)->note ? (batch_place){0, 1} : nowhere;
    }
    batch_place place = trace->steps[producer->mark].place;
    ptrdiff_t port = value_of(tensor) - producer->values;
    bool has_rows = place.axis >= 0 && place.axis < tensor->rank &&
                    tensor->dims[place.axis] == producer->values[0].tensor.dims[place.axis] &&
                    !producer->op->about.outputs[port].updates;
    return has_rows ? place : nowhere;
}

static const oprun_value *attr(const graph_node *node, const char *name) {
    static const oprun_value absent;
    int32_t index = attrs_find(node->op->about.attrs, name);
    return index >= 0 ? &node->about.attrs[index] : &absent;
}

static int64_t axis_of(const oprun_tensor *x, int64_t axis) {
    return axis < 0 ? axis + x->rank : axis;
}

static bool repeats(const oprun_tensor *like, int32_t axis, const void *data, size_t item_bytes) {
    size_t row_bytes = (size_t)oprun_span(like, axis + 1, like->rank) * item_bytes;
    for (int64_t row = 1; row < oprun_span(like, 0, axis + 1); row++) {
        const char *at = (const char *)data + (size_t)row * row_bytes;
        if (row % like->dims[axis] != 0 && memcmp(at, at - row_bytes, row_bytes) != 0) {
            return false;
        }
    }
    return true;
}

/* Whether a tensor that does not depend on the batch is known to be the same all along `axis`. */
static bool is_uniform(const batch_trace *trace, const oprun_tensor *tensor, int32_t axis) {
    while (axis >= 0 && tensor->dims[axis] > 1) {
        const graph_node *node = value_of(tensor)->producer;
        if (!node) {
            const oprun_tensor *stored = tensor_set_find(&trace->source->tensors, tensor->name);
            return stored && repeats(stored, axis, stored->data, oprun_type_bytes(stored->type));
        }
        const char *op = node->op->about.name;
        if (strcmp(op, "constant") == 0) {
            const oprun_value *value = attr(node, "value");
            const void *items = value->integers ? (const void *)value->integers : value->reals;
            return value->count == 1 || repeats(tensor, axis, items, sizeof(double));
        }
        if (strcmp(op, "expand") != 0 && strcmp(op, "identity") != 0 && strcmp(op, "cast") != 0) {
            return false;
        }
        axis = aligned_axis(node->inputs[0], tensor, axis);
        tensor = node->inputs[0];
    }
    return true;
}

static const char *follow_broadcast(const batch_trace *trace, batch_step *step) {
    const graph_node *node = step->node;
    const oprun_tensor *y = node->outputs[0];
    for (int32_t i = 0; i < node->about.input_count; i++) {
        const oprun_tensor *x = node->inputs[i];
        batch_place place = batch_place_of(trace, x);
        if (place.axis < 0) {
            continue;
        }
        int32_t axis = aligned_axis(y, x, place.axis);
        if (x->dims[place.axis] != y->dims[axis] ||
            (step->place.axis >= 0 &&
             (step->place.axis != axis || step->place.outer != place.outer))) {
            return mixes;
        }
        step->place = (batch_place){axis, place.outer};
    }
    for (int32_t i = 0; i < node->about.input_count; i++) {
        const oprun_tensor *x = node->inputs[i];
        int32_t axis = x ? aligned_axis(x, y, step->place.axis) : OPRUN_NO_AXIS;
        if (axis < 0 || batch_place_of(trace, x).axis >= 0 || x->dims[axis] == 1) {
            continue;
        }
        if (x->dims[axis] != trace->size || !is_uniform(trace, x, axis)) {
            return "one of its inputs is fixed, and may differ between the rows of the batch";
        }
        step->edit = EDIT_OPERANDS;
    }
    return NULL;
}

static const char *follow_concat(const batch_trace *trace, batch_step *step) {
    const char *obstacle = follow_broadcast(trace, step);
    step->edit = EDIT_PARTS;
    int64_t axis = axis_of(step->node->outputs[0], attr(step->node, "axis")->integer);
    return obstacle ? obstacle : step->place.axis == axis ? mixes : NULL;
}

/* For ops in which only input `index` may hold the batch, which stays where it is. */
static const char *follow_one(const batch_trace *trace, batch_step *step, int32_t index) {
    for (int32_t i = 0; i < step->node->about.input_count; i++) {
        if (i != index && batch_place_of(trace, step->node->inputs[i]).axis >= 0) {
            return mixes;
        }
    }
    step->place = batch_place_of(trace, step->node->inputs[index]);
    return NULL;
}

static const char *follow_matmul(const batch_trace *trace, batch_step *step) {
    const graph_node *node = step->node;
    const oprun_tensor *y = node->outputs[0];
    for (int32_t i = 0; i < 2; i++) {
        const oprun_tensor *x = node->inputs[i];
        int32_t axis = batch_place_of(trace, x).axis;
        bool has_vector = x->rank == 1 || node->inputs[1 - i]->rank == 1;
        if (axis < 0 || (axis < x->rank - 2 && !has_vector)) {
            continue;
        }
        bool is_transposed = attr(node, i == 0 ? "transpose_a" : "transpose_b")->integer;
        int32_t summed = x->rank == 1 ? 0 : x->rank - 1 - ((i == 1) != is_transposed);
        if (axis == summed || follow_one(trace, step, i)) {
            return mixes;
        }
        step->place.axis = axis < x->rank - 2 ? axis : has_vector ? y->rank - 1 : y->rank - 2 + i;
        return NULL;
    }
    return follow_broadcast(trace, step);
}

/* The batch keeps its place in row-major order. With a batch of 1 that may be the end of one axis,
 * the start of the next, or any axis of size 1 between them; the likeliest comes first. */
static const char *follow_reshape(const batch_trace *trace, batch_step *step) {
    const oprun_tensor *x = step->node->inputs[0];
    const oprun_tensor *y = step->node->outputs[0];
    batch_place from = batch_place_of(trace, x);
    int64_t before = oprun_span(x, 0, from.axis) * from.outer;
    int32_t skipped = 0;
    for (int32_t likeliness = 2; likeliness >= 0 && oprun_count(y) > 0; likeliness--) {
        for (int32_t axis = 0; axis < y->rank; axis++) {
            int64_t start = oprun_span(y, 0, axis);
            if (before % start == 0 && start * y->dims[axis] % (before * trace->size) == 0 &&
                (y->dims[axis] == trace->size) + (before == start) == likeliness &&
                skipped++ == step->choice) {
                step->place = (batch_place){axis, before / start};
                step->edit = EDIT_RESHAPE;
                return NULL;
            }
        }
    }
    return "its shape has no axis that holds the whole batch";
}

static const char *follow_fold(const batch_trace *trace, batch_step *step) {
    const oprun_tensor *x = step->node->inputs[0];
    batch_place from = batch_place_of(trace, x);
    const char *obstacle = follow_reshape(trace, step);
    bool is_left = from.axis < axis_of(x, attr(step->node, "axis")->integer);
    step->edit = step->place.axis == (is_left ? 0 : 1) ? EDIT_NOTHING : step->edit;
    return obstacle;
}

static const char *follow_transpose(const batch_trace *trace, batch_step *step) {
    const oprun_tensor *x = step->node->inputs[0];
    const oprun_value *axes = attr(step->node, "axes");
    batch_place from = batch_place_of(trace, x);
    for (int32_t axis = 0; axis < axes->count; axis++) {
        if (axis_of(x, axes->integers[axis]) == from.axis) {
            step->place = (batch_place){axis, from.outer};
        }
    }
    return step->place.axis >= 0 ? NULL : mixes;
}

static const char *follow_expand(const batch_trace *trace, batch_step *step) {
    const char *obstacle = follow_broadcast(trace, step);
    step->edit = EDIT_EXPAND;
    return obstacle;
}

static const char *follow_shape(const batch_trace *trace, batch_step *step) {
    (void)trace;
    step->edit = EDIT_SHAPE;
    return NULL;
}

static const char *follow_slice(const batch_trace *trace, batch_step *step) {
    const graph_node *node = step->node;
    const oprun_value *axes = attr(node, "axes");
    const oprun_value *steps = attr(node, "steps");
    step->place = batch_place_of(trace, node->inputs[0]);
    int32_t axis = step->place.axis;
    for (int64_t i = 0; i < attr(node, "starts")->count; i++) {
        if ((axes->count > 0 ? axis_of(node->inputs[0], axes->integers[i]) : i) != axis) {
            continue;
        }
        if (node->outputs[0]->dims[axis] != node->inputs[0]->dims[axis] ||
            (steps->count > 0 && steps->integers[i] != 1)) {
            return "it picks among the rows of the batch";
        }
        step->edit = EDIT_SLICE;
    }
    return NULL;
}

static const char *follow_pad(const batch_trace *trace, batch_step *step) {
    const oprun_tensor *x = step->node->inputs[0];
    const oprun_value *axes = attr(step->node, "axes");
    const oprun_value *pads = attr(step->node, "pads");
    step->place = batch_place_of(trace, x);
    for (int64_t i = 0; i < pads->count; i++) {
        int64_t entry = i % (pads->count / 2);
        int64_t axis = axes->count > 0 ? axis_of(x, axes->integers[entry]) : entry;
        if (axis == step->place.axis && pads->integers[i] != 0) {
            return "it pads the batch";
        }
    }
    return NULL;
}

static const char *follow_gather(const batch_trace *trace, batch_step *step) {
    const oprun_tensor *x = step->node->inputs[0];
    int32_t axis = (int32_t)axis_of(x, attr(step->node, "axis")->integer);
    bool is_in_x = batch_place_of(trace, x).axis >= 0;
    if (follow_one(trace, step, is_in_x ? 0 : 1) || (is_in_x && step->place.axis == axis)) {
        return "it picks among the rows of the batch";
    }
    step->place.axis += !is_in_x                  ? axis
                        : step->place.axis > axis ? step->node->inputs[1]->rank - 1
                                                  : 0;
    return NULL;
}

static const char *follow_reduction(const batch_trace *trace, batch_step *step) {
    const oprun_tensor *x = step->node->inputs[0];
    bool has_one_axis = strcmp(step->node->op->about.name, "argmax") == 0;
    const oprun_value *axes = attr(step->node, has_one_axis ? "axis" : "axes");
    batch_place from = step->place = batch_place_of(trace, x);
    for (int64_t i = 0; i < (has_one_axis ? 1 : axes->count); i++) {
        int64_t axis = axis_of(x, has_one_axis ? axes->integer : axes->integers[i]);
        if (axis == from.axis) {
            return mixes;
        }
        step->place.axis -= axis < from.axis && !attr(step->node, "keep_dims")->integer;
    }
    return has_one_axis || axes->count > 0 ? NULL : mixes;
}

static const char *follow_beside_axis(const batch_trace *trace, batch_step *step) {
    int64_t axis = axis_of(step->node->inputs[0], attr(step->node, "axis")->integer);
    return follow_one(trace, step, 0) || step->place.axis == axis ? mixes : NULL;
}

static const char *follow_layer_norm(const batch_trace *trace, batch_step *step) {
    int64_t axis = axis_of(step->node->inputs[0], attr(step->node, "axis")->integer);
    const char *obstacle = follow_broadcast(trace, step);
    return obstacle ? obstacle : step->place.axis >= axis ? mixes : NULL;
}

static const char *follow_fc(const batch_trace *trace, batch_step *step) {
    int32_t last = step->node->inputs[0]->rank - 1;
    return follow_one(trace, step, 0) || step->place.axis == last ? mixes : NULL;
}

/* Convolution, pooling, losses of each row and plugins' ops: rows in, rows out, on axis 0. */
static const char *follow_rows(const batch_trace *trace, batch_step *step) {
    const graph_node *node = step->node;
    const oprun_tensor *y = node->outputs[0];
    for (int32_t i = 0; i < node->about.input_count; i++) {
        batch_place place = batch_place_of(trace, node->inputs[i]);
        if (place.axis < 0) {
            continue;
        }
        if (place.axis > 0 || y->rank == 0 || y->dims[0] != node->inputs[i]->dims[0] ||
            (step->place.axis == 0 && step->place.outer != place.outer)) {
            return mixes;
        }
        step->place = place;
    }
    return NULL;
}

static const char *follow_layer(const batch_trace *trace, batch_step *step) {
    return follow_one(trace, step, 0) || step->place.axis != 0 ? mixes : NULL;
}

typedef struct batch_rule {
    const char *(*follow)(const batch_trace *trace, batch_step *step);
    const char *ops; /* each between spaces */
    bool has_choices;
} batch_rule;

static const batch_rule rules[] = {
    {follow_broadcast,
     " abs add cast clamp div dropout equal erf exp gelu hard_sigmoid hard_swish identity"
     " leaky_relu log lookup maximum minimum mod mul neg pow relu sigmoid silu softplus sqrt sub"
     " tanh where ",
     false},
    {follow_reshape, " reshape squeeze unsqueeze ", true},
    {follow_fold, " fold ", true},
    {follow_beside_axis, " log_softmax softmax split ", false},
    {follow_reduction, " argmax reduce_max reduce_mean reduce_sum ", false},
    {follow_layer, " bn conv ", false},
    {follow_concat, " concat ", false},
    {follow_expand, " expand ", false},
    {follow_fc, " fc ", false},
    {follow_gather, " gather ", false},
    {follow_layer_norm, " layer_norm ", false},
    {follow_matmul, " matmul ", false},
    {follow_pad, " pad ", false},
    {follow_shape, " shape_of ", false},
    {follow_slice, " strided_slice ", false},
    {follow_transpose, " transpose ", false},
    {follow_rows, NULL, false},
};

const char *batch_follow(const batch_trace *trace, batch_step *step) {
    const graph_node *node = step->node;
    bool reads_batch = false;
    step->place = nowhere;
    step->edit = EDIT_NOTHING;
    for (int32_t i = 0; i < node->about.input_count; i++) {
        reads_batch |= batch_place_of(trace, node->inputs[i]).axis >= 0;
    }
    char word[64];
    snprintf(word, sizeof word, " %.60s ", node->op->about.name);
    const batch_rule *rule = rules;
    while (rule->ops && !strstr(rule->ops, word)) {
        rule++;
    }
    if (step->choice > 0 && !(reads_batch && rule->has_choices)) {
        return mixes;
    }
    return reads_batch ? rule->follow(trace, step) : NULL;
}
