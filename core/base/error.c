#include "core/base/error.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

void error_prefix(oprun_error *error, const char *format, ...) {
    oprun_error cause = *error;
    va_list arguments;
    va_start(arguments, format);
    /* A very long name must not crowd out the cause. */
    vsnprintf(error->message, sizeof error->message / 3, format, arguments);
    va_end(arguments);
    error_append(error, ": %s", cause.message);
}

void error_append(oprun_error *error, const char *format, ...) {
    size_t used = strlen(error->message);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message + used, sizeof error->message - used, format, arguments);
    va_end(arguments);
}

enum {
    LONGEST_WORD = 64,
};

static int smaller(int a, int b) {
    return a < b ? a : b;
}

static bool alike(char a, char b) {
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* Insertions, deletions, substitutions and swaps of neighbours, ignoring case. */
static int edit_distance(const char *a, int a_length, const char *b, int b_length) {
    int cost[LONGEST_WORD + 1][LONGEST_WORD + 1] = {{0}};
    for (int i = 0; i <= a_length; i++) {
        for (int j = 0; j <= b_length; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }
            int best = smaller(cost[i - 1][j], cost[i][j - 1]) + 1;
            best = smaller(best, cost[i - 1][j - 1] + !alike(a[i - 1], b[j - 1]));
            if (i > 1 && j > 1 && alike(a[i - 1], b[j - 2]) && alike(a[i - 2], b[j - 1])) {
                best = smaller(best, cost[i - 2][j - 2] + 1);
            }
            cost[i][j] = best;
        }
    }
    return cost[a_length][b_length];
}

void suggestion_consider(suggestion *search, const char *candidate) {
    size_t word_length = strlen(search->word);
    size_t length = strlen(candidate);
    if (word_length > LONGEST_WORD || length > LONGEST_WORD ||
        strcmp(search->word, candidate) == 0) {
        return;
    }
    int distance = edit_distance(search->word, (int)word_length, candidate, (int)length);
    bool is_close = distance <= ((int)word_length + 1) / 3;
    if (is_close && (!search->best || distance < search->distance)) {
        search->best = candidate;
        search->distance = distance;
    }
}

void suggestion_append(const suggestion *search, oprun_error *error) {
    if (search->best) {
        error_append(error, "; did you mean '%s'?", search->best);
    }
}
