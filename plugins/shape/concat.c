/* concat. In memory the whole tensor is a series of rows, each made of one run from every part. */
#include "shape.h"

enum {
    ATTR_AXIS,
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

const oprun_op concat_op = {
    .size = sizeof(oprun_op),
    .autocast = OPRUN_AUTOCAST_FOLLOW,
    .name = "concat",
    .help = "Joins tensors end to end along one axis.",
    .inputs = OPRUN_PORTS({.name = "x", .flags = OPRUN_PORT_VARIADIC}),
    .outputs = OPRUN_PORTS({.name = "y"}),
    .attrs =
        OPRUN_ATTRS({.name = "axis", .type = OPRUN_ATTR_INT, .help = "the axis to join along"}),
    .shape = concat_shape,
    .gradient = concat_gradient,
};

static void join_range(const oprun_call *call, int64_t first, int64_t end, void *context) {
    (void)context;
    const oprun_tensor *y = call->outputs[0];
    int32_t axis = kit_axis(y, call->attrs[ATTR_AXIS].integer);
    int64_t inner = elements_inside(y, axis);
    int64_t width = inner * y->dims[axis];
    int64_t bytes = (int64_t)oprun_type_bytes(y->type);
    for (int64_t row = first / width; row * width < end; row++) {
        int64_t start = row * width;
        for (int32_t index = 0; index < call->node->input_count; index++) {
            const oprun_tensor *part = call->inputs[index];
            int64_t run = inner * part->dims[axis];
            int64_t from = kit_max(start, first);
            int64_t count = kit_min(start + run, end) - from;
            if (count > 0) {
                copy_bytes((char *)y->data + from * bytes,
                           (const char *)part->data + (row * run + from - start) * bytes,
                           count * bytes);
            }
            start += run;
        }
    }
    oprun_wrote(call, 0, first, end - first);
}

static oprun_status run(const oprun_call *call, oprun_error *error) {
    (void)error;
    kit_for_ranges(call, oprun_count(call->outputs[0]), KIT_GRAIN, join_range, NULL);
    return OPRUN_OK;
}

/* Copying cannot be done faster; the fast kernel only spares the changes of layout. */
const oprun_kernel concat_reference = {KIT_REFERENCE_KERNEL("concat"), .run = run};
const oprun_kernel concat_fast = {COPYING_KERNEL("concat"), .query = keep_layout, .run = run};
