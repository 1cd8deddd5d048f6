#include "fixture.h"

#include "core/plugin/attrs.h"

#include <oprun/element.h>

static void bind_nodes(oprun_dataset *dataset, const char *symbol, int64_t size) {
    ck_assert_str_eq(symbol, "nodes");
    ((reading *)((char *)dataset - offsetof(reading, dataset)))->nodes = size;
}

oprun_status reading_open(reading *self, const char *reader, const char *attrs,
                          oprun_error *error) {
    self->runtime = test_runtime_start((test_runtime_options){.threads = 1});
    const loaded_reader *loaded = registry_reader(self->runtime->plugins, reader);
    ck_assert_ptr_nonnull(loaded);
    self->reader = &loaded->about;
    self->dataset = (oprun_dataset){.size = sizeof self->dataset,
                                    .fields = self->pointers,
                                    .seed = self->seed,
                                    .bind = bind_nodes};
    for (int32_t field = 0; field < MOST_FIELDS && self->fields[field].type; field++) {
        self->pointers[self->dataset.field_count++] = &self->fields[field];
    }
    char *quoted = pool_text(&self->pool, attrs);
    for (char *at = strchr(quoted, '\''); at; at = strchr(at, '\'')) {
        *at = '"';
    }
    json_t *given = json_loads(quoted, 0, NULL);
    ck_assert_msg(given != NULL, "bad JSON: %s", quoted);
    oprun_status status =
        attrs_parse(&self->pool, self->reader->attrs, given, &self->dataset.attrs, error);
    json_decref(given);
    if (status == OPRUN_OK) {
        status = self->reader->open(loaded->plugin->instance, &self->dataset, &self->state, error);
    }
    if (status != OPRUN_OK) {
        reading_close(self);
    }
    return status;
}

oprun_status reading_read(reading *self, oprun_batch request, oprun_error *error) {
    const oprun_tensor *fields[MOST_FIELDS];
    for (int32_t field = 0; field < self->dataset.field_count; field++) {
        oprun_tensor *tensor = &self->batch[field];
        *tensor = self->fields[field];
        tensor->dims[0] = request.rows;
        tensor->data = pool_allocate(&self->pool, oprun_bytes(tensor) + 1, 1);
        memset(tensor->data, 0xff, oprun_bytes(tensor));
        fields[field] = tensor;
    }
    self->row_ids = POOL_NEW(&self->pool, int64_t, (size_t)request.rows + 1);
    request.size = sizeof request;
    request.fields = fields;
    request.row_ids = self->row_ids;
    return self->reader->read(self->state, &request, error);
}

const char *reading_locate(const reading *self, int64_t row_id) {
    char text[1024];
    self->reader->locate(self->state, row_id, text, sizeof text);
    return text_of("%s", text);
}

void reading_close(reading *self) {
    if (self->state) {
        self->reader->close(self->state);
        self->state = NULL;
    }
    test_runtime_stop(self->runtime);
    pool_clear(&self->pool);
}

oprun_status reading_open_text(reading *self, const char *reader, const char *text,
                               const char *attrs, oprun_error *error) {
    const char *path = text ? scratch_text("data", text) : scratch_path("data");
    return reading_open(self, reader,
                        text_of("{'files': '%s'%s%s}", path, *attrs ? ", " : "", attrs), error);
}

const char *reading_as_text(reading *self) {
    oprun_error error;
    ASSERT_OK(reading_read(self, (oprun_batch){.rows = self->dataset.rows}, &error));
    const char *text = "";
    for (int64_t row = 0; row < self->dataset.rows; row++) {
        for (int32_t field = 0; field < self->dataset.field_count; field++) {
            int64_t width = oprun_count(&self->batch[field]) / self->dataset.rows;
            for (int64_t index = 0; index < width; index++) {
                const char *gap = index > 0 ? " " : field > 0 ? " | " : row > 0 ? "; " : "";
                text = text_of("%s%s%g", text, gap,
                               oprun_load(&self->batch[field], row * width + index));
            }
        }
    }
    return text;
}

const char *sample_path(const char *name) {
    return source_path(text_of("tests/readers/files/%s", name));
}
