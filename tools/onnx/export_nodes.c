/* Reading the node at hand, and making ONNX's nodes, attributes and constants. */
#include "core/base/memory.h"
#include "core/plugin/attrs.h"
#include "tools/onnx/export_state.h"

#include <oprun/element.h>

void *export_allocate(exporter *state, size_t count, size_t size) {
    void *block = pool_allocate(&state->pool, count, size);
    state->lacks_memory |= !block;
    return block;
}

const char *export_checked(exporter *state, const char *text) {
    state->lacks_memory |= !text;
    return text ? text : "";
}

void export_push(exporter *state, list *items, const void *item) {
    state->lacks_memory |= !item || !list_push(&state->pool, items, item);
}

void export_put(exporter *state, name_table *table, const char *name, const void *item) {
    state->lacks_memory |= !names_put(&state->pool, table, name, item);
}

const char *export_fresh_name(exporter *state, const char *hint) {
    const char *base = export_format(state, "%s/%s", state->node->about.name, hint);
    const char *name = base;
    for (int number = 2; !state->lacks_memory && names_get(&state->taken, name); number++) {
        name = export_format(state, "%s_%d", base, number);
    }
    export_put(state, &state->taken, name, name);
    return name;
}

int32_t export_type(int32_t type) {
    static const int32_t types[] = {
        [OPRUN_F32] = ONNX__TENSOR_PROTO__DATA_TYPE__FLOAT,
        [OPRUN_F64] = ONNX__TENSOR_PROTO__DATA_TYPE__DOUBLE,
        [OPRUN_F16] = ONNX__TENSOR_PROTO__DATA_TYPE__FLOAT16,
        [OPRUN_BF16] = ONNX__TENSOR_PROTO__DATA_TYPE__BFLOAT16,
        [OPRUN_I64] = ONNX__TENSOR_PROTO__DATA_TYPE__INT64,
        [OPRUN_I32] = ONNX__TENSOR_PROTO__DATA_TYPE__INT32,
        [OPRUN_U8] = ONNX__TENSOR_PROTO__DATA_TYPE__UINT8,
        [OPRUN_BOOL] = ONNX__TENSOR_PROTO__DATA_TYPE__BOOL,
    };
    return types[type];
}

Onnx__TensorProto *export_tensor(exporter *state, const oprun_tensor *tensor) {
    Onnx__TensorProto *proto = EXPORT_NEW(state, Onnx__TensorProto, 1);
    int64_t *dims = EXPORT_NEW(state, int64_t, OPRUN_MAX_RANK);
    if (!proto || !dims) {
        return NULL;
    }
    onnx__tensor_proto__init(proto);
    proto->name = (char *)tensor->name;
    proto->has_data_type = true;
    proto->data_type = export_type(tensor->type);
    proto->n_dims = (size_t)tensor->rank;
    proto->dims = memcpy(dims, tensor->dims, sizeof tensor->dims);
    proto->has_raw_data = true;
    proto->raw_data = (ProtobufCBinaryData){oprun_bytes(tensor), tensor->data};
    return proto;
}

const char *export_input(const exporter *state, int32_t index) {
    const graph_node *node = state->node;
    return index < node->about.input_count && node->inputs[index] ? node->inputs[index]->name : "";
}

const char *export_output(exporter *state, int32_t index) {
    const char *name =
        json_string_value(json_array_get(json_object_get(state->stored, "outputs"), (size_t)index));
    state->has_named_result |= index == 0;
    /* A value that was chosen as an input is no longer this node's to give. */
    LIST_EACH (const char, input, &state->options->inputs) {
        name = name && strcmp(input, name) == 0 ? NULL : name;
    }
    return name ? name : export_fresh_name(state, state->node->op->about.outputs[index].name);
}

const oprun_value *export_attr(const exporter *state, const char *name) {
    static const oprun_value absent = {.text = ""};
    int32_t index = attrs_find(state->node->op->about.attrs, name);
    return index >= 0 ? &state->node->about.attrs[index] : &absent;
}

static const char *tensor_behind(const exporter *state, const char *attr) {
    return attr_tensor(json_object_get(json_object_get(state->stored, "attrs"), attr));
}

const oprun_tensor *export_attr_tensor(exporter *state, const char *name) {
    const char *tensor = tensor_behind(state, name);
    if (!tensor) {
        return NULL;
    }
    export_push(state, &state->passed_attrs, name);
    return &graph_find(state->built, tensor)->tensor;
}

/* An attribute takes a tensor's elements whatever its type and rank; ONNX is stricter. */
const char *export_conform(exporter *state, const oprun_tensor *tensor, int32_t type,
                           int32_t rank) {
    const char *name = export_cast(state, tensor->name, tensor->type, type);
    if (tensor->rank == rank) {
        return name;
    }
    const char *shape = export_integers(state, (const int64_t[]){-1}, rank);
    return EXPORT_EMIT(state, "Reshape", name, shape);
}

bool export_attr_varies(const exporter *state, const char *name) {
    const char *tensor = tensor_behind(state, name);
    return tensor && names_get(&state->varying, tensor);
}

const char *export_shape_attr(exporter *state, const char *name) {
    const oprun_tensor *tensor = export_attr_tensor(state, name);
    const oprun_value *value = export_attr(state, name);
    return tensor ? export_conform(state, tensor, OPRUN_I64, 1)
                  : export_integers(state, value->integers, value->count);
}

const char *export_list_attr(exporter *state, const char *name) {
    const char *values = export_shape_attr(state, name);
    return export_attr(state, name)->count > 0 ? values : "";
}

const char *export_scalar_attr(exporter *state, const char *name, int32_t type) {
    const oprun_tensor *tensor = export_attr_tensor(state, name);
    return tensor ? export_conform(state, tensor, type, 0)
                  : export_scalar(state, type, export_attr(state, name)->real);
}

void export_refuse(exporter *state, const char *reason) {
    state->problem = state->problem ? state->problem : reason;
}

const char *export_emit(exporter *state, const char *op, const char *const *inputs, size_t count) {
    export_node *node = state->last = EXPORT_NEW(state, export_node, 1);
    if (!node) {
        return "";
    }
    onnx__node_proto__init(&node->proto);
    node->proto.op_type = (char *)op;
    node->source = state->node;
    while (count > 0 && *inputs[count - 1] == '\0') {
        count--;
    }
    for (size_t i = 0; i < count; i++) {
        export_push(state, &node->inputs, inputs[i]);
    }
    const char *name = export_fresh_name(state, op);
    export_push(state, &node->outputs, name);
    export_push(state, &state->nodes, node);
    return name;
}

const char *export_emit_with_inputs(exporter *state, const char *op) {
    int32_t count = state->node->about.input_count;
    const char **inputs = EXPORT_NEW(state, const char *, count);
    for (int32_t i = 0; inputs && i < count; i++) {
        inputs[i] = export_input(state, i);
    }
    return export_emit(state, op, inputs, inputs ? (size_t)count : 0);
}

void export_emit_along_axis(exporter *state, const char *op) {
    export_emit_with_inputs(state, op);
    export_set_integer(state, "axis", export_attr(state, "axis")->integer);
}

Onnx__TensorProto *export_numbers(exporter *state, const oprun_tensor *like,
                                  const oprun_value *numbers) {
    oprun_tensor tensor = *like;
    tensor.name = NULL;
    tensor.data = export_allocate(state, (size_t)oprun_count(like), oprun_type_bytes(like->type));
    for (int64_t i = 0, end = oprun_count(like); tensor.data && i < end; i++) {
        int64_t item = numbers->count == 1 ? 0 : i;
        if (tensor.type == OPRUN_I64 && numbers->integers) {
            ((int64_t *)tensor.data)[i] = numbers->integers[item];
        } else {
            oprun_store(&tensor, i, numbers->reals[item]);
        }
    }
    return tensor.data ? export_tensor(state, &tensor) : NULL;
}

static void set_value(exporter *state, Onnx__TensorProto *tensor) {
    Onnx__AttributeProto *attribute =
        export_set(state, "value", ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__TENSOR);
    if (attribute) {
        attribute->t = tensor;
    }
}

/* A node rather than an initializer, which whoever fine-tunes the file would take for a weight. */
const char *export_constant(exporter *state, Onnx__TensorProto *tensor) {
    const char *name = export_emit(state, "Constant", NULL, 0);
    set_value(state, tensor);
    return name;
}

const char *export_scalar(exporter *state, int32_t type, double value) {
    const oprun_tensor like = tensor_scalar(NULL, type);
    return export_constant(state, export_numbers(state, &like, EXPORT_NUMBER(value)));
}

static int64_t *copy_integers(exporter *state, const int64_t *values, int64_t count) {
    int64_t *copy = EXPORT_NEW(state, int64_t, count);
    for (int64_t i = 0; copy && i < count; i++) {
        copy[i] = values[i];
    }
    return copy;
}

const char *export_integers(exporter *state, const int64_t *values, int64_t count) {
    const oprun_tensor tensor = {
        .type = OPRUN_I64, .rank = 1, .dims = {count}, .data = copy_integers(state, values, count)};
    return export_constant(state, export_tensor(state, &tensor));
}

const char *export_filled(exporter *state, const char *shape, int32_t type,
                          const oprun_value *number) {
    const oprun_tensor like = {.type = type, .rank = 1, .dims = {1}};
    const char *name = EXPORT_EMIT(state, "ConstantOfShape", shape);
    set_value(state, export_numbers(state, &like, number));
    return name;
}

const char *export_cast(exporter *state, const char *name, int32_t from, int32_t to) {
    if (from != to) {
        name = EXPORT_EMIT(state, "Cast", name);
        export_set_integer(state, "to", export_type(to));
    }
    return name;
}

void export_add_output(exporter *state, const char *name) {
    if (state->last) {
        export_push(state, &state->last->outputs, name);
    }
}

void export_keep_outputs(exporter *state) {
    if (state->last) {
        state->last->keeps_outputs = true;
    }
}

Onnx__AttributeProto *export_set(exporter *state, const char *name,
                                 Onnx__AttributeProto__AttributeType type) {
    Onnx__AttributeProto *attribute = EXPORT_NEW(state, Onnx__AttributeProto, 1);
    if (!attribute || !state->last) {
        return NULL;
    }
    onnx__attribute_proto__init(attribute);
    attribute->name = (char *)name;
    attribute->has_type = true;
    attribute->type = type;
    export_push(state, &state->last->attributes, attribute);
    return attribute;
}

void export_set_integer(exporter *state, const char *name, int64_t value) {
    Onnx__AttributeProto *attribute =
        export_set(state, name, ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__INT);
    if (attribute) {
        attribute->has_i = true;
        attribute->i = value;
    }
}

void export_set_integers(exporter *state, const char *name, const int64_t *values, int64_t count) {
    Onnx__AttributeProto *attribute =
        export_set(state, name, ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__INTS);
    if (attribute) {
        attribute->n_ints = (size_t)count;
        attribute->ints = copy_integers(state, values, count);
    }
}

void export_set_real(exporter *state, const char *name, double value) {
    Onnx__AttributeProto *attribute =
        export_set(state, name, ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__FLOAT);
    if (attribute) {
        attribute->has_f = true;
        attribute->f = (float)value;
    }
}

void export_set_text(exporter *state, const char *name, const char *text) {
    Onnx__AttributeProto *attribute =
        export_set(state, name, ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__STRING);
    if (attribute) {
        attribute->has_s = true;
        attribute->s = (ProtobufCBinaryData){strlen(text), (uint8_t *)text};
    }
}
