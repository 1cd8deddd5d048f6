#include "core/graph/symbols.h"

#include "core/base/error.h"
#include "core/base/memory.h"
#include "core/store/model.h"

oprun_tensor declared_tensor(const json_t *declared, const json_t *symbols, int64_t unknown) {
    const json_t *shape = json_object_get(declared, "shape");
    oprun_tensor tensor = tensor_scalar(json_text_at(declared, "name"),
                                        oprun_type_named(json_text_at(declared, "type")));
    tensor.rank = (int32_t)json_array_size(shape);
    for (int32_t axis = 0; axis < tensor.rank; axis++) {
        const json_t *size = json_array_get(shape, (size_t)axis);
        if (json_is_string(size)) {
            size = json_object_get(symbols, json_string_value(size));
        }
        tensor.dims[axis] = size ? json_integer_value(size) : unknown;
    }
    if (!json_object_get(declared, "kind") && json_is_string(json_array_get(shape, 0))) {
        tensor.batch_axis = 0;
    }
    return tensor;
}

oprun_shape_text declared_shape(const json_t *declared) {
    oprun_error text;
    oprun_describe(&text, "%s[", json_text_at(declared, "type"));
    size_t axis;
    json_t *size;
    json_array_foreach (json_object_get(declared, "shape"), axis, size) {
        if (json_is_string(size)) {
            error_append(&text, "%s%.20s", axis > 0 ? "," : "", json_string_value(size));
        } else {
            error_append(&text, "%s%lld", axis > 0 ? "," : "", json_integer_value(size));
        }
    }
    oprun_shape_text shape;
    snprintf(shape.text, sizeof shape.text, "%s]", text.message);
    return shape;
}

oprun_status symbols_bind(json_t *symbols, const json_t *declared, const oprun_tensor *actual,
                          oprun_error *error) {
    oprun_tensor wanted = declared_tensor(declared, symbols, -1);
    bool fits = wanted.type == actual->type && wanted.rank == actual->rank;
    const char *symbol = NULL;
    int32_t axis = 0;
    for (; fits && axis < wanted.rank; axis++) {
        symbol =
            json_string_value(json_array_get(json_object_get(declared, "shape"), (size_t)axis));
        if (symbol && !json_object_get(symbols, symbol) &&
            json_object_set_new(symbols, symbol, json_integer(actual->dims[axis])) != 0) {
            return no_memory(error);
        }
        wanted = declared_tensor(declared, symbols, -1);
        fits = wanted.dims[axis] == actual->dims[axis];
    }
    if (fits) {
        return OPRUN_OK;
    }
    oprun_describe(error, "shape mismatch: '%s' is declared as %s, but is given as %s", wanted.name,
                   declared_shape(declared).text, oprun_shape(actual).text);
    if (symbol) {
        error_append(error, ", and %s is %lld elsewhere", symbol, (long long)wanted.dims[axis - 1]);
    }
    return OPRUN_INVALID;
}
