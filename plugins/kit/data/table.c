#include "table.h"

#include "convert.h"
#include "shuffle.h"

#include <stdlib.h>

typedef struct table {
    const char *const *paths;
    int64_t rows;
    int32_t count;
    kit_array columns[];
} table;

const oprun_attr kit_table_attrs[] = {
    {"files", OPRUN_ATTR_PATHS, OPRUN_ATTR_TUNABLE, NULL, NULL,
     "one file for each input, in order, gzipped or not; axis 0 counts the rows"},
    {0},
};

/* Pairs the axes from `stored_axis` and `field_axis` down to 1, passing over those of size 1, and
 * on success gives the field's open sizes their partners'. */
static bool pair_axes(const oprun_tensor *stored, int32_t stored_axis, oprun_tensor *field,
                      int32_t field_axis) {
    if (stored_axis == 0 && field_axis == 0) {
        return true;
    }
    int64_t *wanted = &field->dims[field_axis];
    int64_t present = stored->dims[stored_axis];
    if (stored_axis > 0 && field_axis > 0 && (*wanted < 0 || *wanted == present) &&
        pair_axes(stored, stored_axis - 1, field, field_axis - 1)) {
        *wanted = present;
        return true;
    }
    if (field_axis > 0 && (*wanted < 0 || *wanted == 1) &&
        pair_axes(stored, stored_axis, field, field_axis - 1)) {
        *wanted = 1;
        return true;
    }
    return stored_axis > 0 && present == 1 && pair_axes(stored, stored_axis - 1, field, field_axis);
}

static bool is_flat(const oprun_tensor *tensor) {
    int32_t long_axes = 0;
    for (int32_t axis = 1; axis < tensor->rank; axis++) {
        long_axes += tensor->dims[axis] != 1;
    }
    return long_axes <= 1;
}

/* Whether a row of `field` can have `count` elements; one open size is set to make it so. */
static bool fit_count(oprun_tensor *field, int64_t count) {
    int64_t *open = NULL;
    int64_t known = 1;
    for (int32_t axis = 1; axis < field->rank; axis++) {
        if (field->dims[axis] < 0 && !open) {
            open = &field->dims[axis];
        } else if (field->dims[axis] < 0 ||
                   __builtin_mul_overflow(known, field->dims[axis], &known)) {
            return false;
        }
    }
    if (open && known > 0 && count % known == 0) {
        *open = count / known;
        return true;
    }
    return !open && known == count;
}

/* "[28,28]", with "?" for an open size. */
static oprun_shape_text row_shape(const oprun_tensor *tensor) {
    oprun_shape_text shape = {"["};
    int length = 1;
    for (int32_t axis = 1; axis < tensor->rank; axis++) {
        const char *comma = axis > 1 ? "," : "";
        long long size = tensor->dims[axis];
        length += size < 0 ? sprintf(shape.text + length, "%s?", comma)
                           : sprintf(shape.text + length, "%s%lld", comma, size);
    }
    shape.text[length] = ']';
    return shape;
}

static oprun_status fit_shape(const char *path, const oprun_tensor *stored, oprun_tensor *field,
                              oprun_error *error) {
    if (stored->rank == 0) {
        return oprun_fail(error, OPRUN_INVALID, "%s: it holds one bare value, not rows", path);
    }
    if (field->rank == 0) {
        return oprun_fail(error, OPRUN_INVALID, "%s: input '%s' has no batch axis for its rows",
                          path, field->name);
    }
    if (pair_axes(stored, stored->rank - 1, field, field->rank - 1)) {
        return OPRUN_OK;
    }
    oprun_tensor fitted = *field;
    bool same_count = fit_count(&fitted, oprun_span(stored, 1, stored->rank));
    if (same_count && (is_flat(stored) || is_flat(field))) {
        *field = fitted;
        return OPRUN_OK;
    }
    return oprun_fail(error, OPRUN_INVALID,
                      "%s: its rows have the shape %s, but input '%s' takes %s%s", path,
                      row_shape(stored).text, field->name, row_shape(field).text,
                      same_count ? "; reshaping could scramble them, so declare the input as it is "
                                   "stored and transpose or reshape it in the graph"
                                 : "");
}

static oprun_status convert_row(const table *data, int32_t column, int64_t row,
                                const oprun_tensor *to, const char *name, oprun_error *error) {
    oprun_error cause;
    oprun_tensor from = kit_row(&data->columns[column].tensor, row);
    oprun_status status = kit_convert(&from, to, &cause);
    if (status != OPRUN_OK) {
        oprun_describe(error, "%s row %lld, for input '%s': %s", data->paths[column],
                       (long long)row, name, cause.message);
    }
    return status;
}

/* A bad label should stop the run before its first step, not in the middle of an epoch. */
static oprun_status check_values(const table *data, int32_t column, const oprun_tensor *field,
                                 oprun_error *error) {
    oprun_tensor row = {
        .type = field->type, .rank = 1, .dims = {oprun_span(field, 1, field->rank)}};
    size_t bytes = oprun_bytes(&row);
    if (oprun_is_float(field->type) || field->type == data->columns[column].tensor.type ||
        bytes == 0) {
        return OPRUN_OK;
    }
    row.data = malloc(bytes);
    oprun_status status = row.data ? OPRUN_OK
                                   : oprun_fail(error, OPRUN_NO_MEMORY, "%s: no memory for a row",
                                                data->paths[column]);
    for (int64_t index = 0; index < data->rows && status == OPRUN_OK; index++) {
        status = convert_row(data, column, index, &row, field->name, error);
    }
    free(row.data);
    return status;
}

static oprun_status load_column(table *data, int32_t column, kit_format format, oprun_tensor *field,
                                oprun_error *error) {
    const char *path = data->paths[column];
    const oprun_tensor *stored = &data->columns[column].tensor;
    OPRUN_TRY(kit_array_load(path, format, true, &data->columns[column], error));
    OPRUN_TRY(fit_shape(path, stored, field, error));
    if (stored->dims[0] == 0) {
        return oprun_fail(error, OPRUN_INVALID, "%s: it has no rows", path);
    }
    if (column > 0 && stored->dims[0] != data->rows) {
        return oprun_fail(error, OPRUN_INVALID, "%s has %lld rows, but %s has %lld", path,
                          (long long)stored->dims[0], data->paths[0], (long long)data->rows);
    }
    data->rows = stored->dims[0];
    return check_values(data, column, field, error);
}

oprun_status kit_table_open(kit_format format, oprun_dataset *dataset, void **out_state,
                            oprun_error *error) {
    const oprun_value *files = &dataset->attrs[0];
    int32_t count = dataset->field_count;
    if (files->count != count || count == 0) {
        return oprun_fail(
            error, OPRUN_INVALID,
            "'files' names %lld for %d inputs; give one file for each input, in order",
            (long long)files->count, count);
    }
    table *data = calloc(1, sizeof *data + (size_t)count * sizeof *data->columns);
    if (!data) {
        return oprun_fail(error, OPRUN_NO_MEMORY, "%s: no memory to read it", files->texts[0]);
    }
    data->paths = files->texts;
    data->count = count;
    for (int32_t column = 0; column < count; column++) {
        oprun_status status = load_column(data, column, format, dataset->fields[column], error);
        if (status != OPRUN_OK) {
            kit_table_close(data);
            return status;
        }
    }
    dataset->rows = data->rows;
    *out_state = data;
    return OPRUN_OK;
}

oprun_status kit_table_read(void *state, const oprun_batch *batch, oprun_error *error) {
    const table *data = state;
    OPRUN_TRY(kit_batch_rows(batch, data->rows, error));
    for (int32_t column = 0; column < data->count; column++) {
        const oprun_tensor *field = batch->fields[column];
        for (int64_t index = 0; index < batch->rows; index++) {
            oprun_tensor to = kit_row(field, index);
            OPRUN_TRY(convert_row(data, column, batch->row_ids[index], &to, field->name, error));
        }
    }
    return OPRUN_OK;
}

void kit_table_locate(void *state, int64_t row_id, char *out_text, size_t capacity) {
    const table *data = state;
    snprintf(out_text, capacity, "%s row %lld", data->paths[0], (long long)row_id);
}

void kit_table_close(void *state) {
    table *data = state;
    for (int32_t column = 0; column < data->count; column++) {
        kit_block_release(&data->columns[column].block);
    }
    free(data);
}
