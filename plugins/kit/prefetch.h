/* For walks through memory that the hardware does not foresee. */
#ifndef KIT_PREFETCH_H
#define KIT_PREFETCH_H

#include <stdint.h>

/* Asks for the cache line of data[index]. A hint cannot fault, so the index may lie beyond the end;
 * a pointer may not, hence the integer arithmetic. */
static inline __attribute__((always_inline)) void kit_prefetch(const float *data, int64_t index) {
    uintptr_t address = (uintptr_t)data + (uintptr_t)index * sizeof *data;
    __builtin_prefetch((const void *)address); /* NOLINT(performance-no-int-to-ptr) */
}

/* The same, but only as far as L2: for more lines than L1 could hold until they are needed. */
static inline __attribute__((always_inline)) void kit_prefetch_far(const float *data,
                                                                   int64_t index) {
    uintptr_t address = (uintptr_t)data + (uintptr_t)index * sizeof *data;
    __builtin_prefetch((const void *)address, 0, 2); /* NOLINT(performance-no-int-to-ptr) */
}

/* How many rows early to ask for a row that lies anywhere in a large table: about 4 KB in flight
 * covers the wait for memory. */
static inline int64_t kit_rows_ahead(int64_t row_floats) {
    return row_floats <= 64 ? 16 : 1 + 1023 / row_floats;
}

#endif
