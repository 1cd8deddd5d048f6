#include "classes.h"

#include <ctype.h>

oprun_status classes_parse(const char *list, name_set *out_classes, oprun_error *error) {
    for (const char *at = *list ? list : NULL; at;) {
        const char *end = at + strcspn(at, ",");
        cell name = cell_trimmed(at, end);
        /* A number would mean its position in one integer column, and itself in another. */
        const char *fault = name.length == 0                    ? "is empty"
                            : cell_is_number(name)              ? "is a number"
                            : name_find(out_classes, name) >= 0 ? "is listed twice"
                                                                : NULL;
        if (fault) {
            return oprun_fail(error, OPRUN_INVALID,
                              "classes must list different words, but item %lld, '%s', %s",
                              (long long)out_classes->count + 1, cell_shown(name).text, fault);
        }
        OPRUN_TRY(name_add(out_classes, name, error));
        at = *end ? end + 1 : NULL;
    }
    return OPRUN_OK;
}

/* The letters of either word that are left when those in common, in order, are struck out. */
static size_t unshared_letters(cell_text first, cell_text second) {
    size_t length = strlen(second.text);
    size_t shared[sizeof second.text] = {0};
    for (const char *letter = first.text; *letter; letter++) {
        size_t before = 0;
        for (size_t at = 0; at < length; at++) {
            size_t above = shared[at + 1];
            bool is_same =
                tolower((unsigned char)*letter) == tolower((unsigned char)second.text[at]);
            shared[at + 1] = is_same ? before + 1 : above > shared[at] ? above : shared[at];
            before = above;
        }
    }
    return strlen(first.text) + length - 2 * shared[length];
}

static cell_text nearest_class(const name_set *classes, cell_text word) {
    cell_text nearest = {""};
    size_t least = SIZE_MAX;
    for (int64_t index = 0; index < classes->count; index++) {
        cell_text name = cell_shown(name_at(classes, index));
        size_t distance = unshared_letters(word, name);
        if (distance < least) {
            nearest = name;
            least = distance;
        }
    }
    return nearest;
}

oprun_status cell_class(const name_set *classes, dialect *style, cell given, int64_t column,
                        int32_t type, void *out_element, oprun_error *error) {
    char digits[24];
    int64_t position = name_find(classes, given);
    if (position >= 0) {
        int length = snprintf(digits, sizeof digits, "%lld", (long long)position);
        given = (cell){digits, (size_t)length};
    }
    oprun_status status = cell_number(style, given, column, type, out_element, error);
    /* Of the rows that are skipped, only the first is explained. */
    if (status != BAD_ROW || given.length == 0 || cell_is_number(given) ||
        style->data->skipped > 0) {
        return status;
    }
    cell_text word = cell_shown(given);
    if (classes->count > 0) {
        return oprun_fail(error, BAD_ROW,
                          "column %lld: '%s' is not among the classes; the nearest is '%s'",
                          (long long)column + 1, word.text, nearest_class(classes, word).text);
    }
    if (!strchr("0123456789+-.", *given.text)) {
        return oprun_fail(error, BAD_ROW,
                          "column %lld: '%s' is not a number; if it names a class, list them all "
                          "in csv's classes=\"%s,...\"",
                          (long long)column + 1, word.text, word.text);
    }
    return BAD_ROW;
}
