/* The widest float vector of the instruction set being compiled. Arithmetic and comparisons are the
 * compiler's own operators; this adds what they lack. Nothing here touches memory beyond the
 * elements asked for, and the build never contracts a * b + c, so results follow the source. */
#ifndef KIT_VEC_H
#define KIT_VEC_H

#include <math.h>
#include <stdint.h>
#include <string.h>

#if defined(__AVX512F__)
#include <immintrin.h>
#define VEC_WIDTH 16
#define VEC_REGISTERS 32
#elif defined(__AVX2__)
#include <immintrin.h>
#define VEC_WIDTH 8
#define VEC_REGISTERS 16
#elif defined(KIT_NEON)
#include <arm_neon.h>
#define VEC_WIDTH 4
#define VEC_REGISTERS 32
#else
#define VEC_WIDTH 4
#define VEC_REGISTERS 16
#endif

#define VEC_INLINE static inline __attribute__((always_inline))

/* A loop that is compiled anew for each set of constant arguments. Under a sanitizer one copy
 * serves them all, which is ten times quicker to build. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define VEC_SPECIALIZED static __attribute__((noinline))
#else
#define VEC_SPECIALIZED VEC_INLINE
#endif

typedef float vec __attribute__((vector_size(VEC_WIDTH * 4)));
/* Also what a comparison gives: all ones where it holds, else zero. */
typedef int32_t ivec __attribute__((vector_size(VEC_WIDTH * 4)));

VEC_INLINE vec vec_splat(float value) {
    return value - (vec){0}; /* adding zero instead would turn -0 into +0 */
}

VEC_INLINE vec vec_load(const float *source) {
    vec value;
    memcpy(&value, source, sizeof value);
    return value;
}

VEC_INLINE void vec_store(float *target, vec value) {
    memcpy(target, &value, sizeof value);
}

/* 0, 1, 2, ... */
VEC_INLINE ivec vec_lane_numbers(void) {
    static const int32_t numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    ivec lanes;
    memcpy(&lanes, numbers, sizeof lanes);
    return lanes;
}

/* The first `count` lanes, 0 to VEC_WIDTH; the others are zero. */
VEC_INLINE vec vec_load_part(const float *source, int count) {
#if VEC_WIDTH == 16
    return _mm512_maskz_loadu_ps((__mmask16)((1u << count) - 1), source);
#elif VEC_WIDTH == 8
    return _mm256_maskload_ps(source, (__m256i)(vec_lane_numbers() < count));
#else
    vec value = {0};
    for (int lane = 0; lane < count && lane < VEC_WIDTH; lane++) {
        value[lane] = source[lane];
    }
    return value;
#endif
}

VEC_INLINE void vec_store_part(float *target, vec value, int count) {
#if VEC_WIDTH == 16
    _mm512_mask_storeu_ps(target, (__mmask16)((1u << count) - 1), value);
#elif VEC_WIDTH == 8
    _mm256_maskstore_ps(target, (__m256i)(vec_lane_numbers() < count), value);
#else
    for (int lane = 0; lane < count && lane < VEC_WIDTH; lane++) {
        target[lane] = value[lane];
    }
#endif
}

/* A whole vector if `left` elements allow it, else what is left. */
VEC_INLINE vec vec_load_upto(const float *source, int64_t left) {
    return left >= VEC_WIDTH ? vec_load(source) : vec_load_part(source, (int)left);
}

VEC_INLINE void vec_store_upto(float *target, vec value, int64_t left) {
    if (left >= VEC_WIDTH) {
        vec_store(target, value);
    } else {
        vec_store_part(target, value, (int)left);
    }
}

/* a * b + c, rounded once where the instruction set can. */
VEC_INLINE vec vec_fma(vec a, vec b, vec c) {
#if VEC_WIDTH == 16
    return _mm512_fmadd_ps(a, b, c);
#elif VEC_WIDTH == 8
    return _mm256_fmadd_ps(a, b, c);
#elif defined(KIT_NEON)
    return vfmaq_f32(c, a, b);
#else
    return a * b + c;
#endif
}

VEC_INLINE vec vec_select(ivec mask, vec if_set, vec if_clear) {
    return (vec)((mask & (ivec)if_set) | (~mask & (ivec)if_clear));
}

VEC_INLINE vec vec_abs(vec value) {
    return (vec)((ivec)value & 0x7fffffff);
}

/* max(value, 0), except that a NaN stays. */
VEC_INLINE vec vec_relu(vec value) {
#if VEC_WIDTH == 16
    return _mm512_max_ps(vec_splat(0), value); /* gives its second operand if either is NaN */
#elif VEC_WIDTH == 8
    return _mm256_max_ps(vec_splat(0), value);
#else
    return vec_select(value < 0, vec_splat(0), value);
#endif
}

VEC_INLINE vec vec_sqrt(vec value) {
#if VEC_WIDTH == 16
    return _mm512_sqrt_ps(value);
#elif VEC_WIDTH == 8
    return _mm256_sqrt_ps(value);
#elif defined(KIT_NEON)
    return vsqrtq_f32(value);
#else
    for (int lane = 0; lane < VEC_WIDTH; lane++) {
        value[lane] = sqrtf(value[lane]);
    }
    return value;
#endif
}

/* The sum of the lanes, pairwise in a fixed order. */
VEC_INLINE float vec_sum(vec value) {
#pragma GCC unroll 4
    for (int half = VEC_WIDTH / 2; half > 0; half /= 2) {
#pragma GCC unroll 8
        for (int lane = 0; lane < half; lane++) {
            value[lane] += value[lane + half];
        }
    }
    return value[0];
}

#endif
