/* Elementary functions of a vec. Each is within 3 ulp of the true value for every input, subnormal
 * arguments and results included, and treats zeros, infinities and NaN as libm does. */
#ifndef KIT_VEC_MATH_H
#define KIT_VEC_MATH_H

#include "kit/vec.h"

#include <stdbool.h>

/* For bit patterns: shifts and sums wrap. */
typedef uint32_t uvec __attribute__((vector_size(VEC_WIDTH * 4)));

/* ln 2 in two parts. The first is short enough for its product with any exponent to be exact. */
#define VEC_LN2_HIGH 0x1.62e4p-1f
#define VEC_LN2_LOW 0x1.7f7d1cp-20f

/* The larger of `value` and `limit`; a NaN in `value` stays, and one in `limit` is ignored. */
VEC_INLINE vec vec_at_least(vec value, vec limit) {
#if VEC_WIDTH == 16
    return _mm512_max_ps(limit, value);
#elif VEC_WIDTH == 8
    return _mm256_max_ps(limit, value);
#else
    return vec_select(value < limit, limit, value);
#endif
}

/* Likewise the smaller. */
VEC_INLINE vec vec_at_most(vec value, vec limit) {
#if VEC_WIDTH == 16
    return _mm512_min_ps(limit, value);
#elif VEC_WIDTH == 8
    return _mm256_min_ps(limit, value);
#else
    return vec_select(value > limit, limit, value);
#endif
}

VEC_INLINE ivec vec_is_nan(vec value) {
    return (ivec)vec_abs(value) > 0x7f800000;
}

/* The larger of a and b; a NaN in either wins. */
VEC_INLINE vec vec_maximum(vec a, vec b) {
    return vec_select(vec_is_nan(b), b, vec_at_least(a, b));
}

/* Whether a comparison holds in some lane. */
VEC_INLINE bool vec_any(ivec mask) {
#if VEC_WIDTH == 16
    return _mm512_movepi32_mask((__m512i)mask) != 0;
#elif VEC_WIDTH == 8
    return _mm256_movemask_ps((vec)mask) != 0;
#elif defined(KIT_NEON)
    return vmaxvq_u32((uint32x4_t)mask) != 0;
#else
    return (mask[0] | mask[1] | mask[2] | mask[3]) != 0;
#endif
}

/* 2^exponent, for exponents from -126 to 127. */
VEC_INLINE vec vec_power_of_two(ivec exponent) {
    return (vec)(((uvec)exponent + 127) << 23);
}

/* Splits exp(x) into 2^exponent * (1 + result), for |x| below 170. */
VEC_INLINE vec vec_exp_parts(vec x, ivec *out_exponent) {
    /* Floats of this size are whole numbers, so the sum rounds and its low bits are the integer. */
    vec rounder = vec_splat(0x1.8p23f);
    vec shifted = vec_fma(x, vec_splat(0x1.715476p0f), rounder);
    *out_exponent = (ivec)((uvec)shifted - (uvec)rounder);
    vec exponent = shifted - rounder;
    vec rest = vec_fma(exponent, vec_splat(-VEC_LN2_HIGH), x);
    rest = vec_fma(exponent, vec_splat(-VEC_LN2_LOW), rest);

    /* |rest| <= ln 2 / 2, where Taylor's series is short of the truth by 5e-9 at most. */
    vec series = vec_fma(rest, vec_splat(1.0f / 5040), vec_splat(1.0f / 720));
    series = vec_fma(rest, series, vec_splat(1.0f / 120));
    series = vec_fma(rest, series, vec_splat(1.0f / 24));
    series = vec_fma(rest, series, vec_splat(1.0f / 6));
    series = vec_fma(rest, series, vec_splat(1.0f / 2));
    return vec_fma(rest * rest, series, rest);
}

VEC_INLINE vec vec_exp(vec x) {
    ivec exponent;
    x = vec_at_most(vec_at_least(x, vec_splat(-150)), vec_splat(89));
    vec fraction = 1 + vec_exp_parts(x, &exponent);
#if VEC_WIDTH == 16
    return _mm512_scalef_ps(fraction, __builtin_convertvector(exponent, vec));
#else
    /* In two steps, so that the last product overflows or turns subnormal with one rounding. */
    ivec half = exponent >> 1;
    return fraction * vec_power_of_two(half) * vec_power_of_two(exponent - half);
#endif
}

VEC_INLINE vec vec_log(vec x) {
    /* x = 2^exponent * (1 + rest), with 1 + rest between sqrt(1/2) and sqrt(2). */
    const uint32_t root_half = 0x3f3504f3;
    ivec is_subnormal = x < 0x1p-126f;
    uvec offset = (uvec)vec_select(is_subnormal, x * 0x1p23f, x) - root_half;
    vec exponent = __builtin_convertvector(((ivec)offset >> 23) - (is_subnormal & 23), vec);
    vec rest = (vec)((offset & 0x7fffff) + root_half) - 1;

    /* log(1 + rest) = 2 atanh(ratio), arranged so that the leading term carries no error. */
    vec ratio = rest / (2 + rest);
    vec square = ratio * ratio;
    vec series = vec_fma(square, vec_splat(2.0f / 9), vec_splat(2.0f / 7));
    series = vec_fma(square, series, vec_splat(2.0f / 5));
    series = vec_fma(square, series, vec_splat(2.0f / 3));
    vec small = vec_fma(ratio, vec_fma(square, series, -rest), exponent * VEC_LN2_LOW);
    vec result = vec_fma(exponent, vec_splat(VEC_LN2_HIGH), rest + small);

    result = vec_select(x < INFINITY, result, x);
    result = vec_select(x == 0, vec_splat(-INFINITY), result);
    return vec_select(x < 0, vec_splat(NAN), result);
}

/* log(1 + x), accurate for small x. */
VEC_INLINE vec vec_log1p(vec x) {
    vec sum = 1 + x;
    vec lost = (x - (sum - 1)) / sum; /* what rounding the sum cost, to first order */
    vec result = vec_log(sum) + vec_select((sum > 0) & (sum < 0x1p24f), lost, vec_splat(0));
    return vec_select(sum == 1, x, result);
}

/* 1 / (1 + exp(-x)) */
VEC_INLINE vec vec_sigmoid(vec x) {
    vec decay = vec_exp(-vec_abs(x));
    return vec_select(x < 0, decay, vec_splat(1)) / (1 + decay);
}

/* log(1 + exp(x)) */
VEC_INLINE vec vec_softplus(vec x) {
    return vec_relu(x) + vec_log1p(vec_exp(-vec_abs(x)));
}

VEC_INLINE vec vec_tanh(vec x) {
    /* With rise = exp(2 |x|) - 1 found without cancellation, tanh |x| = rise / (rise + 2). */
    ivec exponent;
    vec fraction = vec_exp_parts(2 * vec_at_most(vec_abs(x), vec_splat(10)), &exponent);
    vec scale = vec_power_of_two(exponent);
    vec rise = vec_fma(scale, fraction, scale - 1);
    return (vec)((uvec)(rise / (rise + 2)) | ((uvec)x & 0x80000000u));
}

#endif
