/* Rules for the ops that make, move and pick elements. */
#include "tools/onnx/export_state.h"

enum {
    LARGEST_SPELLED_OUT = 256, /* elements of a constant that has one value for all */
    MOST_PARTS = 65536,
};

static void emit_constant(exporter *state, const char *op) {
    const oprun_tensor *y = &state->node->values->tensor;
    const oprun_value *value = export_attr(state, "value");
    bool has_fixed_shape = !export_attr_varies(state, "shape");
    if (has_fixed_shape && (value->count != 1 || oprun_count(y) <= LARGEST_SPELLED_OUT)) {
        export_constant(state, export_numbers(state, y, value));
    } else if (value->count == 1) {
        export_filled(state, export_shape_attr(state, "shape"), y->type, value);
    } else {
        const char *all = export_constant(state, export_numbers(state, y, value));
        EXPORT_EMIT(state, op, all, export_shape_attr(state, "shape"));
    }
}

static void emit_ones_like(exporter *state, const char *op) {
    export_filled(state, export_emit_with_inputs(state, op), state->node->values->tensor.type,
                  EXPORT_NUMBER(1));
}

static void emit_shape_of(exporter *state, const char *op) {
    int64_t end = export_attr(state, "end")->integer;
    export_emit_with_inputs(state, op);
    export_set_integer(state, "start", export_attr(state, "start")->integer);
    if (end < OPRUN_MAX_RANK) {
        export_set_integer(state, "end", end);
    }
}

static void emit_with_shape(exporter *state, const char *op) {
    EXPORT_EMIT(state, op, export_input(state, 0), export_shape_attr(state, "shape"));
    if (export_attr(state, "allow_zero")->integer) {
        export_set_integer(state, "allowzero", 1);
    }
}

static void emit_flatten(exporter *state, const char *op) {
    int32_t rank = state->node->values->tensor.rank;
    if (rank == 2) {
        export_emit_with_inputs(state, "Flatten");
        return;
    }
    int64_t shape[OPRUN_MAX_RANK] = {0};
    shape[rank - 1] = -1;
    EXPORT_EMIT(state, op, export_input(state, 0), export_integers(state, shape, rank));
}

static void emit_squeeze(exporter *state, const char *op) {
    EXPORT_EMIT(state, op, export_input(state, 0), export_list_attr(state, "axes"));
}

static void emit_unsqueeze(exporter *state, const char *op) {
    const char *axes = export_list_attr(state, "axes");
    EXPORT_EMIT(state, *axes ? op : "Identity", export_input(state, 0), axes);
}

static void emit_transpose(exporter *state, const char *op) {
    const oprun_value *axes = export_attr(state, "axes");
    int64_t order[OPRUN_MAX_RANK];
    for (int64_t i = 0; i < axes->count; i++) {
        order[i] = axes->integers[i] + (axes->integers[i] < 0 ? axes->count : 0);
    }
    export_emit_with_inputs(state, op);
    if (axes->count > 0) {
        export_set_integers(state, "perm", order, axes->count);
    }
}

static const char *one_as_list(exporter *state, const char *name) {
    return export_attr_varies(state, name)
               ? export_conform(state, export_attr_tensor(state, name), OPRUN_I64, 1)
               : export_integers(state, &export_attr(state, name)->integer, 1);
}

static void emit_slice(exporter *state, const char *op) {
    const char *start = one_as_list(state, "start");
    const char *end = one_as_list(state, "end");
    EXPORT_EMIT(state, op, export_input(state, 0), start, end, one_as_list(state, "axis"));
}

static void emit_strided_slice(exporter *state, const char *op) {
    if (export_attr(state, "starts")->count == 0) {
        export_emit_with_inputs(state, "Identity");
        return;
    }
    const char *starts = export_list_attr(state, "starts");
    const char *ends = export_list_attr(state, "ends");
    const char *axes = export_list_attr(state, "axes");
    EXPORT_EMIT(state, op, export_input(state, 0), starts, ends, axes,
                export_list_attr(state, "steps"));
}

/* The same for all parts of one split. */
static const char *split_key(exporter *state, const oprun_tensor *given_sizes) {
    const oprun_value *sizes = export_attr(state, "sizes");
    uint64_t sizes_hash = given_sizes ? name_hash(given_sizes->name) : 0;
    for (int64_t i = 0; i < sizes->count; i++) {
        sizes_hash = name_hash(export_format(state, "%llu %lld", (unsigned long long)sizes_hash,
                                             (long long)sizes->integers[i]));
    }
    return export_format(state, "%lld %lld %llu %s", (long long)export_attr(state, "axis")->integer,
                         (long long)export_attr(state, "parts")->integer,
                         (unsigned long long)sizes_hash, export_input(state, 0));
}

/* oprun has a node for each part, and ONNX one for all. */
static void emit_split(exporter *state, const char *op) {
    int64_t part = export_attr(state, "part")->integer;
    int64_t size_count = export_attr(state, "sizes")->count;
    int64_t count = size_count > 0 ? size_count : export_attr(state, "parts")->integer;
    const char *key = split_key(state, export_attr_tensor(state, "sizes"));
    export_node *split = names_get(&state->splits, key);
    if (!split && count > MOST_PARTS) {
        export_refuse(state, "it has too many parts to list");
        return;
    }
    if (!split) {
        EXPORT_EMIT(state, op, export_input(state, 0), export_list_attr(state, "sizes"));
        export_set_integer(state, "axis", export_attr(state, "axis")->integer);
        if (size_count == 0) {
            export_set_integer(state, "num_outputs", count);
        }
        for (int64_t i = 1; i < count; i++) {
            export_add_output(
                state, export_fresh_name(state, export_format(state, "part%lld", (long long)i)));
        }
        export_keep_outputs(state);
        split = state->last;
        export_put(state, &state->splits, key, split);
    }
    if (state->lacks_memory) {
        return;
    }
    if (names_get(&state->stored_nodes, split->outputs.items[part])) {
        EXPORT_EMIT(state, "Identity", split->outputs.items[part]);
    } else {
        split->outputs.items[part] = (void *)export_output(state, 0);
    }
}

static const char *indices(exporter *state, int32_t index) {
    const oprun_tensor *ids = state->node->inputs[index];
    return ids->type == OPRUN_I32 ? ids->name : export_cast(state, ids->name, ids->type, OPRUN_I64);
}

static void emit_gather(exporter *state, const char *op) {
    EXPORT_EMIT(state, op, export_input(state, 0), indices(state, 1));
    export_set_integer(state, "axis", export_attr(state, "axis")->integer);
}

static void emit_lookup(exporter *state, const char *op) {
    const char *table = export_shape_attr(state, "table");
    EXPORT_EMIT(state, op, table, indices(state, 0));
}

static void emit_pad(exporter *state, const char *op) {
    const char *pads = export_shape_attr(state, "pads");
    const char *value = export_scalar_attr(state, "value", state->node->values->tensor.type);
    EXPORT_EMIT(state, op, export_input(state, 0), pads, value, export_list_attr(state, "axes"));
    export_set_text(state, "mode", export_attr(state, "mode")->text);
}

const export_rule export_layout_rules[] = {
    {"constant", "Reshape", emit_constant, 0},
    {"ones_like", "Shape", emit_ones_like, 0},
    {"shape_of", "Shape", emit_shape_of, 0},
    {"identity", "Identity", NULL, 0},
    {"detach", "Identity", NULL, 0},
    {"copy", "Identity", NULL, 0},
    {"reshape", "Reshape", emit_with_shape, 0},
    {"expand", "Expand", emit_with_shape, 0},
    {"flatten", "Reshape", emit_flatten, 0},
    {"fold", "Flatten", export_emit_along_axis, 0},
    {"squeeze", "Squeeze", emit_squeeze, 0},
    {"unsqueeze", "Unsqueeze", emit_unsqueeze, 0},
    {"transpose", "Transpose", emit_transpose, 0},
    {"concat", "Concat", export_emit_along_axis, 0},
    {"slice", "Slice", emit_slice, 0},
    {"strided_slice", "Slice", emit_strided_slice, 0},
    {"split", "Split", emit_split, 0},
    {"gather", "Gather", emit_gather, 0},
    {"embedding", "Gather", emit_gather, 0},
    {"lookup", "Gather", emit_lookup, 0},
    {"pad", "Pad", emit_pad, 0},
    {0},
};
