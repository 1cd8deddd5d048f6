/* The kernels of gather, and the reference kernels of gather_grad and pad_grad. */
#include "collect.h"

static oprun_status check_indices(const oprun_call *call, const oprun_tensor *x, int32_t axis,
                                  const oprun_tensor *indices, oprun_error *error) {
    long long size = x->dims[axis];
    for (int64_t at = 0, count = oprun_count(indices); at < count; at++) {
        long long index = oprun_load_integer(indices, at);
        if (index < -size || index >= size) {
            oprun_shape_text position = kit_position(indices, at);
            call->blame_row(
                call, indices->batch_axis == 0 ? at / oprun_span(indices, 1, indices->rank) : -1);
            return oprun_fail(error, OPRUN_INVALID,
                              "index %lld at %s is out of range: axis %d of %s has %lld entries",
                              index, position.text, axis, oprun_shape(x).text, size);
        }
    }
    return OPRUN_OK;
}

oprun_status picking_of(const oprun_call *call, picking *out_picking, oprun_error *error) {
    const oprun_tensor *x = oprun_is_op(call->node, "gather") ? call->inputs[0] : call->outputs[0];
    int32_t axis = kit_axis(x, call->attrs[0].integer);
    *out_picking = (picking){.size = x->dims[axis], .inner = elements_inside(x, axis)};
    if (oprun_is_op(call->node, "pad_grad")) {
        out_picking->picks = call->inputs[0]->dims[axis];
        out_picking->place = pad_grad_placement(call->node);
        return OPRUN_OK;
    }
    out_picking->indices = call->inputs[call->node->input_count - 1];
    out_picking->picks = oprun_count(out_picking->indices);
    return check_indices(call, x, axis, out_picking->indices, error);
}

bool picking_query(const oprun_node *node, oprun_needs *out_needs) {
    /* Indices of any other rank move the axes after them, the channels among them. */
    if (node->input_count == 1 || node->inputs[node->input_count - 1]->rank == 1) {
        keep_layout(node, out_needs);
    }
    return true;
}

/* Where x has what y has at `index`. */
static int64_t picked_element(const picking *rows, int64_t index) {
    int64_t row = index / rows->inner;
    return (row / rows->picks * rows->size + picked_row(rows, row % rows->picks)) * rows->inner +
           index % rows->inner;
}

static oprun_status gather_reference_run(const oprun_call *call, oprun_error *error) {
    picking rows;
    OPRUN_TRY(picking_of(call, &rows, error));
    const oprun_tensor *y = call->outputs[0];
    int64_t bytes = (int64_t)oprun_type_bytes(y->type);
    for (int64_t index = 0, count = oprun_count(y); index < count; index++) {
        memcpy((char *)y->data + index * bytes,
               (const char *)call->inputs[0]->data + picked_element(&rows, index) * bytes,
               (size_t)bytes);
    }
    return OPRUN_OK;
}

static oprun_status collect_reference_run(const oprun_call *call, oprun_error *error) {
    picking rows;
    OPRUN_TRY(picking_of(call, &rows, error));
    const oprun_tensor *dy = call->inputs[0];
    const oprun_tensor *dx = call->outputs[0];
    for (int64_t index = 0, count = oprun_count(dx); index < count; index++) {
        oprun_store(dx, index, 0);
    }
    for (int64_t index = 0, count = oprun_count(dy); index < count; index++) {
        int64_t target = picked_element(&rows, index);
        oprun_store(dx, target, oprun_load(dx, target) + oprun_load(dy, index));
    }
    return OPRUN_OK;
}

static void gather_range(const oprun_call *call, int64_t first, int64_t end, void *context) {
    const picking rows = *(const picking *)context;
    const char *x = call->inputs[0]->data;
    char *y = call->outputs[0]->data;
    int64_t bytes = (int64_t)oprun_type_bytes(call->outputs[0]->type);
    int64_t column = first % rows.inner;
    int64_t pick = first / rows.inner % rows.picks;
    int64_t top = first / rows.inner / rows.picks * rows.size;
    for (int64_t index = first; index < end; column = 0) {
        int64_t count = kit_min(rows.inner - column, end - index);
        int64_t from = (top + picked_row(&rows, pick)) * rows.inner + column;
        copy_bytes(y + index * bytes, x + from * bytes, count * bytes);
        index += count;
        if (++pick == rows.picks) {
            pick = 0;
            top += rows.size;
        }
    }
    oprun_wrote(call, 0, first, end - first);
}

static oprun_status gather_fast_run(const oprun_call *call, oprun_error *error) {
    picking rows;
    OPRUN_TRY(picking_of(call, &rows, error));
    kit_for_ranges(call, oprun_count(call->outputs[0]), KIT_GRAIN, gather_range, &rows);
    return OPRUN_OK;
}

const oprun_kernel gather_reference = {KIT_REFERENCE_KERNEL("gather"), .run = gather_reference_run};
const oprun_kernel gather_fast = {COPYING_KERNEL("gather"), .query = picking_query,
                                  .run = gather_fast_run};
const oprun_kernel gather_grad_reference = {KIT_REFERENCE_KERNEL("gather_grad"),
                                            .run = collect_reference_run};
const oprun_kernel pad_grad_reference = {KIT_REFERENCE_KERNEL("pad_grad"),
                                         .run = collect_reference_run};
