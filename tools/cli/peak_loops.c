/* Compiled once for each instruction set. */
#include "kit/vec.h"
#include "tools/cli/peak.h"

enum {
    CHAINS = VEC_REGISTERS * 3 / 4, /* enough to cover the latency of every unit */
    ROUNDS = 1 << 16,
};

static double multiply_add(void) {
    volatile float opaque = 0.5f; /* keeps the compiler from working it out, or dropping it */
    vec factor = vec_splat(opaque);
    vec sums[CHAINS];
#pragma GCC unroll 24
    for (int chain = 0; chain < CHAINS; chain++) {
        sums[chain] = vec_splat((float)chain);
    }
    for (int round = 0; round < ROUNDS; round++) {
#pragma GCC unroll 24
        for (int chain = 0; chain < CHAINS; chain++) {
            sums[chain] = vec_fma(sums[chain], factor, factor);
        }
    }
    vec total = {0};
#pragma GCC unroll 24
    for (int chain = 0; chain < CHAINS; chain++) {
        total += sums[chain];
    }
    opaque = vec_sum(total);
    return (double)ROUNDS * CHAINS * VEC_WIDTH;
}

/* Updating in place moves the most bytes: no line is fetched only to be overwritten. */
static double stream(float *data, size_t count) {
    size_t index = 0;
#pragma GCC unroll 4
    for (; index + VEC_WIDTH <= count; index += VEC_WIDTH) {
        vec_store(data + index, vec_load(data + index) + 1);
    }
    return 2 * (double)(index * sizeof *data);
}

const peak_loops KIT_NAME(peak_loops) = {multiply_add, stream};
