/* Moving elements between the lanes of several vectors. Bits pass through unchanged. */
#ifndef KIT_VEC_ZIP_H
#define KIT_VEC_ZIP_H

#include "kit/vec.h"

/* Fills two vectors with a[0], b[0], a[1], b[1], ... */
VEC_INLINE void vec_zip(vec a, vec b, vec *out_pair) {
#if VEC_WIDTH == 16
    ivec sources = {0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23};
    out_pair[0] = _mm512_permutex2var_ps(a, (__m512i)sources, b);
    out_pair[1] = _mm512_permutex2var_ps(a, (__m512i)(sources + 8), b);
#elif VEC_WIDTH == 8
    vec low = _mm256_unpacklo_ps(a, b);
    vec high = _mm256_unpackhi_ps(a, b);
    out_pair[0] = _mm256_permute2f128_ps(low, high, 0x20);
    out_pair[1] = _mm256_permute2f128_ps(low, high, 0x31);
#else
    out_pair[0] = (vec){a[0], b[0], a[1], b[1]};
    out_pair[1] = (vec){a[2], b[2], a[3], b[3]};
#endif
}

/* Lane i takes lane sources[i]. */
VEC_INLINE vec vec_permute(vec value, ivec sources) {
#if VEC_WIDTH == 16
    return _mm512_permutexvar_ps((__m512i)sources, value);
#elif VEC_WIDTH == 8
    return _mm256_permutevar8x32_ps(value, (__m256i)sources);
#else
    return (vec){value[sources[0]], value[sources[1]], value[sources[2]], value[sources[3]]};
#endif
}

/* Within each four lanes, a b c d becomes b c d a. */
VEC_INLINE vec vec_rotate_quads(vec value) {
#if VEC_WIDTH == 16
    return _mm512_permute_ps(value, 0x39);
#elif VEC_WIDTH == 8
    return _mm256_permute_ps(value, 0x39);
#else
    return (vec){value[1], value[2], value[3], value[0]};
#endif
}

/* Four floats, over and over. */
VEC_INLINE vec vec_repeat_quad(const float *source) {
#if VEC_WIDTH == 16
    return _mm512_broadcast_f32x4(_mm_loadu_ps(source));
#elif VEC_WIDTH == 8
    return _mm256_broadcast_ps((const __m128 *)(const void *)source);
#else
    return vec_load(source);
#endif
}

/* Reorders `count` vectors to hold lane 0 of each, then lane 1 of each, and so on. `count` is a
 * constant power of two up to VEC_WIDTH; at VEC_WIDTH this transposes a square. */
VEC_INLINE void vec_interleave(vec *rows, int count) {
    int rounds = __builtin_ctz((unsigned)count);
#pragma GCC unroll 4
    for (int round = 0; round < rounds; round++) {
        vec zipped[VEC_WIDTH];
#pragma GCC unroll 8
        for (int row = 0; row < count / 2; row++) {
            vec_zip(rows[row], rows[row + count / 2], &zipped[2 * row]);
        }
#pragma GCC unroll 16
        for (int row = 0; row < count; row++) {
            rows[row] = zipped[row];
        }
    }
}

#endif
