/* The format: an 8-byte little-endian header length, a JSON header, then the tensors' bytes, which
 * must fill the rest of the file with no gap or overlap. */
#include "core/store/safetensors.h"

#include "core/base/error.h"
#include "core/base/file.h"
#include "core/base/memory.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
               "tensors are stored as they lie in memory");

static const uint64_t longest_header = 100000000;
static const char metadata_key[] = "__metadata__";
static const char *const type_names[] = {
    [OPRUN_F32] = "F32", [OPRUN_F64] = "F64", [OPRUN_F16] = "F16", [OPRUN_BF16] = "BF16",
    [OPRUN_I64] = "I64", [OPRUN_I32] = "I32", [OPRUN_U8] = "U8",   [OPRUN_BOOL] = "BOOL",
};

typedef struct entry {
    oprun_tensor tensor;
    json_int_t begin;
    json_int_t end;
} entry;

static oprun_status parse_entry(const char *name, json_t *about, entry *out_entry,
                                oprun_error *error) {
    const char *type;
    json_t *shape;
    if (json_unpack(about, "{s:s, s:o, s:[II!]}", "dtype", &type, "shape", &shape, "data_offsets",
                    &out_entry->begin, &out_entry->end) != 0 ||
        !json_is_array(shape)) {
        return oprun_fail(error, OPRUN_INVALID,
                          "the header is damaged: '%s' lacks its dtype, shape or data_offsets",
                          name);
    }
    oprun_tensor *tensor = &out_entry->tensor;
    *tensor = tensor_scalar(name, 0);
    for (int32_t known = OPRUN_F32; known <= OPRUN_BOOL; known++) {
        tensor->type = strcmp(type, type_names[known]) == 0 ? known : tensor->type;
    }
    if (tensor->type == 0) {
        return oprun_fail(error, OPRUN_INVALID, "'%s' has the type %s, which oprun does not read",
                          name, type);
    }
    tensor->rank = (int32_t)json_array_size(shape);
    for (int32_t axis = 0; axis < tensor->rank && axis < OPRUN_MAX_RANK; axis++) {
        const json_t *size = json_array_get(shape, (size_t)axis);
        tensor->dims[axis] = json_is_integer(size) ? json_integer_value(size) : -1;
    }
    OPRUN_TRY(tensor_check(tensor, error));
    if (out_entry->begin < 0 || out_entry->end < out_entry->begin ||
        (size_t)(out_entry->end - out_entry->begin) != oprun_bytes(tensor)) {
        return oprun_fail(error, OPRUN_INVALID,
                          "the header is damaged: the offsets of '%s' do not fit %s", name,
                          oprun_shape(tensor).text);
    }
    return OPRUN_OK;
}

static int by_offset(const void *left, const void *right) {
    const entry *a = left;
    const entry *b = right;
    if (a->begin != b->begin) {
        return a->begin < b->begin ? -1 : 1;
    }
    return a->end != b->end ? (a->end < b->end ? -1 : 1) : strcmp(a->tensor.name, b->tensor.name);
}

static oprun_status read_exactly(FILE *file, void *data, size_t bytes, oprun_error *error) {
    if (fread(data, 1, bytes, file) != bytes) {
        return oprun_fail(error, OPRUN_INVALID, "%s",
                          ferror(file) ? strerror(errno) : "the file is truncated");
    }
    return OPRUN_OK;
}

/* Everything is checked against the file's size before any tensor is allocated. */
static oprun_status read_tensors(pool *scratch, FILE *file, json_t *header, json_int_t data_bytes,
                                 tensor_set *set, oprun_error *error) {
    entry *entries = POOL_NEW(scratch, entry, json_object_size(header));
    if (!entries) {
        return no_memory(error);
    }
    size_t count = 0;
    const char *name;
    json_t *about;
    json_object_foreach (header, name, about) {
        if (strcmp(name, metadata_key) != 0) {
            OPRUN_TRY(parse_entry(name, about, &entries[count++], error));
        }
    }
    qsort(entries, count, sizeof *entries, by_offset);
    json_int_t end = 0;
    for (size_t i = 0; i < count; end = entries[i++].end) {
        if (entries[i].begin != end) {
            return oprun_fail(error, OPRUN_INVALID,
                              "the header is damaged: '%s' overlaps a tensor or follows a gap",
                              entries[i].tensor.name);
        }
    }
    if (end != data_bytes) {
        return oprun_fail(error, OPRUN_INVALID,
                          "the file is %s: its tensors need %lld bytes, and it holds %lld",
                          end > data_bytes ? "truncated" : "damaged", end, data_bytes);
    }
    for (size_t i = 0; i < count; i++) {
        oprun_tensor *tensor;
        OPRUN_TRY(tensor_set_add(set, &entries[i].tensor, &tensor, error));
        OPRUN_TRY(read_exactly(file, tensor->data, oprun_bytes(tensor), error));
    }
    return OPRUN_OK;
}

static oprun_status read_header(pool *scratch, FILE *file, json_t **out_header,
                                json_int_t *out_data_bytes, oprun_error *error) {
    struct stat about;
    if (fstat(fileno(file), &about) != 0 || !S_ISREG(about.st_mode)) {
        return oprun_fail(error, OPRUN_INVALID, "it is not a regular file");
    }
    uint64_t length;
    OPRUN_TRY(read_exactly(file, &length, sizeof length, error));
    if (length > longest_header) {
        return oprun_fail(error, OPRUN_INVALID,
                          "it is damaged or not a safetensors file: its header would be %llu "
                          "bytes, and the limit is 100 MB",
                          (unsigned long long)length);
    }
    *out_data_bytes = about.st_size - (json_int_t)(sizeof length + length);
    if (*out_data_bytes < 0) {
        return oprun_fail(error, OPRUN_INVALID,
                          "the file is truncated: its header needs %llu bytes, and it holds %lld",
                          (unsigned long long)(sizeof length + length), (long long)about.st_size);
    }
    char *text = pool_allocate(scratch, length, 1);
    if (!text) {
        return no_memory(error);
    }
    OPRUN_TRY(read_exactly(file, text, length, error));
    json_error_t problem = {.text = "it is not an object"};
    if (memchr(text, '\0', length)) {
        return oprun_fail(error, OPRUN_INVALID, "the header is damaged: it holds a zero byte");
    }
    *out_header = json_loadb(text, length, JSON_REJECT_DUPLICATES, &problem);
    if (!json_is_object(*out_header)) {
        return oprun_fail(error, OPRUN_INVALID, "the header is damaged at byte %d: %s",
                          problem.position + 8, problem.text);
    }
    return OPRUN_OK;
}

oprun_status safetensors_read(const char *path, tensor_set *set, json_t **out_metadata,
                              oprun_error *error) {
    FILE *file = fopen(path, "rbe");
    if (!file) {
        return oprun_fail(error, OPRUN_INVALID, "cannot open %s: %s", path, strerror(errno));
    }
    pool scratch = {0};
    json_t *header = NULL;
    json_int_t data_bytes = 0;
    oprun_status status = read_header(&scratch, file, &header, &data_bytes, error);
    if (status == OPRUN_OK) {
        status = read_tensors(&scratch, file, header, data_bytes, set, error);
    }
    if (status == OPRUN_OK && out_metadata) {
        json_t *metadata = json_object_get(header, metadata_key);
        *out_metadata = json_is_object(metadata) ? json_incref(metadata) : json_object();
        status = *out_metadata ? OPRUN_OK : no_memory(error);
    }
    if (status != OPRUN_OK) {
        error_prefix(error, "%s", path);
    }
    json_decref(header);
    pool_clear(&scratch);
    fclose(file);
    return status;
}

/* Wide types first keeps every tensor aligned for readers that map the file; then by name, so that
 * equal contents give equal bytes. */
static int by_width_and_name(const void *left, const void *right) {
    const oprun_tensor *a = *(void *const *)left;
    const oprun_tensor *b = *(void *const *)right;
    int wider = (int)oprun_type_bytes(b->type) - (int)oprun_type_bytes(a->type);
    return wider != 0 ? wider : strcmp(a->name, b->name);
}

static json_t *describe(const oprun_tensor *tensor, size_t offset) {
    json_t *shape = json_array();
    for (int32_t axis = 0; axis < tensor->rank; axis++) {
        if (json_array_append_new(shape, json_integer(tensor->dims[axis])) != 0) {
            json_decref(shape);
            return NULL;
        }
    }
    return json_pack("{s:s, s:o, s:[II]}", "dtype", type_names[tensor->type], "shape", shape,
                     "data_offsets", (json_int_t)offset,
                     (json_int_t)offset + (json_int_t)oprun_bytes(tensor));
}

static oprun_status write_file(pool *scratch, const char *path, const tensor_set *set,
                               json_t *header, oprun_error *error) {
    size_t count = (size_t)set->tensors.count;
    void **sorted = pool_copy(scratch, set->tensors.items, count, sizeof(void *));
    file_part *parts = POOL_NEW(scratch, file_part, count + 2);
    if (!sorted || !parts) {
        return no_memory(error);
    }
    qsort(sorted, count, sizeof *sorted, by_width_and_name);
    size_t offset = 0;
    for (size_t i = 0; i < count; i++) {
        const oprun_tensor *tensor = sorted[i];
        if (strcmp(tensor->name, metadata_key) == 0) {
            return oprun_fail(error, OPRUN_INVALID, "a tensor cannot be named %s", metadata_key);
        }
        if (json_object_set_new(header, tensor->name, describe(tensor, offset)) != 0) {
            return no_memory(error);
        }
        parts[i + 2] = (file_part){tensor->data, oprun_bytes(tensor)};
        offset += oprun_bytes(tensor);
    }
    size_t used = json_dumpb(header, NULL, 0, JSON_COMPACT);
    uint64_t length = (used + 7) / 8 * 8;
    if (length > longest_header) {
        return oprun_fail(error, OPRUN_INVALID, "cannot write %s: its header would pass 100 MB",
                          path);
    }
    char *text = pool_allocate(scratch, length, 1);
    if (!text || used == 0 || json_dumpb(header, text, used, JSON_COMPACT) != used) {
        return no_memory(error);
    }
    memset(text + used, ' ', length - used);
    parts[0] = (file_part){&length, sizeof length};
    parts[1] = (file_part){text, length};
    return file_replace(path, parts, count + 2, error);
}

oprun_status safetensors_write(const char *path, const tensor_set *set, const json_t *metadata,
                               oprun_error *error) {
    json_t *header = json_pack("{s:O*}", metadata_key, metadata);
    pool scratch = {0};
    oprun_status status =
        header ? write_file(&scratch, path, set, header, error) : no_memory(error);
    pool_clear(&scratch);
    json_decref(header);
    return status;
}
