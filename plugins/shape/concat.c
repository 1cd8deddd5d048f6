/* concat and slice, which undo each other. In memory the whole tensor is a series of rows, each
 * made of one run from every part. */
#include "shape.h"

enum {
    ATTR_AXIS,
    ATTR_START,
    ATTR_END,
};

static oprun_status check_part(const oprun_tensor *part, const oprun_tensor *other, int32_t axis,
                               oprun_error *error) {
    oprun_tensor widened = *part;
    widened.dims[axis] = other->dims[axis];
    if (part->type != other->type || !oprun_same_shape(&widened, other)) {
        return oprun_fail(error, OPRUN_INVALID, "%s and %s may differ only along axis %d",
                          oprun_shape(other).text, oprun_shape(part).text, axis);
    }
    return OPRUN_OK;
}

static oprun_status concat_shape(const oprun_node *node, oprun_tensor *const *outputs,
                                 oprun_error *error) {
    const oprun_tensor *first = node->inputs[0];
    oprun_tensor *y = outputs[0];
    OPRUN_TRY(kit_check_axis(first, node->attrs[ATTR_AXIS].integer, error));
    int32_t axis = kit_axis(first, node->attrs[ATTR_AXIS].integer);
    oprun_like(y, first);
    for (int32_t index = 1; index < node->input_count; index++) {
        const oprun_tensor *part = node->inputs[index];
        OPRUN_TRY(check_part(part, first, axis, error));
        y->dims[axis] += part->dims[axis];
        OPRUN_TRY(kit_set_dims(y, y->dims, y->rank, error));
        if (y->batch_axis == OPRUN_NO_AXIS) {
            y->batch_axis = part->batch_axis;
        }
        if (y->batch_axis == axis) {
            y->batch_axis = OPRUN_NO_AXIS;
        }
    }
    return OPRUN_OK;
}

static oprun_status concat_gradient(oprun_builder *builder, const oprun_node *node,
                                    const oprun_tensor *const *output_gradients,
                                    const oprun_tensor **out_input_gradients, oprun_error *error) {
    (void)error;
    oprun_setting settings[] = {{"start", {.integer = 0}}, {"end", {.integer = 0}}, {0}};
    for (int32_t index = 0; index < node->input_count; index++) {
        const oprun_tensor *part = node->inputs[index];
        settings[0].value.integer = settings[1].value.integer;
        settings[1].value.integer += part->dims[kit_axis(part, node->attrs[ATTR_AXIS].integer)];
        out_input_gradients[index] =
            oprun_output(OPRUN_EMIT_NODE(builder, "slice", node, settings, output_gradients[0]), 0);
    }
    return OPRUN_OK;
}

/* As in Python, a negative bound counts from the end, and one beyond the axis stops at it. */
static int64_t slice_bound(const oprun_tensor *whole, const oprun_value *attrs, int32_t attr) {
    int64_t size = whole->dims[kit_axis(whole, attrs[ATTR_AXIS].integer)];
    int64_t bound = attrs[attr].integer;
    return bound < 0 ? kit_max(bound + size, 0) : kit_min(bound, size);
}

/* The whole is the last input of both slice and its gradient op. */
static oprun_status slice_shape(const oprun_node *node, oprun_tensor *const *outputs,
                                oprun_error *error) {
    const oprun_tensor *x = node->inputs[node->input_count - 1];
    oprun_tensor *y = outputs[0];
    OPRUN_TRY(kit_check_axis(x, node->attrs[ATTR_AXIS].integer, error));
    int32_t axis = kit_axis(x, node->attrs[ATTR_AXIS].integer);
    int64_t start = slice_bound(x, node->attrs, ATTR_START);
    oprun_like(y, x);
    y->dims[axis] = kit_max(slice_bound(x, node->attrs, ATTR_END) - start, 0);
    if (y->batch_axis == axis && start > 0) {
        y->batch_axis = OPRUN_NO_AXIS;
    }
    return OPRUN_OK;
}

static oprun_status slice_gradient(oprun_builder *builder, const oprun_node *node,
                                   const oprun_tensor *const *output_gradients,
                                   const oprun_tensor **out_input_gradients, oprun_error *error) {
    (void)error;
    out_input_gradients[0] =
        OPRUN_EMIT(builder, "slice_grad", node, output_gradients[0], node->inputs[0]);
    return OPRUN_OK;
}

static oprun_status slice_grad_shape(const oprun_node *node, oprun_tensor *const *outputs,
                                     oprun_error *error) {
    const oprun_tensor *dy = node->inputs[0];
    OPRUN_TRY(slice_shape(node, outputs, error));
    if (dy->type != outputs[0]->type || !oprun_same_shape(dy, outputs[0])) {
        return oprun_fail(error, OPRUN_INVALID, "dy is %s, but the slice is %s",
                          oprun_shape(dy).text, oprun_shape(outputs[0]).text);
    }
    return kit_shape_like_last(node, outputs, error);
}

const oprun_op concat_op = {
    .size = sizeof(oprun_op),
    .autocast = OPRUN_AUTOCAST_FOLLOW,
    .name = "concat",
    .help = "Joins tensors end to end along one axis.",
    .inputs = KIT_PORTS({.name = "x", .flags = OPRUN_PORT_VARIADIC}),
    .outputs = KIT_PORTS({.name = "y"}),
    .attrs = KIT_ATTRS({.name = "axis", .type = OPRUN_ATTR_INT, .help = "the axis to join along"}),
    .shape = concat_shape,
    .gradient = concat_gradient,
};

static const oprun_attr slice_attrs[] = {
    {.name = "axis", .type = OPRUN_ATTR_INT, .help = "the axis to cut"},
    {.name = "start", .type = OPRUN_ATTR_INT, .fallback = "0", .help = "the first index kept"},
    {.name = "end",
     .type = OPRUN_ATTR_INT,
     .fallback = "9223372036854775807",
     .help = "the first index left out"},
    {0},
};

const oprun_op slice_op = {
    .size = sizeof(oprun_op),
    .autocast = OPRUN_AUTOCAST_FOLLOW,
    .name = "slice",
    .help = "x[start:end] along one axis, as in Python.",
    .inputs = KIT_PORTS({.name = "x"}),
    .outputs = KIT_PORTS({.name = "y"}),
    .attrs = slice_attrs,
    .shape = slice_shape,
    .gradient = slice_gradient,
};

const oprun_op slice_grad_op = {
    .size = sizeof(oprun_op),
    .name = "slice_grad",
    .inputs = KIT_PORTS({.name = "dy"}, {.name = "x", .flags = OPRUN_PORT_SHAPE_ONLY}),
    .outputs = KIT_PORTS({.name = "dx"}),
    .attrs = slice_attrs,
    .shape = slice_grad_shape,
};

typedef struct joint {
    int32_t axis;
    int64_t inner; /* elements that lie inside the axis in the output's memory */
    int64_t width; /* of a row of the output */
    int64_t bytes; /* of an element */
} joint;

static joint joint_of(const oprun_call *call) {
    const oprun_tensor *output = call->outputs[0];
    joint at = {.axis = kit_axis(output, call->attrs[ATTR_AXIS].integer),
                .inner = 1,
                .bytes = (int64_t)oprun_type_bytes(output->type)};
    for (int32_t position = output->rank - 1; kit_axis_at(output, position) != at.axis;
         position--) {
        at.inner *= output->dims[kit_axis_at(output, position)];
    }
    at.width = at.inner * output->dims[at.axis];
    return at;
}

/* Copies `run` elements from `source` in a part to `start` in the whole, as far as they fall in
 * [first, end) there. */
static void copy_overlap(joint at, const oprun_tensor *part, int64_t source, int64_t run,
                         int64_t start, int64_t first, int64_t end, char *out_whole) {
    int64_t from = kit_max(start, first);
    int64_t count = kit_min(start + run, end) - from;
    if (count > 0) {
        memcpy(out_whole + from * at.bytes,
               (const char *)part->data + (source + from - start) * at.bytes,
               (size_t)(count * at.bytes));
    }
}

/* Each of these writes elements [first, end) of the output. */

static void join_range(const oprun_call *call, int64_t first, int64_t end, void *context) {
    (void)context;
    joint at = joint_of(call);
    char *y = call->outputs[0]->data;
    for (int64_t row = first / at.width; row * at.width < end; row++) {
        int64_t start = row * at.width;
        for (int32_t index = 0; index < call->node->input_count; index++) {
            const oprun_tensor *part = call->inputs[index];
            int64_t run = at.inner * part->dims[at.axis];
            copy_overlap(at, part, row * run, run, start, first, end, y);
            start += run;
        }
    }
    oprun_wrote(call, 0, first, end - first);
}

static void slice_range(const oprun_call *call, int64_t first, int64_t end, void *context) {
    (void)context;
    joint at = joint_of(call);
    const oprun_tensor *x = call->inputs[0];
    int64_t start = slice_bound(x, call->attrs, ATTR_START);
    char *y = call->outputs[0]->data;
    for (int64_t index = first; index < end;) {
        int64_t column = index % at.width;
        int64_t count = kit_min(at.width - column, end - index);
        int64_t slab = index / at.width * x->dims[at.axis] + start;
        memcpy(y + index * at.bytes, (const char *)x->data + (slab * at.inner + column) * at.bytes,
               (size_t)(count * at.bytes));
        index += count;
    }
    oprun_wrote(call, 0, first, end - first);
}

static void surround_range(const oprun_call *call, int64_t first, int64_t end, void *context) {
    (void)context;
    joint at = joint_of(call);
    const oprun_tensor *dy = call->inputs[0];
    int64_t offset = at.inner * slice_bound(call->outputs[0], call->attrs, ATTR_START);
    int64_t run = at.inner * dy->dims[at.axis];
    char *dx = call->outputs[0]->data;
    memset(dx + first * at.bytes, 0, (size_t)((end - first) * at.bytes));
    for (int64_t row = first / at.width; row * at.width < end; row++) {
        copy_overlap(at, dy, row * run, run, row * at.width + offset, first, end, dx);
    }
    oprun_wrote(call, 0, first, end - first);
}

static oprun_status join_run(const oprun_call *call, oprun_error *error) {
    (void)error;
    kit_for_ranges(call, oprun_count(call->outputs[0]), KIT_GRAIN, join_range, NULL);
    return OPRUN_OK;
}

static oprun_status slice_run(const oprun_call *call, oprun_error *error) {
    (void)error;
    kit_for_ranges(call, oprun_count(call->outputs[0]), KIT_GRAIN, slice_range, NULL);
    return OPRUN_OK;
}

static oprun_status surround_run(const oprun_call *call, oprun_error *error) {
    (void)error;
    kit_for_ranges(call, oprun_count(call->outputs[0]), KIT_GRAIN, surround_range, NULL);
    return OPRUN_OK;
}

static bool keep_layout(const oprun_node *node, oprun_needs *out_needs) {
    kit_ask_layout(node, kit_arriving_layout(node), out_needs);
    return true;
}

/* Copying cannot be done faster; the fast kernels only spare the changes of layout. */
#define LAYOUT_KERNEL(op_name, run_function)                                                       \
    {                                                                                              \
        .size = sizeof(oprun_kernel), .op = (op_name), .name = "fast", .priority = 10,             \
        .query = keep_layout, .run = (run_function)                                                \
    }

const oprun_kernel concat_reference = {KIT_REFERENCE_KERNEL("concat"), .run = join_run};
const oprun_kernel slice_reference = {KIT_REFERENCE_KERNEL("slice"), .run = slice_run};
const oprun_kernel slice_grad_reference = {KIT_REFERENCE_KERNEL("slice_grad"), .run = surround_run};
const oprun_kernel concat_fast = LAYOUT_KERNEL("concat", join_run);
const oprun_kernel slice_fast = LAYOUT_KERNEL("slice", slice_run);
const oprun_kernel slice_grad_fast = LAYOUT_KERNEL("slice_grad", surround_run);
