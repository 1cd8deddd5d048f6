/* Without their sign, the bits of floats are ordered as integers: finite values by size, then inf,
 * then NaN. So one integer maximum finds all three. */
#include "kit/vec.h"
#include "reduce.h"

enum {
    /* Reading is so quick that a usual grain would not pay for handing it over. */
    CHUNK = 4 * KIT_GRAIN,
    STREAMS = 4,
};

VEC_INLINE ivec larger(ivec a, ivec b) {
#if VEC_WIDTH == 16
    return (ivec)_mm512_max_epi32((__m512i)a, (__m512i)b);
#elif VEC_WIDTH == 8
    return (ivec)_mm256_max_epi32((__m256i)a, (__m256i)b);
#else
    return (ivec)vec_select(a > b, (vec)a, (vec)b);
#endif
}

static float largest_in(const float *x, int64_t count) {
    ivec largest[STREAMS] = {{0}};
    int64_t index = 0;
    for (; index + STREAMS * VEC_WIDTH <= count; index += STREAMS * VEC_WIDTH) {
#pragma GCC unroll 4
        for (int stream = 0; stream < STREAMS; stream++) {
            vec size = vec_abs(vec_load(x + index + stream * VEC_WIDTH));
            largest[stream] = larger(largest[stream], (ivec)size);
        }
    }
    ivec lanes = larger(larger(largest[0], largest[1]), larger(largest[2], largest[3]));
    for (; index < count; index += VEC_WIDTH) {
        lanes = larger(lanes, (ivec)vec_abs(vec_load_upto(x + index, count - index)));
    }
    int64_t bits = 0;
    for (int lane = 0; lane < VEC_WIDTH; lane++) {
        bits = kit_max(bits, lanes[lane]);
    }
    return oprun_bits_float((uint32_t)bits);
}

static void scan_chunk(const oprun_call *call, int64_t first, int64_t end, void *context) {
    (void)context;
    const float *x = call->inputs[0]->data;
    ((float *)call->workspace)[first / CHUNK] = largest_in(x + first, end - first);
}

static bool query(const oprun_node *node, oprun_needs *out_needs) {
    const oprun_tensor *x = node->inputs[0];
    out_needs->input_layouts[0] = x->layout;
    if (oprun_count(x) > CHUNK) {
        out_needs->workspace_bytes = (uint64_t)kit_divide_up(oprun_count(x), CHUNK) * sizeof(float);
    }
    return x->type == OPRUN_F32;
}

static oprun_status run(const oprun_call *call, oprun_error *error) {
    (void)error;
    int64_t count = oprun_count(call->inputs[0]);
    double *y = call->outputs[0]->data;
    if (count > CHUNK) {
        kit_for_ranges(call, count, CHUNK, scan_chunk, NULL);
        *y = largest_in(call->workspace, kit_divide_up(count, CHUNK));
    } else {
        *y = largest_in(call->inputs[0]->data, count);
    }
    return OPRUN_OK;
}

/* KIT_FAST_KERNEL would rule out the f64 result. */
const oprun_kernel KIT_NAME(magnitude_fast) = {
    .size = sizeof(oprun_kernel),
    .op = "magnitude",
    .name = "fast",
    .isa = KIT_ISA_NAME,
    .priority = 10,
    .query = query,
    .run = run,
};
