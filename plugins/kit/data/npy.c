#include "npy.h"

enum {
    PREFIX_BYTES = 10, /* magic, version and header length */
    ALIGNMENT = 64,
    GROWTH_DIGITS = 21, /* NumPy leaves room for axis 0 to grow in place */
};

oprun_status kit_npy_read(const char *path, oprun_tensor *out_tensor, oprun_error *error) {
    kit_array array;
    oprun_status status = kit_array_load(path, kit_npy_format, false, &array, error);
    *out_tensor = array.tensor;
    return status;
}

size_t kit_npy_header(const oprun_tensor *tensor, char *out_bytes, size_t capacity) {
    static const char kinds[] = {
        [OPRUN_F32] = 'f', [OPRUN_F64] = 'f', [OPRUN_F16] = 'f',  [OPRUN_I64] = 'i',
        [OPRUN_I32] = 'i', [OPRUN_U8] = 'u',  [OPRUN_BOOL] = 'b',
    };
    size_t width = oprun_type_bytes(tensor->type);
    if (width == 0 || !kinds[tensor->type]) {
        return 0;
    }
    char text[512];
    int order = width == 1 ? '|' : __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? '>' : '<';
    int length = sprintf(text, "{'descr': '%c%c%zu', 'fortran_order': False, 'shape': (", order,
                         kinds[tensor->type], width);
    int spare = 0;
    for (int32_t axis = 0; axis < tensor->rank; axis++) {
        int added =
            sprintf(text + length, "%s%lld", axis > 0 ? ", " : "", (long long)tensor->dims[axis]);
        spare = axis == 0 ? GROWTH_DIGITS - added : spare;
        length += added;
    }
    length += sprintf(text + length, "%s), }", tensor->rank == 1 ? "," : "");

    size_t total = ((size_t)(PREFIX_BYTES + length + spare + 1) / ALIGNMENT + 1) * ALIGNMENT;
    if (total > capacity) {
        return 0;
    }
    size_t rest = total - PREFIX_BYTES;
    const uint8_t prefix[PREFIX_BYTES] = {0x93, 'N', 'U', 'M',         'P',
                                          'Y',  1,   0,   rest & 0xff, rest >> 8};
    memset(out_bytes, ' ', total);
    memcpy(out_bytes, prefix, sizeof prefix);
    memcpy(out_bytes + sizeof prefix, text, (size_t)length);
    out_bytes[total - 1] = '\n';
    return total;
}
