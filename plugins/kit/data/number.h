/* Decimal numbers, correctly rounded, whatever the locale. */
#ifndef KIT_DATA_NUMBER_H
#define KIT_DATA_NUMBER_H

#include <stdbool.h>
#include <stdint.h>

typedef struct number {
    const char *end; /* the first byte that is not part of it; NULL if there is no number */
    bool has_mark;
    bool fits; /* false if the type cannot hold it exactly (integers) or finitely (floats) */
} number;

/* Reads the number that `text` starts with, where `mark` stands before the fraction, into one
 * element of `type`. `nan`, `inf` and `infinity` are numbers, in any case. A zero byte must follow
 * somewhere. */
number number_parse(const char *text, char mark, int32_t type, void *out_element);

#endif
