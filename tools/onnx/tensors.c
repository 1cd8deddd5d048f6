#include "tools/onnx/tensors.h"

#include "core/base/error.h"
#include "core/base/memory.h"
#include "core/base/path.h"
#include "tools/onnx/wire.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MOST_GROWTH = 8, /* an i64 can be stored in one byte */
    SPARE_BYTES = 256 << 20,
};

oprun_status onnx_type_read(int64_t data_type, int32_t *out_type, oprun_error *error) {
    /* By number, since the schema may be older than the model. */
    /* clang-format off */
    static const struct {
        const char *name;
        int32_t type;
    } types[] = {
        {"UNDEFINED", 0}, {"FLOAT", OPRUN_F32}, {"UINT8", OPRUN_U8}, {"INT8", 0}, {"UINT16", 0},
        {"INT16", 0}, {"INT32", OPRUN_I32}, {"INT64", OPRUN_I64}, {"STRING", 0},
        {"BOOL", OPRUN_BOOL}, {"FLOAT16", OPRUN_F16}, {"DOUBLE", OPRUN_F64}, {"UINT32", 0},
        {"UINT64", 0}, {"COMPLEX64", 0}, {"COMPLEX128", 0}, {"BFLOAT16", OPRUN_BF16},
        {"FLOAT8E4M3FN", 0}, {"FLOAT8E4M3FNUZ", 0}, {"FLOAT8E5M2", 0}, {"FLOAT8E5M2FNUZ", 0},
        {"UINT4", 0}, {"INT4", 0}, {"FLOAT4E2M1", 0}, {"FLOAT8E8M0", 0}, {"UINT2", 0}, {"INT2", 0},
        {"FLOAT6E2M3", 0}, {"FLOAT6E3M2", 0},
    };
    /* clang-format on */
    if (data_type < 0 || data_type >= (int64_t)(sizeof types / sizeof *types)) {
        return oprun_fail(error, OPRUN_INVALID, "the type number %lld is not supported",
                          (long long)data_type);
    }
    *out_type = types[data_type].type;
    return *out_type ? OPRUN_OK
                     : oprun_fail(error, OPRUN_INVALID, "the type %s is not supported",
                                  types[data_type].name);
}

static bool is_external(const Onnx__TensorProto *proto) {
    return proto->data_location == ONNX__TENSOR_PROTO__DATA_LOCATION__EXTERNAL;
}

static const char *external_entry(const Onnx__TensorProto *proto, const char *key) {
    const char *found = NULL;
    for (size_t i = 0; i < proto->n_external_data; i++) {
        if (proto->external_data[i]->key && strcmp(proto->external_data[i]->key, key) == 0) {
            found = proto->external_data[i]->value;
        }
    }
    return found;
}

const char *onnx_tensor_location(const Onnx__TensorProto *proto) {
    return is_external(proto) ? external_entry(proto, "location") : NULL;
}

/* Leaves `number` as it is if there is no such entry. */
static oprun_status external_number(const Onnx__TensorProto *proto, const char *key,
                                    int64_t *number, oprun_error *error) {
    const char *text = external_entry(proto, key);
    if (!text) {
        return OPRUN_OK;
    }
    char *end;
    errno = 0;
    *number = strtoll(text, &end, 10);
    if (end == text || *end != '\0' || errno != 0 || *number < 0) {
        return oprun_fail(error, OPRUN_INVALID, "the %s '%.40s' is not a number of bytes", key,
                          text);
    }
    return OPRUN_OK;
}

static bool climbs(const char *location) {
    for (const char *part = location; *part; part += strspn(part, "/")) {
        size_t length = strcspn(part, "/");
        if (length == 2 && strncmp(part, "..", 2) == 0) {
            return true;
        }
        part += length;
    }
    return false;
}

/* `out_path` has room for PATH_MAX bytes. */
static oprun_status confine(onnx_files *files, const char *location, char *out_path,
                            oprun_error *error) {
    if (location[0] == '/' || climbs(location)) {
        return oprun_fail(error, OPRUN_INVALID,
                          "a path that %s could lead outside the model's folder",
                          location[0] == '/' ? "is absolute" : "has '..'");
    }
    const char *path = path_join(files->owner, files->folder, location);
    if (!path) {
        return no_memory(error);
    }
    if (!realpath(path, out_path)) {
        return oprun_fail(error, OPRUN_INVALID, "cannot open it: %s", strerror(errno));
    }
    size_t length = strlen(files->folder);
    if (length > 1 && (strncmp(out_path, files->folder, length) != 0 ||
                       (out_path[length] != '/' && out_path[length] != '\0'))) {
        return oprun_fail(
            error, OPRUN_INVALID,
            "a symbolic link leads outside the model's folder; copy the files together with cp -L");
    }
    return OPRUN_OK;
}

/* Reads only if the tensor has room for its data. */
static oprun_status visit_range(onnx_files *files, const Onnx__TensorProto *proto, int file,
                                const char *path, const oprun_tensor *tensor, oprun_error *error) {
    struct stat about;
    if (fstat(file, &about) != 0 || !S_ISREG(about.st_mode)) {
        return oprun_fail(error, OPRUN_INVALID, "it is not a regular file");
    }
    int64_t bytes = (int64_t)oprun_bytes(tensor);
    int64_t offset = 0;
    int64_t length = bytes;
    OPRUN_TRY(external_number(proto, "offset", &offset, error));
    OPRUN_TRY(external_number(proto, "length", &length, error));
    if (length != bytes) {
        return oprun_fail(error, OPRUN_INVALID, "the length is %lld bytes, but %s needs %lld",
                          (long long)length, oprun_shape(tensor).text, (long long)bytes);
    }
    if (offset > about.st_size || length > about.st_size - offset) {
        return oprun_fail(error, OPRUN_INVALID,
                          "it is truncated: it has %lld bytes, and %lld are wanted at offset %lld",
                          (long long)about.st_size, (long long)length, (long long)offset);
    }
    if (!names_get(&files->seen, path)) {
        const char *key = pool_text(files->owner, path);
        if (!key || !names_put(files->owner, &files->seen, key, key)) {
            return no_memory(error);
        }
        files->bytes += (uint64_t)about.st_size;
    }
    return tensor->data ? wire_read_range(file, offset, (size_t)bytes, tensor->data, error)
                        : OPRUN_OK;
}

static oprun_status visit_external(onnx_files *files, const Onnx__TensorProto *proto,
                                   const oprun_tensor *tensor, oprun_error *error) {
    const char *location = external_entry(proto, "location");
    char path[PATH_MAX];
    if (!location || !*location) {
        return oprun_fail(error, OPRUN_INVALID, "its external data has no location");
    }
    TRY_IN(confine(files, location, path, error), error, "external data '%.200s'", location);
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    oprun_status status =
        file >= 0 ? visit_range(files, proto, file, path, tensor, error)
                  : oprun_fail(error, OPRUN_INVALID, "cannot open it: %s", strerror(errno));
    if (file >= 0) {
        close(file);
    }
    TRY_IN(status, error, "external data '%.200s'", location);
    return OPRUN_OK;
}

static oprun_status check_data(onnx_files *files, const Onnx__TensorProto *proto,
                               const oprun_tensor *tensor, oprun_error *error) {
    if (is_external(proto)) {
        return visit_external(files, proto, tensor, error);
    }
    size_t held = proto->has_raw_data         ? proto->raw_data.len
                  : tensor->type == OPRUN_F32 ? proto->n_float_data
                  : tensor->type == OPRUN_F64 ? proto->n_double_data
                  : tensor->type == OPRUN_I64 ? proto->n_int64_data
                                              : proto->n_int32_data;
    size_t needed = proto->has_raw_data ? oprun_bytes(tensor) : (size_t)oprun_count(tensor);
    if (held != needed) {
        return oprun_fail(error, OPRUN_INVALID, "%s needs %zu %s, but it holds %zu",
                          oprun_shape(tensor).text, needed,
                          proto->has_raw_data ? "bytes" : "values", held);
    }
    return OPRUN_OK;
}

oprun_status onnx_tensor_describe(onnx_files *files, const Onnx__TensorProto *proto,
                                  oprun_tensor *out_tensor, oprun_error *error) {
    *out_tensor = tensor_scalar(proto->name ? proto->name : "", 0);
    OPRUN_TRY(onnx_type_read(proto->data_type, &out_tensor->type, error));
    if (proto->n_dims > OPRUN_MAX_RANK) {
        return oprun_fail(error, OPRUN_INVALID, "it has %zu axes; the limit is %d", proto->n_dims,
                          OPRUN_MAX_RANK);
    }
    if (proto->segment) {
        return oprun_fail(error, OPRUN_INVALID, "a tensor in segments is not supported");
    }
    for (; (size_t)out_tensor->rank < proto->n_dims; out_tensor->rank++) {
        out_tensor->dims[out_tensor->rank] = proto->dims[out_tensor->rank];
    }
    OPRUN_TRY(tensor_check(out_tensor, error));
    OPRUN_TRY(check_data(files, proto, out_tensor, error));
    files->bytes_taken += oprun_bytes(out_tensor);
    if (files->bytes_taken > SPARE_BYTES + MOST_GROWTH * files->bytes) {
        return oprun_fail(error, OPRUN_INVALID,
                          "the model is too large: its tensors take over %d times the %llu bytes "
                          "of its files",
                          MOST_GROWTH, (unsigned long long)files->bytes);
    }
    return OPRUN_OK;
}

/* Types narrower than i32, the two halves included, are stored as an i32 each. */
static void narrow(const int32_t *stored, const oprun_tensor *out_tensor) {
    int64_t count = oprun_count(out_tensor);
    for (int64_t i = 0; i < count; i++) {
        if (oprun_is_half(out_tensor->type)) {
            ((uint16_t *)out_tensor->data)[i] = (uint16_t)stored[i];
        } else {
            ((uint8_t *)out_tensor->data)[i] = (uint8_t)stored[i];
        }
    }
}

oprun_status onnx_tensor_read(onnx_files *files, const Onnx__TensorProto *proto,
                              const oprun_tensor *out_tensor, oprun_error *error) {
    int32_t type = out_tensor->type;
    size_t bytes = oprun_bytes(out_tensor);
    if (bytes == 0) {
        return OPRUN_OK;
    }
    if (is_external(proto)) {
        OPRUN_TRY(visit_external(files, proto, out_tensor, error));
    } else if (!proto->has_raw_data && oprun_type_bytes(type) < sizeof(int32_t)) {
        narrow(proto->int32_data, out_tensor);
    } else {
        memcpy(out_tensor->data,
               proto->has_raw_data ? (const void *)proto->raw_data.data
               : type == OPRUN_F32 ? (const void *)proto->float_data
               : type == OPRUN_F64 ? (const void *)proto->double_data
               : type == OPRUN_I64 ? (const void *)proto->int64_data
                                   : (const void *)proto->int32_data,
               bytes);
    }
    /* Kernels may count on a bool being 0 or 1. */
    for (size_t i = 0; type == OPRUN_BOOL && i < bytes; i++) {
        ((uint8_t *)out_tensor->data)[i] = ((uint8_t *)out_tensor->data)[i] != 0;
    }
    return OPRUN_OK;
}
