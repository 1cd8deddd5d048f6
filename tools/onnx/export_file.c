/* Writing the model, and its weights beside it if protobuf cannot hold them. */
#include "core/base/file.h"
#include "core/base/path.h"
#include "tools/onnx/export_state.h"

#include <stdlib.h>

enum {
    PAGE_BYTES = 4096, /* ONNX asks for offsets that can be mapped */
    /* Shape inference reads shapes and axes only from within the model. */
    LARGEST_INNER_BYTES = 1024,
};

static const uint8_t padding[PAGE_BYTES];

static void add_entry(exporter *state, list *entries, const char *key, const char *value) {
    Onnx__StringStringEntryProto *entry = EXPORT_NEW(state, Onnx__StringStringEntryProto, 1);
    if (entry) {
        onnx__string_string_entry_proto__init(entry);
        entry->key = (char *)key;
        entry->value = (char *)value;
        export_push(state, entries, entry);
    }
}

static void point_outside(exporter *state, Onnx__TensorProto *tensor, const char *file,
                          size_t offset) {
    list entries = {0};
    add_entry(state, &entries, "location", file);
    add_entry(state, &entries, "offset", export_format(state, "%zu", offset));
    add_entry(state, &entries, "length", export_format(state, "%zu", tensor->raw_data.len));
    tensor->n_external_data = (size_t)entries.count;
    tensor->external_data = (Onnx__StringStringEntryProto **)entries.items;
    tensor->has_data_location = true;
    tensor->data_location = ONNX__TENSOR_PROTO__DATA_LOCATION__EXTERNAL;
    tensor->has_raw_data = false;
}

static oprun_status write_weights_apart(exporter *state, Onnx__ModelProto *whole, const char *path,
                                        oprun_error *error) {
    const Onnx__GraphProto *body = whole->graph;
    const char *data_path = export_format(state, "%s.data", path);
    file_part *parts = EXPORT_NEW(state, file_part, 2 * body->n_initializer);
    size_t count = 0;
    size_t offset = 0;
    for (size_t i = 0; parts && i < body->n_initializer; i++) {
        Onnx__TensorProto *tensor = body->initializer[i];
        if (tensor->raw_data.len > LARGEST_INNER_BYTES) {
            size_t gap = -offset % PAGE_BYTES;
            parts[count++] = (file_part){padding, gap};
            parts[count++] = (file_part){tensor->raw_data.data, tensor->raw_data.len};
            point_outside(state, tensor, path_leaf(data_path), offset + gap);
            offset += gap + tensor->raw_data.len;
        }
    }
    if (state->lacks_memory) {
        return no_memory(error);
    }
    if (onnx__model_proto__get_packed_size(whole) > INT32_MAX) {
        return oprun_fail(error, OPRUN_INVALID,
                          "%s: even without its weights, the graph is beyond protobuf's 2 GiB",
                          state->source->path);
    }
    OPRUN_TRY(file_replace(data_path, parts, count, error));
    registry_notice(state->options->plugins,
                    "the weights are too large for one ONNX file, so they are in %s; keep the two "
                    "together",
                    data_path);
    return OPRUN_OK;
}

oprun_status export_write(exporter *state, Onnx__GraphProto *body, bool has_custom_nodes,
                          const char *path, oprun_error *error) {
    Onnx__OperatorSetIdProto standard = ONNX__OPERATOR_SET_ID_PROTO__INIT;
    standard.domain = "";
    standard.has_version = true;
    standard.version = EXPORT_OPSET;
    Onnx__OperatorSetIdProto custom = standard;
    custom.domain = EXPORT_CUSTOM_DOMAIN;
    custom.version = 1;
    Onnx__OperatorSetIdProto *opsets[] = {&standard, &custom};

    Onnx__ModelProto whole = ONNX__MODEL_PROTO__INIT;
    whole.has_ir_version = true;
    whole.ir_version = EXPORT_IR_VERSION;
    whole.producer_name = "oprun";
    whole.producer_version = (char *)state->options->version;
    whole.n_opset_import = has_custom_nodes ? 2 : 1;
    whole.opset_import = opsets;
    whole.graph = body;

    size_t limit = state->options->largest_file ? state->options->largest_file : INT32_MAX;
    if (onnx__model_proto__get_packed_size(&whole) > limit) {
        OPRUN_TRY(write_weights_apart(state, &whole, path, error));
    }
    uint8_t *bytes = malloc(onnx__model_proto__get_packed_size(&whole));
    if (!bytes) {
        return no_memory(error);
    }
    const file_part part = {bytes, onnx__model_proto__pack(&whole, bytes)};
    oprun_status status = file_replace(path, &part, 1, error);
    free(bytes);
    return status;
}
