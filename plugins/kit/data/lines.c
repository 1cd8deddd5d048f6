#include "lines.h"

#include <stdlib.h>
#include <string.h>

enum {
    PIECE = 1 << 17,      /* bytes read at once; they should still be in cache when parsed */
    WIDE_PIECE = 1 << 14, /* the same for UTF-16, which passes through the stack */
};

static char *put_utf8(uint32_t code, char *out_text) {
    static const uint8_t leads[] = {0, 0xc0, 0xe0, 0xf0};
    int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    *out_text++ = (char)(leads[more] | code >> 6 * more);
    while (more-- > 0) {
        *out_text++ = (char)(0x80 | (code >> 6 * more & 0x3f));
    }
    return out_text;
}

static oprun_status read_wide(line_source *lines, oprun_error *error) {
    uint8_t bytes[WIDE_PIECE];
    size_t got = 0;
    OPRUN_TRY(kit_source_some(&lines->file, bytes, sizeof bytes, &got, error));
    if (got % 2 != 0) {
        return oprun_fail(error, OPRUN_INVALID, "it is UTF-16, but ends within a character");
    }
    char *to = lines->buffer + lines->filled;
    for (size_t at = 0; at < got; at += 2) {
        uint32_t unit =
            (uint32_t)bytes[at + !lines->is_big_endian] << 8 | bytes[at + lines->is_big_endian];
        if (unit >> 10 == 0xd800 >> 10) {
            lines->high_surrogate = unit & 0x3ff;
        } else if (unit >> 10 == 0xdc00 >> 10) {
            to = put_utf8(0x10000 + (lines->high_surrogate << 10 | (unit & 0x3ff)), to);
        } else {
            to = put_utf8(unit, to);
        }
    }
    lines->filled = (size_t)(to - lines->buffer);
    lines->is_drained = got < sizeof bytes;
    return OPRUN_OK;
}

/* Moves the unfinished line to the front and reads on. */
static oprun_status refill(line_source *lines, oprun_error *error) {
    lines->filled -= lines->start;
    if (lines->start > 0) {
        memmove(lines->buffer, lines->buffer + lines->start, lines->filled);
        lines->start = 0;
    }
    if (lines->capacity <= lines->filled + PIECE) {
        char *grown = realloc(lines->buffer, 2 * lines->capacity);
        if (!grown) {
            return oprun_fail(error, OPRUN_NO_MEMORY, "no memory for so long a line");
        }
        lines->buffer = grown;
        lines->capacity *= 2;
    }
    if (lines->is_wide) {
        OPRUN_TRY(read_wide(lines, error));
    } else {
        size_t got = 0;
        OPRUN_TRY(kit_source_some(&lines->file, lines->buffer + lines->filled, PIECE, &got, error));
        lines->filled += got;
        lines->is_drained = got < PIECE;
    }
    lines->buffer[lines->filled] = '\0';
    return OPRUN_OK;
}

static oprun_status read_start(line_source *lines, oprun_error *error) {
    lines->capacity = 2 * PIECE;
    if (!(lines->buffer = calloc(lines->capacity, 1))) {
        return oprun_fail(error, OPRUN_NO_MEMORY, "no memory to read it");
    }
    OPRUN_TRY(kit_source_some(&lines->file, lines->buffer, 2, &lines->filled, error));
    lines->is_big_endian = memcmp(lines->buffer, "\xfe\xff", 2) == 0;
    lines->is_wide = lines->is_big_endian || memcmp(lines->buffer, "\xff\xfe", 2) == 0;
    lines->start = lines->is_wide ? 2 : 0;
    return refill(lines, error);
}

oprun_status lines_open(const char *path, line_source *out_lines, oprun_error *error) {
    *out_lines = (line_source){0};
    OPRUN_TRY(kit_source_open(path, &out_lines->file, error));
    oprun_status status = read_start(out_lines, error);
    if (status != OPRUN_OK) {
        lines_close(out_lines);
    }
    return status;
}

void lines_close(line_source *lines) {
    kit_source_close(&lines->file);
    free(lines->buffer);
    lines->buffer = NULL;
}

/* Files that were joined have a byte order mark in the middle too. */
static size_t mark_length(const char *line) {
    return line[0] == '\xef' && line[1] == '\xbb' && line[2] == '\xbf' ? 3 : 0;
}

static bool is_comment(const char *line) {
    return (*line == '#' || *line == '%') && (line[1] == *line || strchr(" \t\r\n", line[1]));
}

static bool opens_quote(const line_source *lines, const char *line, size_t at) {
    if (!lines->quote_after) {
        return false;
    }
    size_t first = mark_length(line);
    while (at > first && line[at - 1] == ' ' && !strchr(lines->quote_after, ' ')) {
        at--;
    }
    return !is_comment(line + first) && (at == first || strchr(lines->quote_after, line[at - 1]));
}

static oprun_status refuse_long_line(bool is_quoted, oprun_error *error) {
    return oprun_fail(error, OPRUN_INVALID, "the line is longer than the limit of %d MiB%s",
                      LONGEST_LINE >> 20, is_quoted ? "; a quote in it is not closed" : "");
}

/* Leaves the whole line in the buffer, with the two bytes after it if the file has them. */
static oprun_status find_end(line_source *lines, size_t *out_length, oprun_error *error) {
    bool is_quoted = false;
    for (size_t at = 0;;) {
        const char *line = lines->buffer + lines->start;
        size_t present = lines->filled - lines->start;
        at += strcspn(line + at, lines->quote_after ? "\n\r\"" : "\n\r");
        if (at > LONGEST_LINE) {
            return refuse_long_line(is_quoted, error);
        }
        if (at + 1 >= present && !lines->is_drained) {
            OPRUN_TRY(refill(lines, error));
        } else if (line[at] == '"') {
            bool is_doubled = is_quoted && line[at + 1] == '"';
            is_quoted = is_quoted ? is_doubled : opens_quote(lines, line, at);
            at += 1 + is_doubled;
        } else if (line[at] == '\0' && at < present) {
            return oprun_fail(error, OPRUN_INVALID,
                              "it holds a zero byte, so it is not text in UTF-8, or in UTF-16 with "
                              "a byte order mark; of compressed files, only gzip is read");
        } else if (!is_quoted) {
            *out_length = at;
            return OPRUN_OK;
        } else if (at == present) {
            return oprun_fail(error, OPRUN_INVALID, "a quote opens here and is never closed");
        } else {
            lines->breaks += line[at] == '\n' || line[at + 1] != '\n';
            at++;
        }
    }
}

oprun_status lines_next(line_source *lines, char **out_line, oprun_error *error) {
    *out_line = NULL;
    while (lines->start < lines->filled || !lines->is_drained) {
        size_t length = 0;
        lines->number = ++lines->breaks;
        OPRUN_TRY(find_end(lines, &length, error));
        char *line = lines->buffer + lines->start;
        char *end = line + length;
        lines->start += length + (*end != '\0') + (*end == '\r' && end[1] == '\n');
        *end = '\0';
        line += mark_length(line);
        /* Old Windows programs end a file with control-Z. */
        if (line[strspn(line, " \t\x1a")] != '\0' && !is_comment(line)) {
            *out_line = line;
            break;
        }
    }
    return OPRUN_OK;
}
