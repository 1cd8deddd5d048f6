/* The header of a .npy file is a Python dict, which writers other than NumPy space, quote and order
 * as they like. */
#include "npy.h"

#include <errno.h>
#include <stdlib.h>

enum {
    LONGEST_HEADER = 10000, /* what np.load() accepts */
    SEEN_DESCR = 1,
    SEEN_ORDER = 2,
    SEEN_SHAPE = 4,
};

static const char SPACE[] = " \t\r\n";

static bool take(const char **at, const char *token) {
    *at += strspn(*at, SPACE);
    if (strncmp(*at, token, strlen(token)) != 0) {
        return false;
    }
    *at += strlen(token);
    return true;
}

static bool take_string(const char **at, char *out_text, size_t capacity) {
    if (!take(at, "'") && !take(at, "\"") && !take(at, "u'")) {
        return false;
    }
    const char *end = strchr(*at, (*at)[-1]);
    if (!end) {
        return false;
    }
    snprintf(out_text, capacity, "%.*s", (int)(end - *at), *at);
    *at = end + 1;
    return true;
}

static oprun_status expected(const char *what, const char *at, oprun_error *error) {
    return oprun_fail(error, OPRUN_INVALID, "bad .npy header: expected %s at \"%.24s\"", what, at);
}

static const char *foreign_kind(char kind) {
    switch (kind) {
    case 'O':
        return "Python objects; save an array of numbers, with rows of equal length";
    case 'U':
    case 'S':
        return "strings; convert them to numbers";
    case 'c':
        return "complex numbers; save the real and imaginary parts as floats";
    case 'M':
    case 'm':
        return "dates or durations; convert them with astype('int64')";
    case 'V':
        return "raw records, as bfloat16 is saved; convert them with astype('float32')";
    default:
        return "a type that oprun lacks; convert it with astype('float64') or astype('int64')";
    }
}

static oprun_status parse_descr(const char **at, kit_encoding *encoding, oprun_error *error) {
    if (take(at, "[")) {
        return oprun_fail(error, OPRUN_INVALID,
                          "it holds a structured array; save each field to a file of its own");
    }
    char descr[32] = "";
    if (!take_string(at, descr, sizeof descr)) {
        return expected("a type", *at, error);
    }
    static const char *const known[] = {"b1", "i1", "i2", "i4", "i8", "u1",
                                        "u2", "u4", "u8", "f2", "f4", "f8"};
    const char *code = descr + (strspn(descr, "<>|=") > 0);
    code = strcmp(code, "?") == 0 ? "b1" : code;
    for (size_t index = 0; index < sizeof known / sizeof *known; index++) {
        if (strcmp(code, known[index]) == 0) {
            encoding->kind = code[0];
            encoding->width = code[1] - '0';
            encoding->big_endian =
                descr[0] == '>' || (descr[0] != '<' && __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__);
            return OPRUN_OK;
        }
    }
    return oprun_fail(error, OPRUN_INVALID, "its type '%s' holds %s", descr, foreign_kind(code[0]));
}

static oprun_status parse_shape(const char **at, kit_encoding *encoding, oprun_error *error) {
    if (!take(at, "(")) {
        return expected("a shape", *at, error);
    }
    encoding->rank = 0;
    while (!take(at, ")")) {
        char *end = NULL;
        errno = 0;
        long long size = strtoll(*at, &end, 10);
        if (end == *at || size < 0 || errno != 0) {
            return expected("a size from 0 to 2^48", *at, error);
        }
        if (encoding->rank == OPRUN_MAX_RANK) {
            return oprun_fail(error, OPRUN_INVALID, "it has more than %d axes", OPRUN_MAX_RANK);
        }
        encoding->dims[encoding->rank++] = size;
        *at = end + (*end == 'L'); /* Python 2 marked long integers */
        if (!take(at, ",") && **at != ')') {
            return expected("',' or ')'", *at, error);
        }
    }
    return OPRUN_OK;
}

static oprun_status parse_entry(const char **at, kit_encoding *encoding, int *seen,
                                oprun_error *error) {
    const char *start = *at;
    char key[32] = "";
    bool keyed = take_string(at, key, sizeof key) && take(at, ":");
    if (keyed && strcmp(key, "descr") == 0) {
        *seen |= SEEN_DESCR;
        return parse_descr(at, encoding, error);
    }
    if (keyed && strcmp(key, "shape") == 0) {
        *seen |= SEEN_SHAPE;
        return parse_shape(at, encoding, error);
    }
    if (keyed && strcmp(key, "fortran_order") == 0) {
        *seen |= SEEN_ORDER;
        encoding->column_major = take(at, "True");
        bool known = encoding->column_major || take(at, "False");
        return known ? OPRUN_OK : expected("True or False", *at, error);
    }
    return expected("'descr', 'fortran_order' or 'shape'", start, error);
}

static oprun_status parse_dict(const char *at, kit_encoding *encoding, oprun_error *error) {
    if (!take(&at, "{")) {
        return expected("'{'", at, error);
    }
    int seen = 0;
    while (!take(&at, "}")) {
        OPRUN_TRY(parse_entry(&at, encoding, &seen, error));
        if (!take(&at, ",") && *at != '}') {
            return expected("',' or '}'", at, error);
        }
    }
    if (seen != (SEEN_DESCR | SEEN_ORDER | SEEN_SHAPE)) {
        return oprun_fail(error, OPRUN_INVALID, "bad .npy header: '%s' is missing",
                          !(seen & SEEN_DESCR)   ? "descr"
                          : !(seen & SEEN_SHAPE) ? "shape"
                                                 : "fortran_order");
    }
    at += strspn(at, SPACE);
    return *at ? expected("its end", at, error) : OPRUN_OK;
}

static oprun_status check_magic(kit_source *source, oprun_error *error) {
    char magic[6] = "";
    size_t got = 0;
    OPRUN_TRY(kit_source_some(source, magic, sizeof magic, &got, error));
    if (got == 0) {
        return oprun_fail(error, OPRUN_INVALID, "the file is empty");
    }
    if (memcmp(magic, "\x93NUMPY", got) == 0) {
        return OPRUN_OK;
    }
    if (memcmp(magic, "PK", 2) == 0) {
        return oprun_fail(error, OPRUN_INVALID,
                          "it is a zip archive such as .npz, not a .npy file; unzip it, or save "
                          "each array with np.save()");
    }
    return oprun_fail(
        error, OPRUN_INVALID,
        "not a .npy file: it does not start with \\x93NUMPY; write it with np.save()");
}

oprun_status kit_npy_format(kit_source *source, kit_encoding *out_encoding, oprun_error *error) {
    OPRUN_TRY(check_magic(source, error));
    uint8_t version[2] = {0};
    OPRUN_TRY(kit_source_header(source, version, sizeof version, error));
    if (version[0] < 1 || version[0] > 3 || version[1] != 0) {
        return oprun_fail(error, OPRUN_INVALID,
                          ".npy version %d.%d is unknown; 1.0 to 3.0 are read", version[0],
                          version[1]);
    }
    uint8_t digits[4] = {0};
    OPRUN_TRY(kit_source_header(source, digits, version[0] == 1 ? 2 : 4, error));
    uint32_t length = digits[0] | digits[1] << 8 | digits[2] << 16 | (uint32_t)digits[3] << 24;
    if (length > LONGEST_HEADER) {
        return oprun_fail(error, OPRUN_INVALID,
                          "its header claims %lu bytes, over the limit of %d; it is damaged, or "
                          "holds a structured array",
                          (unsigned long)length, LONGEST_HEADER);
    }
    char text[LONGEST_HEADER + 1] = "";
    OPRUN_TRY(kit_source_header(source, text, length, error));
    /* Messages quote the header, so it must be fit for a terminal. */
    for (uint32_t index = 0; index < length; index++) {
        if (text[index] < ' ' || text[index] > '~') {
            text[index] = !text[index] || strchr(SPACE, text[index]) ? ' ' : '?';
        }
    }
    return parse_dict(text, out_encoding, error);
}
