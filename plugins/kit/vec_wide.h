/* The lanes of a vec in double, for long sums. */
#ifndef KIT_VEC_WIDE_H
#define KIT_VEC_WIDE_H

#include "vec.h"

typedef double half_vec __attribute__((vector_size(VEC_WIDTH * 4)));

typedef struct wide {
    half_vec low;
    half_vec high;
} wide;

VEC_INLINE wide widen(vec value) {
#if VEC_WIDTH == 16
    return (wide){_mm512_cvtps_pd(_mm512_castps512_ps256(value)),
                  _mm512_cvtps_pd(_mm512_extractf32x8_ps(value, 1))};
#elif VEC_WIDTH == 8
    return (wide){_mm256_cvtps_pd(_mm256_castps256_ps128(value)),
                  _mm256_cvtps_pd(_mm256_extractf128_ps(value, 1))};
#elif defined(KIT_NEON)
    return (wide){vcvt_f64_f32(vget_low_f32(value)), vcvt_high_f64_f32(value)};
#else
    return (wide){{value[0], value[1]}, {value[2], value[3]}};
#endif
}

/* widen(vec_load_upto()), without the shuffle where the halves can be loaded apart. */
VEC_INLINE wide widen_upto(const float *source, int64_t left) {
    if (left >= VEC_WIDTH) {
#if VEC_WIDTH == 16
        return (wide){_mm512_cvtps_pd(_mm256_loadu_ps(source)),
                      _mm512_cvtps_pd(_mm256_loadu_ps(source + 8))};
#elif VEC_WIDTH == 8
        return (wide){_mm256_cvtps_pd(_mm_loadu_ps(source)),
                      _mm256_cvtps_pd(_mm_loadu_ps(source + 4))};
#endif
    }
    return widen(vec_load_upto(source, left));
}

/* Rounds each lane to f32. */
VEC_INLINE vec wide_narrow(wide value) {
#if VEC_WIDTH == 16
    return _mm512_insertf32x8(_mm512_castps256_ps512(_mm512_cvtpd_ps(value.low)),
                              _mm512_cvtpd_ps(value.high), 1);
#elif VEC_WIDTH == 8
    return _mm256_set_m128(_mm256_cvtpd_ps(value.high), _mm256_cvtpd_ps(value.low));
#elif defined(KIT_NEON)
    return vcvt_high_f32_f64(vcvt_f32_f64(value.low), value.high);
#else
    return (vec){(float)value.low[0], (float)value.low[1], (float)value.high[0],
                 (float)value.high[1]};
#endif
}

/* a * b + c, rounded once where the instruction set can. */
VEC_INLINE wide wide_fma(wide a, wide b, wide c) {
#if VEC_WIDTH == 16
    return (wide){_mm512_fmadd_pd(a.low, b.low, c.low), _mm512_fmadd_pd(a.high, b.high, c.high)};
#elif VEC_WIDTH == 8
    return (wide){_mm256_fmadd_pd(a.low, b.low, c.low), _mm256_fmadd_pd(a.high, b.high, c.high)};
#elif defined(KIT_NEON)
    return (wide){vfmaq_f64(c.low, a.low, b.low), vfmaq_f64(c.high, a.high, b.high)};
#else
    return (wide){a.low * b.low + c.low, a.high * b.high + c.high};
#endif
}

VEC_INLINE wide wide_add(wide a, wide b) {
    return (wide){a.low + b.low, a.high + b.high};
}

VEC_INLINE wide wide_load(const double *source) {
    wide value;
    memcpy(&value.low, source, sizeof value.low);
    memcpy(&value.high, source + VEC_WIDTH / 2, sizeof value.high);
    return value;
}

VEC_INLINE void wide_store(double *target, wide value) {
    memcpy(target, &value.low, sizeof value.low);
    memcpy(target + VEC_WIDTH / 2, &value.high, sizeof value.high);
}

#endif
