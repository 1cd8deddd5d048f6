/* The lines of a text file, as UTF-8: gzipped or not, in UTF-8 or UTF-16, with any line ending.
 * Errors give the cause; callers add the path and `number`. */
#ifndef KIT_DATA_LINES_H
#define KIT_DATA_LINES_H

#include "source.h"

enum {
    LONGEST_LINE = 16 << 20
};

typedef struct line_source {
    /* A line goes on past line breaks within a quote that opens it or follows one of these
     * characters. NULL if quotes mean nothing. May be changed between lines. */
    const char *quote_after;
    int64_t number; /* of the line on which the latest one starts, from 1 */

    kit_source file;
    char *buffer;
    size_t capacity;
    size_t start; /* of what has not been handed out */
    size_t filled;
    int64_t breaks;
    bool is_drained;
    bool is_wide; /* UTF-16 */
    bool is_big_endian;
    uint32_t high_surrogate;
} line_source;

/* After a failure there is nothing to close. */
oprun_status lines_open(const char *path, line_source *out_lines, oprun_error *error);
void lines_close(line_source *lines);

/* The next line that is neither blank nor a comment, or NULL at the end. It ends with a zero byte,
 * and is the caller's to change until the next call. A comment starts with # or %, followed by a
 * blank, the same sign or nothing: "#N/A" and "#tag" are data. */
oprun_status lines_next(line_source *lines, char **out_line, oprun_error *error);

#endif
