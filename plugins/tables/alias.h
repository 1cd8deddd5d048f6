/* Draws from a fixed distribution in constant time: Walker's alias method, built as Vose does. */
#ifndef TABLES_ALIAS_H
#define TABLES_ALIAS_H

#include <oprun/status.h>

/* A draw picks a bin, then one of its two outcomes. */
typedef struct alias_bin {
    uint32_t threshold; /* a word below it gives the first */
    int32_t outcomes[2];
} alias_bin;

/* Uses up `weights`, which are finite and not negative, with a positive sum. The caller frees
 * `*out_bins`. */
oprun_status alias_build(double *weights, const int32_t *outcomes, int32_t count,
                         alias_bin **out_bins, oprun_error *error);

/* `bits` and `word` are uniform. */
static inline int32_t alias_draw(const alias_bin *bins, int32_t count, uint64_t bits,
                                 uint32_t word) {
    const alias_bin *bin = &bins[bits % (uint64_t)count];
    return bin->outcomes[word >= bin->threshold];
}

#endif
