#include "tests/onnx/suite.h"

#include <onnx.pb-c.h>
#include <stdlib.h>

static void put_varint(FILE *stream, uint64_t value) {
    for (; value >= 0x80; value >>= 7) {
        fputc((int)(value & 0x7f) | 0x80, stream);
    }
    fputc((int)value, stream);
}

static void put_message(FILE *stream, const ProtobufCMessageDescriptor *type, json_t *fields);

static void put_field(FILE *stream, const ProtobufCFieldDescriptor *field, json_t *value) {
    char *bytes = NULL;
    size_t length = json_string_length(value);
    if (json_is_object(value)) {
        FILE *inner = open_memstream(&bytes, &length);
        put_message(inner, field->descriptor, value);
        fclose(inner);
    }
    if (!json_is_number(value)) {
        put_varint(stream, field->id << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED);
        put_varint(stream, length);
        fwrite(bytes ? bytes : json_string_value(value), 1, length, stream);
    } else if (field->type == PROTOBUF_C_TYPE_FLOAT) {
        float number = (float)json_number_value(value);
        put_varint(stream, field->id << 3 | PROTOBUF_C_WIRE_TYPE_32BIT);
        fwrite(&number, sizeof number, 1, stream);
    } else {
        put_varint(stream, field->id << 3 | PROTOBUF_C_WIRE_TYPE_VARINT);
        put_varint(stream, (uint64_t)json_integer_value(value));
    }
    free(bytes);
}

static void put_message(FILE *stream, const ProtobufCMessageDescriptor *type, json_t *fields) {
    const char *key;
    json_t *value;
    json_object_foreach (fields, key, value) {
        const ProtobufCFieldDescriptor *known =
            protobuf_c_message_descriptor_get_field_by_name(type, key);
        ProtobufCFieldDescriptor newer = {.id = (uint32_t)strtoul(key, NULL, 10),
                                          .descriptor = &onnx__attribute_proto__descriptor};
        if (!known && newer.id == 0) {
            ck_abort_msg("%s has no field '%s'", type->name, key);
        }
        for (size_t i = 0; i < (json_is_array(value) ? json_array_size(value) : 1); i++) {
            put_field(stream, known ? known : &newer,
                      json_is_array(value) ? json_array_get(value, i) : value);
        }
    }
}

static json_t *parse_list(const char *items) {
    char *text = (char *)text_of("[%s]", items ? items : "");
    for (char *quote = text; (quote = strchr(quote, '\''));) {
        *quote = '"';
    }
    json_error_t problem;
    json_t *parsed = json_loads(text, 0, &problem);
    ck_assert_msg(parsed, "%s in %.1000s", problem.text, text);
    return parsed;
}

static json_t *declare_inputs(const sketch *parts) {
    json_t *inputs = parse_list(parts->more_inputs);
    json_t *sizes = parse_list(parts->shape);
    for (size_t axis = 0; axis < json_array_size(sizes); axis++) {
        json_t *size = json_array_get(sizes, axis);
        json_array_set_new(sizes, axis,
                           json_pack("{s:O*}", json_is_string(size) ? "dim_param" : "dim_value",
                                     json_is_null(size) ? NULL : size));
    }
    if (parts->shape) {
        json_array_insert_new(inputs, 0,
                              json_pack("{s:s, s:{s:{s:i, s:{s:O}}}}", "name", "x", "type",
                                        "tensor_type", "elem_type", parts->type ? parts->type : 1,
                                        "shape", "dim", sizes));
    }
    json_decref(sizes);
    return inputs;
}

const char *write_sketch(const char *relative, sketch parts) {
    json_t *outputs = parse_list(parts.outputs ? parts.outputs : "'y'");
    for (size_t i = 0; i < json_array_size(outputs); i++) {
        json_array_set_new(outputs, i, json_pack("{s:O}", "name", json_array_get(outputs, i)));
    }
    json_t *whole = json_pack("{s:i, s:{s:o, s:o, s:o, s:o}, s:o, s:{s:i}}", "ir_version", 11,
                              "graph", "node", parse_list(parts.nodes), "initializer",
                              parse_list(parts.initialisers), "input", declare_inputs(&parts),
                              "output", outputs, "functions", parse_list(parts.functions),
                              "opset_import", "version", parts.opset ? parts.opset : 23);
    char *bytes;
    size_t length;
    FILE *stream = open_memstream(&bytes, &length);
    put_message(stream, &onnx__model_proto__descriptor, whole);
    fclose(stream);
    const char *path = scratch_file(relative, bytes, length);
    free(bytes);
    json_decref(whole);
    return path;
}

oprun_status computation_run(computation *job, const test_runtime *runtime, const list *feeds,
                             oprun_error *error) {
    const json_t *outputs = json_object_get(job->source->document, "outputs");
    const char *names[64];
    session_request request = {.feeds = (const oprun_tensor *const *)feeds->items,
                               .feed_count = feeds->count,
                               .outputs = names};
    for (; request.output_count < 64 && json_array_get(outputs, (size_t)request.output_count);
         request.output_count++) {
        names[request.output_count] =
            json_string_value(json_array_get(outputs, (size_t)request.output_count));
    }
    OPRUN_TRY(session_create(job->source, runtime->plugins, runtime->runner, 0, &job->run, error));
    job->run->memory_limit = 1 << 28;
    OPRUN_TRY(session_plan(job->run, &request, &job->work, error));
    return session_run(job->run, job->work, request.feeds, error);
}

void computation_clear(computation *job) {
    session_destroy(job->run);
    model_destroy(job->source);
    *job = (computation){0};
}

Suite *test_suite(void) {
    Suite *suite = suite_create("onnx");
    suite_add_tcase(suite, conformance_tests());
    suite_add_tcase(suite, import_tests());
    suite_add_tcase(suite, batch_tests());
    suite_add_tcase(suite, damage_tests());
    return suite;
}
