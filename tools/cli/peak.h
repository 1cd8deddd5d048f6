/* Measures the most that this machine does in a second, on some threads and one instruction set. */
#ifndef CLI_PEAK_H
#define CLI_PEAK_H

#include "kit/isa.h"

enum {
    PEAK_SIZES = 7,
};

typedef struct peak {
    double multiply_adds;
    /* Read and written, over 64 KB of data and then four times as much at each step. */
    double bytes[PEAK_SIZES];
} peak;

/* Takes about a third of a second, and 256 MB. */
oprun_status peak_measure(const char *isa, int32_t threads, peak *out_peak, oprun_error *error);

/* The least time for `cost`, were its data in the nearest cache that can hold it. */
double peak_seconds(const peak *limits, const oprun_cost *cost);

/* The loops that are timed. Each gives how much it did. */
typedef struct peak_loops {
    double (*multiply_add)(void);
    double (*stream)(float *data, size_t count);
} peak_loops;

KIT_DECLARE_BUILDS(extern const peak_loops, peak_loops);

#endif
