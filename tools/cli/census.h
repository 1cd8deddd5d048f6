/* What the elements of a stored tensor amount to, taken a piece at a time. It knows every number
 * type of safetensors, not only those that oprun computes in. */
#ifndef CLI_CENSUS_H
#define CLI_CENSUS_H

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct census_type census_type;

/* By its name in safetensors, in either case; NULL if unknown. */
const census_type *census_type_named(const char *name);

typedef struct census {
    /* Set these, and zero the rest. */
    const census_type *type;
    int32_t rank;
    const int64_t *dims;
    bool is_big_endian;
    bool is_column_major;

    int64_t seen;
    int64_t nan;
    int64_t inf;
    int64_t negative_inf;
    int64_t zero;
    int64_t subnormal;
    int64_t beyond_f16;
    int64_t first_bad; /* in row-major order */
    /* Wide enough for every 64-bit integer, and for a sum of the largest doubles. */
    long double min;
    long double max;
    long double sum;
} census;

/* `bytes` holds whole elements. */
void census_add(census *tally, const uint8_t *data, size_t bytes);

static inline int64_t census_bad(const census *tally) {
    return tally->nan + tally->inf + tally->negative_inf;
}

/* Adds "counts" to `about` and, where they exist, "min", "max", "mean" and "index". */
bool census_describe(const census *tally, json_t *about);

#endif
