/* The operators over vectors that are too long for the tables of formulas.h. Those that are not
 * inline would otherwise be compiled for the body and the tail of each kind of broadcast. */
#ifndef ELEMENTWISE_VEC_OPERATORS_H
#define ELEMENTWISE_VEC_OPERATORS_H

#include "elementwise.h"
#include "kit/vec_math.h"
#include "kit/vec_wide.h"

#include <float.h>

#define VEC_OUT_OF_LINE static __attribute__((noinline))

typedef uint64_t half_bits __attribute__((vector_size(VEC_WIDTH * 4)));

VEC_INLINE vec vec_minimum(vec a, vec b) {
    return vec_select(vec_is_nan(b), b, vec_at_most(a, b));
}

VEC_OUT_OF_LINE vec vec_remainder(vec a, vec b, bool is_fmod) {
    for (int lane = 0; lane < VEC_WIDTH; lane++) {
        a[lane] = (float)real_remainder(a[lane], b[lane], is_fmod);
    }
    return a;
}

/* log2 of positive normal numbers, to 2e-11 of its value. */
VEC_INLINE half_vec half_log2(half_vec x) {
    /* x = 2^exponent * fraction, with the fraction between sqrt(1/2) and sqrt(2). */
    const uint64_t root_half = 0x3fe6a09e667f3bcd;
    const uint64_t one = 0x3ff0000000000000;
    half_bits offset = (half_bits)x + (one - root_half);
    half_vec exponent = (half_vec)(offset >> 52 | 0x4330000000000000) - (0x1p52 + 1023);
    half_vec fraction = (half_vec)((offset & 0xfffffffffffff) + root_half);
    half_vec ratio = (fraction - 1) / (fraction + 1);
    half_vec series = {0};
#pragma GCC unroll 8
    for (int power = 13; power > 0; power -= 2) {
        series = series * (ratio * ratio) + 2 / (power * 0x1.62e42fefa39efp-1);
    }
    return exponent + ratio * series;
}

/* 2^x to 3e-10 of its value, for |x| below 1000. */
VEC_INLINE half_vec half_exp2(half_vec x) {
    half_vec shifted = x + 0x1.8p52;
    half_vec rest = (x - (shifted - 0x1.8p52)) * 0x1.62e42fefa39efp-1;
    half_vec series = {0};
    double factor = 1.0 / 40320;
#pragma GCC unroll 9
    for (int power = 8; power >= 0; power--) {
        series = series * rest + factor;
        factor *= power;
    }
    return series * (half_vec)(((half_bits)shifted + 1023) << 52);
}

/* Within 1 ulp, since it works in double. libm gets the lanes with infinities, NaN or extremes. */
VEC_OUT_OF_LINE vec vec_pow(vec a, vec b) {
    if (!vec_any(b != 2)) {
        return a * a;
    }
    wide base = widen(vec_abs(a));
    wide exponent = widen(b);
    wide bits = {exponent.low * half_log2(base.low), exponent.high * half_log2(base.high)};
    vec power = wide_narrow((wide){half_exp2(bits.low), half_exp2(bits.high)});

    ivec is_zero = (a == 0) & (b > 0);
    power = vec_select(is_zero, vec_splat(0), power);
    vec rounded = vec_abs(b) + 0x1p23f; /* its low bits are the nearest integer */
    ivec is_whole = rounded - 0x1p23f == vec_abs(b);
    power = (vec)((uvec)power | ((uvec)a & (uvec)is_whole & (uvec)rounded << 31));
    ivec is_in_range = (a != 0) & (vec_abs(a) <= FLT_MAX) & (vec_abs(wide_narrow(bits)) < 1000);
    ivec is_hard = ~((is_zero | is_in_range) & (vec_abs(b) < 0x1p23f) & ((a >= 0) | is_whole));
    is_hard &= (a != 0) | (b != 0);
    power = vec_select(b == 0, vec_splat(1), power);
    for (int lane = 0, lanes = vec_any(is_hard) ? VEC_WIDTH : 0; lane < lanes; lane++) {
        power[lane] = is_hard[lane] ? powf(a[lane], b[lane]) : power[lane];
    }
    return power;
}

VEC_INLINE vec vec_pow_base_slope(vec a, vec b) {
    if (!vec_any(b != 2)) {
        return a + a;
    }
    return vec_select(b == 0, vec_splat(0), b * vec_pow(a, b - 1));
}

#endif
