/* The activations beyond vec_math.h's, and their derivatives. All are finite for finite x, and a
 * NaN stays. Those of the form x * gate(x) give NaN for -inf, as that product does. */
#ifndef KIT_VEC_ACTIVATIONS_H
#define KIT_VEC_ACTIVATIONS_H

#include "kit/activation.h"
#include "kit/vec_math.h"

VEC_INLINE vec vec_within_unit(vec x) {
    return vec_at_most(vec_relu(x), vec_splat(1));
}

VEC_INLINE ivec vec_is_saturated(vec x) {
    return (x <= 0) | (x >= 1);
}

VEC_INLINE vec vec_hard_swish(vec x) {
    return x * vec_within_unit((x + 3) * (1.0f / 6));
}

/* dy times the slope, but 0 whatever dy is where hard_swish is flat. */
VEC_INLINE vec vec_hard_swish_grad(vec dy, vec x) {
    vec slope = vec_select(x >= 3, vec_splat(1), vec_fma(x, vec_splat(1.0f / 3), vec_splat(0.5f)));
    return vec_select(x <= -3, vec_splat(0), dy * slope);
}

VEC_INLINE vec vec_silu(vec x) {
    return x * vec_sigmoid(x);
}

VEC_INLINE vec vec_activate(kit_activation activation, vec z) {
    return activation == ACTIVATION_NONE         ? z
           : activation == ACTIVATION_RELU       ? vec_relu(z)
           : activation == ACTIVATION_HARD_SWISH ? vec_hard_swish(z)
                                                 : vec_silu(z);
}

/* The derivative of x * sigmoid(logit), where `rise` is x times the derivative of the logit. */
VEC_INLINE vec vec_gated_slope(vec logit, vec rise) {
    vec decay = vec_exp(-vec_abs(logit));
    vec larger = 1 / (1 + decay);
    vec smaller = decay * larger;
    return vec_fma(rise, smaller * larger, vec_select(logit < 0, smaller, larger));
}

VEC_INLINE vec vec_silu_slope(vec x) {
    return vec_gated_slope(x, x);
}

/* Horner's rule, from the highest power down. */
VEC_INLINE vec vec_polynomial(vec x, const float *factors, int count) {
    vec total = vec_splat(factors[0]);
#pragma GCC unroll 16
    for (int index = 1; index < count; index++) {
        total = vec_fma(total, x, vec_splat(factors[index]));
    }
    return total;
}

/* exp(-scale * x^2) for a scale of 1 or 1/2, without the error of rounding the square. */
VEC_INLINE vec vec_bell(vec x, float scale) {
    vec square = x * x;
#if VEC_WIDTH >= 8
    vec lost = vec_fma(x, x, -square);
#else
    vec high = (vec)((uvec)x & 0xfffff000u);
    vec lost = (high * high - square) + (x - high) * (x + high);
#endif
    vec bell = vec_exp(square * -scale);
    return vec_fma(bell, lost * -scale, bell);
}

/* |x|, but no more than where every bell here has reached 0. */
VEC_INLINE vec vec_tail_distance(vec x) {
    return vec_at_most(vec_abs(x), vec_splat(15));
}

/* The chance that a standard normal variable exceeds `distance`, over exp(-distance^2 / 2). The
 * factors are a least-squares fit from 0 to 15, with a relative error of 5e-8. */
VEC_INLINE vec vec_tail_ratio(vec distance) {
    static const float factors[] = {
        6.10971256e-05f, -0.000189523198f, -0.000952113012f, 0.00100257737f, 0.0069376477f,
        -0.0104573453f,  -0.047257971f,    0.230017021f,     -0.50933218f,   0.729083717f};
    vec inverse = 1 / (distance + 3);
    return inverse * vec_polynomial(vec_fma(2 * distance, inverse, vec_splat(-1)), factors, 10);
}

VEC_INLINE vec vec_erf(vec x) {
    /* A fit of erf(x) / x - 1 in x^2, for |x| up to 3/4. */
    static const float factors[] = {-0.000667119632f, 0.00510191964f, -0.0268277191f,
                                    0.112832226f,     -0.376126081f,  0.128379166f};
    vec distance = vec_at_most(vec_abs(x), vec_splat(4));
    vec near = vec_fma(distance, vec_polynomial(distance * distance, factors, 6), distance);
    vec far = vec_fma(-2 * vec_tail_ratio(distance * 1.41421356f), vec_exp(-distance * distance),
                      vec_splat(1));
    return (vec)((uvec)vec_select(distance < 0.75f, near, far) | ((uvec)x & 0x80000000u));
}

VEC_INLINE vec vec_erf_slope(vec x) {
    return 1.12837917f * vec_bell(vec_tail_distance(x), 1);
}

/* Keeps its relative accuracy in the left tail, where 1 + erf would cancel. */
VEC_INLINE vec vec_gelu(vec x) {
    vec distance = vec_tail_distance(x);
    vec shortfall = distance * vec_tail_ratio(distance) * vec_bell(distance, 0.5f);
    return vec_select(x < 0, x * 0, x) - shortfall;
}

VEC_INLINE vec vec_gelu_slope(vec x) {
    vec distance = vec_tail_distance(x);
    vec left = vec_fma(vec_abs(x), vec_splat(-0.398942280f), vec_tail_ratio(distance)) *
               vec_bell(distance, 0.5f);
    return vec_select(x < 0, left, 1 - left);
}

/* The tanh form is x * sigmoid(x * (LINEAR + CUBIC * x^2)). */
#define VEC_GELU_LINEAR 1.59576912f
#define VEC_GELU_CUBIC 0.0713548163f

VEC_INLINE vec vec_tanh_gelu(vec x) {
    return x * vec_sigmoid(x * (VEC_GELU_LINEAR + VEC_GELU_CUBIC * (x * x)));
}

VEC_INLINE vec vec_tanh_gelu_slope(vec x) {
    vec bounded = vec_at_most(vec_at_least(x, vec_splat(-15)), vec_splat(15));
    vec cubic = VEC_GELU_CUBIC * (bounded * bounded);
    return vec_gated_slope(bounded * (VEC_GELU_LINEAR + cubic),
                           bounded * (VEC_GELU_LINEAR + 3 * cubic));
}

#endif
