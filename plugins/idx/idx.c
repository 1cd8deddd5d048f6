/* IDX, the format of MNIST: two zero bytes, a type code and a rank; then the sizes as 32-bit
 * integers and the elements in row-major order, all big-endian. */
#include "kit/data/table.h"

#include <oprun/plugin.h>

static const struct {
    uint8_t code;
    char kind;
    int32_t width;
} types[] = {
    {0x08, 'u', 1}, {0x09, 'i', 1}, {0x0b, 'i', 2}, {0x0c, 'i', 4}, {0x0d, 'f', 4}, {0x0e, 'f', 8},
};

static oprun_status idx_format(kit_source *source, kit_encoding *out_encoding, oprun_error *error) {
    uint8_t magic[4] = {0};
    OPRUN_TRY(kit_source_header(source, magic, sizeof magic, error));
    if (magic[0] != 0 || magic[1] != 0) {
        const char *hint = memcmp(magic, "\x93NUM", 4) == 0    ? "; use the npy reader for it"
                           : memcmp(magic, "PK", 2) == 0       ? "; unzip it first"
                           : memcmp(magic, "\x1f\x8b", 2) == 0 ? "; it was gzipped twice"
                                                               : "";
        return oprun_fail(error, OPRUN_INVALID,
                          "not an IDX file: it starts with the bytes %02x %02x, not 00 00%s",
                          magic[0], magic[1], hint);
    }
    for (size_t index = 0; index < sizeof types / sizeof *types; index++) {
        if (types[index].code == magic[2]) {
            out_encoding->kind = types[index].kind;
            out_encoding->width = types[index].width;
        }
    }
    if (out_encoding->width == 0) {
        return oprun_fail(error, OPRUN_INVALID, "0x%02x is not an IDX element type", magic[2]);
    }
    if (magic[3] > OPRUN_MAX_RANK) {
        return oprun_fail(error, OPRUN_INVALID, "it has %d axes; a tensor has at most %d", magic[3],
                          OPRUN_MAX_RANK);
    }
    out_encoding->big_endian = true;
    out_encoding->rank = magic[3];
    for (int32_t axis = 0; axis < out_encoding->rank; axis++) {
        uint8_t size[4] = {0};
        OPRUN_TRY(kit_source_header(source, size, sizeof size, error));
        out_encoding->dims[axis] = (int64_t)size[0] << 24 | size[1] << 16 | size[2] << 8 | size[3];
    }
    return OPRUN_OK;
}

static oprun_status open_idx(void *instance, oprun_dataset *dataset, void **out_state,
                             oprun_error *error) {
    (void)instance;
    return kit_table_open(idx_format, dataset, out_state, error);
}

static const oprun_reader reader = {
    KIT_TABLE_READER,
    .name = "idx",
    .help = "Rows of IDX files, such as MNIST's, converted to the inputs' types",
    .open = open_idx,
};

static const oprun_extension extensions[] = {{OPRUN_READER, &reader}, {0}};

const oprun_plugin *oprun_plugin_entry(void) {
    static const oprun_plugin plugin = {
        .size = sizeof plugin,
        .abi = OPRUN_ABI,
        .name = "idx",
        .help = "Reads IDX files, the format of MNIST",
        .extensions = extensions,
    };
    return &plugin;
}
