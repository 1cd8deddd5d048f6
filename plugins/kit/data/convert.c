#include "convert.h"

#include <oprun/element.h>

enum {
    RUN = 32 /* at -O2, gcc vectorises only loops whose count it knows */
};

static void widen_bytes(const uint8_t *restrict from, int64_t count, float *restrict out_values) {
    for (; count >= RUN; count -= RUN, from += RUN, out_values += RUN) {
        for (int index = 0; index < RUN; index++) {
            out_values[index] = from[index];
        }
    }
    for (int64_t index = 0; index < count; index++) {
        out_values[index] = from[index];
    }
}

static bool holds(int32_t type, double value) {
    if (value != trunc(value)) {
        return false;
    }
    switch (type) {
    case OPRUN_I64:
        return value >= -0x1p63 && value < 0x1p63;
    case OPRUN_I32:
        return value >= INT32_MIN && value <= INT32_MAX;
    default:
        return value >= 0 && value <= (type == OPRUN_U8 ? UINT8_MAX : 1);
    }
}

static oprun_status refuse(const oprun_tensor *from, int64_t index, int32_t type,
                           oprun_error *error) {
    char value[32];
    if (oprun_is_float(from->type)) {
        snprintf(value, sizeof value, "%.*g", from->type == OPRUN_F64 ? 16 : 8,
                 oprun_load(from, index));
    } else {
        snprintf(value, sizeof value, "%lld", (long long)oprun_load_integer(from, index));
    }
    return oprun_fail(error, OPRUN_INVALID, "element %lld is %s, which %s cannot hold",
                      (long long)index, value, oprun_type_name(type));
}

oprun_status kit_convert(const oprun_tensor *from, const oprun_tensor *to, oprun_error *error) {
    int64_t count = oprun_count(from);
    if (count != oprun_count(to)) {
        return oprun_fail(error, OPRUN_INVALID, "%s cannot fill %s", oprun_shape(from).text,
                          oprun_shape(to).text);
    }
    if (count == 0) {
        return OPRUN_OK;
    }
    if (from->type == to->type) {
        memcpy(to->data, from->data, oprun_bytes(from));
        return OPRUN_OK;
    }
    if (from->type == OPRUN_U8 && to->type == OPRUN_F32) {
        widen_bytes(from->data, count, to->data);
        return OPRUN_OK;
    }
    /* A double is exact for whatever passes: only i64 has more digits, and i64 to i64 is a copy. */
    bool to_float = oprun_is_float(to->type);
    for (int64_t index = 0; index < count; index++) {
        double value = oprun_load(from, index);
        oprun_store(to, index, value);
        bool fits =
            to_float ? !isinf(oprun_load(to, index)) || isinf(value) : holds(to->type, value);
        if (!fits) {
            return refuse(from, index, to->type, error);
        }
    }
    return OPRUN_OK;
}
