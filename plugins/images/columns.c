#include "columns.h"

span trimmed(span text) {
    for (int before = -1; before != length_of(text);) {
        before = length_of(text);
        text.first += length_of(text) > 0 && strchr(" \t", *text.first);
        text.first += length_of(text) > 1 && memcmp(text.first, "\xc2\xa0", 2) == 0 ? 2 : 0;
        text.end -= length_of(text) > 0 && strchr(" \t", text.end[-1]);
        text.end -= length_of(text) > 1 && memcmp(text.end - 2, "\xc2\xa0", 2) == 0 ? 2 : 0;
    }
    return text;
}

static bool separates(char letter, char separator) {
    return letter == separator || (separator == ' ' && letter == '\t');
}

bool columns_cut_by_position(columns *self, span line, char separator) {
    for (int64_t column = self->images->label_count; column > 0; column--) {
        line = separator == ' ' ? trimmed(line) : line;
        const char *at = line.end;
        while (at > line.first && !separates(at[-1], separator)) {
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

/* Takes the first cell from `rest`, with its quotes. */
static span next_cell(span *rest, char separator) {
    *rest = separator == ' ' ? trimmed(*rest) : *rest;
    span cell = {rest->first, rest->first};
    for (bool is_inside = false;
         cell.end < rest->end && (is_inside || !separates(*cell.end, separator)); cell.end++) {
        is_inside ^= *cell.end == '"';
    }
    rest->first = cell.end + (cell.end < rest->end);
    return trimmed(cell);
}

static bool looks_like_image(span cell) {
    char end[8] = "";
    cell = unquoted(cell);
    int length = length_of(cell) < (int)sizeof end ? length_of(cell) : (int)sizeof end - 1;
    memcpy(end, cell.end - length, (size_t)length);
    return mentions_image(end);
}

bool columns_cut_by_name(columns *self, span line) {
    int64_t found = 0;
    int64_t column = 0;
    span path = {0};
    for (; length_of(line) > 0; column++) {
        span cell = next_cell(&line, self->separator);
        int64_t label = 0;
        while (label < self->images->label_count && self->places[label] != column) {
            label++;
        }
        if (label < self->images->label_count) {
            self->cells[label + 1] = trimmed(unquoted(cell));
            found++;
        } else if (!path.first || (looks_like_image(cell) && !looks_like_image(path))) {
            path = cell;
        }
    }
    self->cells[0] = path;
    return path.first && found == self->images->label_count && column <= self->count;
}

static bool names(span cell, const oprun_tensor *field) {
    cell = unquoted(cell);
    return (size_t)length_of(cell) == strlen(field->name) &&
           strncasecmp(cell.first, field->name, strlen(field->name)) == 0;
}

/* Whether each label has a column under its input's name. */
static bool find_places(columns *self, span line, char separator) {
    int64_t labels = self->images->label_count;
    const oprun_dataset *dataset = self->images->dataset;
    for (int64_t label = 0; label < labels && labels == dataset->field_count - 1; label++) {
        self->places[label] = -1;
        self->count = 0;
        for (span rest = line; length_of(rest) > 0; self->count++) {
            if (names(next_cell(&rest, separator), dataset->fields[label + 1])) {
                self->places[label] = self->count;
            }
        }
        if (self->places[label] < 0) {
            return false;
        }
    }
    return labels > 0 && labels == dataset->field_count - 1;
}

static bool is_in_order(const columns *self) {
    bool is_ordered = self->count == self->images->label_count + 1;
    for (int64_t label = 0; label < self->images->label_count; label++) {
        is_ordered &= self->places[label] == label + 1;
    }
    return is_ordered;
}

/* By position, a header that puts an input elsewhere would train on the wrong labels. */
static oprun_status check_positions(const columns *self, oprun_error *error) {
    const oprun_dataset *dataset = self->images->dataset;
    for (int64_t label = 0; label < self->images->label_count; label++) {
        const oprun_tensor *taker = catalog_field(self->images, label);
        for (int32_t field = 1; field < dataset->field_count; field++) {
            const oprun_tensor *other = dataset->fields[field];
            if (other != taker && names(self->cells[label + 1], other)) {
                return oprun_fail(error, OPRUN_INVALID,
                                  "the column headed '%s' would fill the input '%s'; name every "
                                  "input in the header, or put the labels in the inputs' order",
                                  other->name, taker->name);
            }
        }
    }
    return OPRUN_OK;
}

oprun_status columns_read_heading(columns *self, span line, oprun_error *error) {
    if (self->separator) {
        return OPRUN_OK;
    }
    for (const char *separator = SEPARATORS; *separator; separator++) {
        if (find_places(self, line, *separator)) {
            self->separator = is_in_order(self) ? '\0' : *separator;
            return OPRUN_OK;
        }
    }
    for (const char *separator = SEPARATORS; *separator; separator++) {
        if (columns_cut_by_position(self, line, *separator)) {
            return check_positions(self, error);
        }
    }
    return OPRUN_OK;
}
