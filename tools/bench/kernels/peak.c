/* A kernel that does nothing but multiply and add in registers: as many times, in each of the
 * tasks, as makes the FLOP that its input names. */
#include "kit/isa.h"
#include "kit/vec.h"

enum {
    CHAINS = 12, /* enough to cover the latency of every unit */
    TASKS = 128,
};

static void spin(void *context, int64_t index, void *scratch) {
    (void)scratch;
    const oprun_call *call = context;
    int64_t rounds = (int64_t)(oprun_load(call->inputs[0], 0) / (TASKS * CHAINS * VEC_WIDTH * 2));
    vec factor = vec_splat(1 / (float)(index + 2));
    vec sums[CHAINS];
#pragma GCC unroll 16
    for (int chain = 0; chain < CHAINS; chain++) {
        sums[chain] = vec_splat((float)chain);
    }
    for (int64_t round = 0; round < rounds; round++) {
#pragma GCC unroll 16
        for (int chain = 0; chain < CHAINS; chain++) {
            sums[chain] = vec_fma(sums[chain], factor, factor);
        }
    }
    vec total = {0};
#pragma GCC unroll 16
    for (int chain = 0; chain < CHAINS; chain++) {
        total += sums[chain];
    }
    volatile float kept = vec_sum(total);
    (void)kept;
}

static oprun_status run(const oprun_call *call, oprun_error *error) {
    (void)error;
    call->parallel_for(call, TASKS, spin, (void *)call);
    return OPRUN_OK;
}

const oprun_kernel KIT_NAME(peak) = {KIT_FAST_KERNEL("peak"), .run = run};
