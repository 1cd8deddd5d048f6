#include "tools/text/source.h"

#include "core/base/path.h"

#include <errno.h>
#include <string.h>

enum {
    FIRST_READ_BYTES = 1 << 14,
    EXCERPT_REACH = 100, /* bytes of a long line shown on each side of the caret */
};

static bool continues_character(char byte) {
    return ((unsigned char)byte & 0xc0) == 0x80;
}

int32_t utf8_length(const char *text) {
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    uint32_t code = (unsigned char)*text;
    if (code < 0x80) {
        return 1;
    }
    if (code < 0xc0 || code > 0xf4) {
        return 0;
    }
    int32_t length = 2 + (code >= 0xe0) + (code >= 0xf0);
    code &= 0x7fu >> length;
    for (int32_t i = 1; i < length; i++) {
        if (!continues_character(text[i])) {
            return 0;
        }
        code = code << 6 | ((unsigned char)text[i] & 0x3f);
    }
    bool is_surrogate = code >= 0xd800 && code < 0xe000;
    return code < least[length] || code > 0x10ffff || is_surrogate ? 0 : length;
}

bool utf8_is_valid(const char *text) {
    for (int32_t length = 1; *text; text += length) {
        length = utf8_length(text);
        if (length == 0) {
            return false;
        }
    }
    return true;
}

/* Asks for no size, so that pipes work. */
static oprun_status read_all(pool *owner, FILE *stream, const char *path, char **out_text,
                             size_t *out_bytes, oprun_error *error) {
    size_t bytes = 0;
    for (size_t capacity = FIRST_READ_BYTES; bytes <= LIMIT_FILE_BYTES; capacity *= 4) {
        char *text = POOL_NEW(owner, char, capacity + 2);
        if (!text) {
            return no_memory(error);
        }
        if (bytes > 0) {
            memcpy(text, *out_text, bytes);
        }
        bytes += fread(text + bytes, 1, capacity + 1 - bytes, stream);
        *out_text = text;
        *out_bytes = bytes;
        if (ferror(stream)) {
            return oprun_fail(error, OPRUN_INVALID, "cannot read %s: %s", path, strerror(errno));
        }
        if (bytes <= capacity) {
            return OPRUN_OK;
        }
    }
    return oprun_fail(error, OPRUN_INVALID, "%s is larger than the limit of %d MiB", path,
                      LIMIT_FILE_BYTES >> 20);
}

static size_t unify_line_breaks(char *text, size_t bytes) {
    size_t kept = 0;
    for (size_t i = strncmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0; i < bytes; i++) {
        if (text[i] != '\r') {
            text[kept++] = text[i];
        } else if (text[i + 1] != '\n') {
            text[kept++] = '\n';
        }
    }
    text[kept] = '\0';
    return kept;
}

static oprun_status check_lines(const source_file *file, size_t bytes, place *out_blamed,
                                oprun_error *error) {
    place line = {file, file->text, 1};
    if (strncmp(line.at, "\xff\xfe", 2) == 0 || strncmp(line.at, "\xfe\xff", 2) == 0) {
        *out_blamed = line;
        return oprun_fail(error, OPRUN_INVALID, "the file is in UTF-16; save it as UTF-8");
    }
    for (; line.at < file->text + bytes; line.line++) {
        size_t length = strcspn(line.at, "\n");
        if (length > LIMIT_LINE_BYTES) {
            *out_blamed = line;
            return oprun_fail(error, OPRUN_INVALID, "the line is longer than the limit of %d bytes",
                              LIMIT_LINE_BYTES);
        }
        line.at += length;
        if (*line.at == '\0' && line.at < file->text + bytes) {
            *out_blamed = line;
            return oprun_fail(error, OPRUN_INVALID, "found a zero byte; this is not graph text");
        }
        line.at++;
    }
    return OPRUN_OK;
}

oprun_status source_read(pool *owner, const char *path, source_file **out_file, place *out_blamed,
                         oprun_error *error) {
    source_file *file = POOL_NEW(owner, source_file, 1);
    const char *folder = path_folder(owner, path);
    if (!file || !folder) {
        return no_memory(error);
    }
    FILE *stream = fopen(path, "rb");
    if (!stream) {
        return oprun_fail(error, errno == ENOMEM ? OPRUN_NO_MEMORY : OPRUN_INVALID,
                          "cannot open %s: %s", path, strerror(errno));
    }
    char *text = NULL;
    size_t bytes = 0;
    oprun_status status = read_all(owner, stream, path, &text, &bytes, error);
    fclose(stream);
    OPRUN_TRY(status);
    *file = (source_file){.path = path, .folder = folder, .text = text};
    *out_file = file;
    return check_lines(file, unify_line_breaks(text, bytes), out_blamed, error);
}

void source_blame(place where, oprun_error *error) {
    const char *first = where.at;
    int32_t column = 1;
    while (first > where.file->text && first[-1] != '\n') {
        first--;
        column += !continues_character(*first);
    }
    error_prefix(error, "%s:%d:%d", where.file->path, where.line, column);

    if (where.at - first > EXCERPT_REACH) {
        first = where.at - EXCERPT_REACH;
    }
    char excerpt[2 * EXCERPT_REACH + 8] = "";
    char margin[EXCERPT_REACH + 1] = "";
    size_t shown = 0;
    size_t indent = 0;
    for (const char *at = first; *at && *at != '\n' && at - where.at < EXCERPT_REACH;) {
        int32_t length = utf8_length(at);
        bool is_control = ((unsigned char)*at < ' ' && *at != '\t') || *at == 0x7f;
        if (at < where.at) {
            margin[indent++] = *at == '\t' ? '\t' : ' ';
        }
        bool is_hidden = length == 0 || is_control;
        length = is_hidden ? 1 : length;
        memcpy(excerpt + shown, is_hidden ? "?" : at, (size_t)length);
        shown += (size_t)length;
        at += length;
    }
    error_append(error, "\n    %s\n    %s^", excerpt, margin);
}
