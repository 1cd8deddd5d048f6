/* Cutting the lines of a list file into a path and labels. */
#ifndef IMAGES_COLUMNS_H
#define IMAGES_COLUMNS_H

#include "catalog.h"

/* The later, the likelier to stand within a name. A space stands for any run of blanks. */
#define SEPARATORS "\t;|, "

typedef struct span {
    const char *first;
    const char *end;
} span;

typedef struct columns {
    const catalog *images;
    span *cells; /* of the line that was cut last: the path, then the labels */
    /* From a header that names the inputs. With no separator, labels go by position. */
    char separator;
    int64_t count;
    int64_t *places; /* the column of each label */
} columns;

/* Labels are cut from the end, so a path may hold the separator without quotes. False if the line
 * has too few cells. */
bool columns_cut_by_position(columns *self, span line, char separator);
/* The path is the first other cell that looks like an image's name, or else the first other cell.
 * False if the line does not fit the header. */
bool columns_cut_by_name(columns *self, span line);
/* Takes note of a title or header. */
oprun_status columns_read_heading(columns *self, span line, oprun_error *error);

/* Without blanks, or the no-break spaces that spreadsheets leave behind. */
span trimmed(span text);

static inline int length_of(span text) {
    return (int)(text.end - text.first);
}

static inline bool is_quoted(span text) {
    return length_of(text) > 1 && *text.first == '"' && text.end[-1] == '"';
}

static inline span unquoted(span text) {
    return is_quoted(text) ? (span){text.first + 1, text.end - 1} : text;
}

#endif
