/* One pass over a tensor's memory that gathers all that the checker wants of it. It uses integer
 * instructions only, so it raises no floating-point flag. */
#ifndef CHECKER_SCAN_H
#define CHECKER_SCAN_H

#include "kit/isa.h"

/* What outputs are filled with before a kernel runs: a NaN in every float type. */
#define SCAN_POISON 0xfff5fff5u

/* Tallies of parts add up, in any order, to that of the whole. */
typedef struct tally {
    int64_t count;
    uint32_t peak;       /* the bits of the largest magnitude; for f64, their upper half */
    uint32_t checksum;   /* of values and positions; only when thorough */
    uint32_t has_poison; /* for integers; likewise */
} tally;

/* `rows` runs of `count` elements, `stride` apart, from element `first`. */
typedef struct scan_region {
    int64_t first;
    int64_t count;
    int64_t rows;
    int64_t stride;
} scan_region;

typedef void scan_build(const oprun_tensor *tensor, scan_region region, bool thorough,
                        tally *total);
typedef scan_build *scan_function;

KIT_DECLARE_BUILDS(scan_build, scan);

/* The magnitude that `peak` stands for: inf or NaN if the tensor held one. */
static inline double tally_peak(int32_t type, uint32_t peak) {
    uint64_t wide = (uint64_t)peak << 32;
    double value;
    memcpy(&value, &wide, sizeof value);
    return type == OPRUN_F32    ? oprun_bits_float(peak)
           : type == OPRUN_F16  ? oprun_from_f16((uint16_t)peak)
           : type == OPRUN_BF16 ? oprun_from_bf16((uint16_t)peak)
           : type == OPRUN_F64  ? value
                                : 0;
}

#endif
