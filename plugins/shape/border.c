/* The kernels of pad and slice_grad. */
#include "border.h"
#include "strided.h"

typedef struct border {
    placement along[OPRUN_MAX_RANK];
    kit_strides strides; /* of the input */
    kit_element constant;
    int64_t bytes;
    /* In memory the output is lines of cells. A line runs along the innermost axis that changes,
     * which stands at `position`, and a cell is all that lies inside one index of it. */
    int32_t position;
    int64_t cell;
} border;

static border border_of(const oprun_node *node) {
    const oprun_tensor *x = node->inputs[0];
    const oprun_tensor *y = node->outputs[0];
    border job = {.strides = kit_strides_of(x, x->rank),
                  .bytes = (int64_t)oprun_type_bytes(y->type),
                  .position = OPRUN_NO_AXIS};
    bool is_pad = oprun_is_op(node, "pad");
    cut kept = {0};
    if (is_pad) {
        oprun_store(&(oprun_tensor){.type = y->type, .data = &job.constant}, 0,
                    node->attrs[PAD_VALUE].real);
    } else {
        kept = cut_of(node);
    }
    for (int32_t position = 0; position < y->rank; position++) {
        int32_t axis = kit_axis_at(y, position);
        cut_axis along = kept.along[axis];
        placement place =
            is_pad ? pad_placement(node, axis)
                   : (placement){0, along.count, along.start, along.step, BORDER_CONSTANT};
        if (place.count != x->dims[axis] || place.count != y->dims[axis] || place.step != 1) {
            job.position = position;
        }
        job.along[axis] = place;
    }
    return job;
}

/* Where the input has what the output shows at `index`, which counts through the axes before
 * position `end`; -1 for the constant. */
static int64_t source_of(const border *job, const oprun_tensor *y, int32_t end, int64_t index) {
    int64_t offset = 0;
    for (int32_t position = end - 1; position >= 0; position--) {
        int32_t axis = kit_axis_at(y, position);
        int64_t from = placed_at(&job->along[axis], index % y->dims[axis]);
        if (from < 0) {
            return -1;
        }
        offset += from * job->strides.along[axis];
        index /= y->dims[axis];
    }
    return offset;
}

static oprun_status reference_run(const oprun_call *call, oprun_error *error) {
    (void)error;
    border job = border_of(call->node);
    const oprun_tensor *y = call->outputs[0];
    const char *x = call->inputs[0]->data;
    for (int64_t index = 0, count = oprun_count(y); index < count; index++) {
        int64_t from = source_of(&job, y, y->rank, index);
        memcpy((char *)y->data + index * job.bytes,
               from < 0 ? (const char *)&job.constant : x + from * job.bytes, (size_t)job.bytes);
    }
    return OPRUN_OK;
}

/* Copies what elements [first, end) of a line take from the input's line. */
static void place_line(const border *job, const placement *place, const char *source, char *line,
                       int64_t first, int64_t end) {
    int64_t inside_end = (place->start + place->count) * job->cell;
    if (place->mode == BORDER_CONSTANT && place->step == 1) {
        first = kit_max(first, place->start * job->cell);
        end = kit_min(end, inside_end);
    }
    while (first < end) {
        int64_t cell = first / job->cell;
        bool is_inside = place->step == 1 && cell >= place->start && first < inside_end;
        int64_t count = kit_min(is_inside ? inside_end : (cell + 1) * job->cell, end) - first;
        int64_t from = placed_at(place, cell);
        if (from >= 0) {
            copy_bytes(line + first * job->bytes,
                       source + (first + (from - cell) * job->cell) * job->bytes,
                       count * job->bytes);
        }
        first += count;
    }
}

static void place_range(const oprun_call *call, int64_t first, int64_t end, void *context) {
    const border *job = context;
    const oprun_tensor *y = call->outputs[0];
    const placement *place = &job->along[kit_axis_at(y, job->position)];
    int64_t width = y->dims[kit_axis_at(y, job->position)] * job->cell;
    if (place->mode == BORDER_CONSTANT) {
        repeat_element((char *)y->data + first * job->bytes, &job->constant, end - first,
                       job->bytes);
    }
    for (int64_t line = first / width; oprun_count(call->inputs[0]) > 0 && line * width < end;
         line++) {
        int64_t source = source_of(job, y, job->position, line);
        int64_t start = line * width;
        if (source >= 0) {
            place_line(job, place, (const char *)call->inputs[0]->data + source * job->bytes,
                       (char *)y->data + start * job->bytes, kit_max(first - start, 0),
                       kit_min(end - start, width));
        }
    }
    oprun_wrote(call, 0, first, end - first);
}

static bool fast_query(const oprun_node *node, oprun_needs *out_needs) {
    out_needs->is_view = border_of(node).position == OPRUN_NO_AXIS;
    return keep_layout(node, out_needs);
}

static oprun_status fast_run(const oprun_call *call, oprun_error *error) {
    const oprun_tensor *y = call->outputs[0];
    border job = border_of(call->node);
    if (job.position == OPRUN_NO_AXIS) {
        return view_run(call, error);
    }
    job.cell = elements_inside(y, kit_axis_at(y, job.position));
    kit_for_ranges(call, oprun_count(y), KIT_GRAIN, place_range, &job);
    return OPRUN_OK;
}

const oprun_kernel pad_reference = {KIT_REFERENCE_KERNEL("pad"), .run = reference_run};
const oprun_kernel slice_grad_reference = {KIT_REFERENCE_KERNEL("slice_grad"),
                                           .run = reference_run};
const oprun_kernel pad_fast = {COPYING_KERNEL("pad"), .query = fast_query, .run = fast_run};
const oprun_kernel slice_grad_fast = {COPYING_KERNEL("slice_grad"), .query = fast_query,
                                      .run = fast_run};
