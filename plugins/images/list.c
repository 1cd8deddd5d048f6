/* A list file: on each line a path, then the labels. The labels are cut from the end, so a path may
 * hold the separator without quotes. A wrong cut cannot go unnoticed, since the file must exist. */
#include "catalog.h"

#include "kit/data/lines.h"
#include "kit/data/number.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>

enum {
    MOST_HEADINGS = 4, /* titles and a header */
};

static const char SEPARATORS[] = "\t;|, "; /* the later, the likelier to stand within a name */

typedef struct span {
    const char *first;
    const char *end;
} span;

typedef struct listing {
    catalog *images;
    const char *path;
    line_source lines;
    span *cells; /* the path, then the labels */
    label_slot *labels;
    int headings_left;
} listing;

static int length_of(span text) {
    return (int)(text.end - text.first);
}

/* Without blanks, or the no-break spaces that spreadsheets leave behind. */
static span trimmed(span text) {
    for (int before = -1; before != length_of(text);) {
        before = length_of(text);
        text.first += length_of(text) > 0 && strchr(" \t", *text.first);
        text.first += length_of(text) > 1 && memcmp(text.first, "\xc2\xa0", 2) == 0 ? 2 : 0;
        text.end -= length_of(text) > 0 && strchr(" \t", text.end[-1]);
        text.end -= length_of(text) > 1 && memcmp(text.end - 2, "\xc2\xa0", 2) == 0 ? 2 : 0;
    }
    return text;
}

static bool is_quoted(span text) {
    return length_of(text) > 1 && *text.first == '"' && text.end[-1] == '"';
}

static span unquoted(span text) {
    return is_quoted(text) ? (span){text.first + 1, text.end - 1} : text;
}

/* Fills `cells`; false if the line has too few. A space stands for any run of blanks. */
static bool cut(listing *self, span line, char separator) {
    for (int64_t column = self->images->label_count; column > 0; column--) {
        line = separator == ' ' ? trimmed(line) : line;
        const char *at = line.end;
        while (at > line.first && at[-1] != separator && !(separator == ' ' && at[-1] == '\t')) {
            at--;
        }
        if (at == line.first) {
            return false;
        }
        self->cells[column] = trimmed(unquoted(trimmed((span){at, line.end})));
        line.end = at - 1;
    }
    self->cells[0] = trimmed(line);
    return true;
}

static oprun_status parse_labels(listing *self, oprun_error *error) {
    for (int64_t label = self->images->label_count - 1; label >= 0; label--) {
        const oprun_tensor *field = catalog_field(self->images, label);
        span text = self->cells[label + 1];
        number found = number_parse(text.first, '.', field->type, &self->labels[label]);
        if (found.end != text.end || !found.fits) {
            return oprun_fail(error, OPRUN_INVALID,
                              "column %lld: '%.*s' is not a number that the %s input '%s' can hold",
                              (long long)label + 2, length_of(text) < 60 ? length_of(text) : 60,
                              text.first, oprun_type_name(field->type), field->name);
        }
    }
    return OPRUN_OK;
}

/* Takes the first separator that leaves numbers; the error is that of the first that leaves cells.
 */
static oprun_status split(listing *self, span line, oprun_error *error) {
    oprun_error later;
    oprun_error *cause = error;
    for (const char *separator = SEPARATORS; *separator; separator++) {
        if (!cut(self, line, *separator)) {
            continue;
        }
        if (parse_labels(self, cause) == OPRUN_OK) {
            return OPRUN_OK;
        }
        cause = &later;
    }
    if (cause == error) {
        oprun_describe(error, "'%.*s' has too few columns for a path and %lld label%s",
                       length_of(line) < 200 ? length_of(line) : 200, line.first,
                       (long long)self->images->label_count,
                       self->images->label_count > 1 ? "s" : "");
    }
    return OPRUN_INVALID;
}

/* The path of the file that a cell names, as a new string; NULL without memory. `out_problem` is
 * NULL if that file is there. */
static char *resolve(const listing *self, span cell, const char **out_problem) {
    span name = unquoted(cell);
    const char *slash = strrchr(self->path, '/');
    int folder = slash && *name.first != '/' ? (int)(slash + 1 - self->path) : 0;
    char *path = new_text("%.*s%.*s", folder, self->path, length_of(name), name.first);
    if (!path) {
        return NULL;
    }
    for (char *at = path + folder; is_quoted(cell) && (at = strstr(at, "\"\"")); at++) {
        memmove(at, at + 1, strlen(at));
    }
    struct stat about;
    bool exists = stat(path, &about) == 0;
    if (!exists && strchr(path + folder, '\\')) { /* written on Windows */
        for (char *at = path + folder; (at = strchr(at, '\\'));) {
            *at = '/';
        }
        exists = stat(path, &about) == 0;
    }
    *out_problem = !exists ? strerror(errno) : S_ISREG(about.st_mode) ? NULL : "it is not a file";
    return path;
}

static bool starts_with_file(const listing *self, span line) {
    const char *problem = "";
    free(resolve(self, (span){line.first, line.first + strcspn(line.first, SEPARATORS)}, &problem));
    return !problem;
}

/* Labels go by position, so a header that puts an input elsewhere would train on wrong ones. */
static oprun_status check_header(listing *self, span line, oprun_error *error) {
    const char *separator = SEPARATORS;
    while (*separator && !cut(self, line, *separator)) {
        separator++;
    }
    const oprun_dataset *dataset = self->images->dataset;
    for (int64_t label = 0; *separator && label < self->images->label_count; label++) {
        span name = self->cells[label + 1];
        const oprun_tensor *taker = catalog_field(self->images, label);
        for (int32_t field = 1; field < dataset->field_count; field++) {
            const char *other = dataset->fields[field]->name;
            if (dataset->fields[field] != taker && (int)strlen(other) == length_of(name) &&
                strncasecmp(other, name.first, strlen(other)) == 0) {
                return oprun_fail(error, OPRUN_INVALID,
                                  "%s line %lld: column %lld is headed '%s', but would fill the "
                                  "input '%s'; put the labels in the order of the inputs",
                                  self->path, (long long)self->lines.number, (long long)label + 2,
                                  other, taker->name);
            }
        }
    }
    return OPRUN_OK;
}

static oprun_status add_row(listing *self, span line, oprun_error *error) {
    entry image = {.list = self->path, .line = self->lines.number};
    const char *problem = NULL;
    image.path = resolve(self, self->cells[0], &problem);
    if (!image.path || !problem) {
        return catalog_add(self->images, image, self->labels, error);
    }
    char place[sizeof error->message];
    entry_describe(&image, place, sizeof place);
    free(image.path);
    if (starts_with_file(self, line)) {
        return oprun_fail(
            error, OPRUN_INVALID,
            "%s line %lld has more than the path and %lld label(s) that the inputs take",
            self->path, (long long)image.line, (long long)self->images->label_count);
    }
    return oprun_fail(error, OPRUN_INVALID, "%s: cannot open it: %s", place, problem);
}

static oprun_status take_line(listing *self, const char *text, oprun_error *error) {
    span line = trimmed((span){text, text + strlen(text)});
    /* Spreadsheets write empty columns at the end, and whole rows of them. */
    while (length_of(line) > 0 && strchr(SEPARATORS, line.end[-1])) {
        line.end--;
    }
    if (length_of(line) == 0) {
        return OPRUN_OK;
    }
    oprun_error cause;
    oprun_status status = split(self, line, &cause);
    bool has_labels = status == OPRUN_OK && self->images->label_count > 0;
    if (self->headings_left-- > 0 && !has_labels && !mentions_image(text) &&
        !starts_with_file(self, line)) {
        return check_header(self, line, error);
    }
    self->headings_left = 0;
    if (status == OPRUN_OK) {
        status = add_row(self, line, error);
    } else {
        oprun_describe(error, "%s line %lld: %s", self->path, (long long)self->lines.number,
                       cause.message);
    }
    return catalog_excuse(self->images, status, error);
}

static oprun_status take_lines(listing *self, oprun_error *error) {
    for (;;) {
        oprun_error cause;
        char *text = NULL;
        oprun_status status = lines_next(&self->lines, &text, &cause);
        if (status != OPRUN_OK) {
            return oprun_fail(error, status, "%s line %lld: %s", self->path,
                              (long long)self->lines.number, cause.message);
        }
        if (!text) {
            return OPRUN_OK;
        }
        OPRUN_TRY(take_line(self, text, error));
    }
}

oprun_status catalog_add_list(catalog *self, const char *path, oprun_error *error) {
    listing list = {.images = self, .path = path, .headings_left = MOST_HEADINGS};
    oprun_error cause;
    oprun_status status = lines_open(path, &list.lines, &cause);
    if (status != OPRUN_OK) {
        return oprun_fail(error, status, "%s: %s", path, cause.message);
    }
    list.cells = calloc((size_t)self->label_count + 1, sizeof *list.cells);
    list.labels = calloc((size_t)self->label_count + 1, sizeof *list.labels);
    status = list.cells && list.labels ? take_lines(&list, error) : catalog_no_memory(error);
    free(list.labels);
    free(list.cells);
    lines_close(&list.lines);
    return status;
}
