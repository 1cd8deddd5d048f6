/* What the fast kernels share. Tensors are channels-last, and a vector holds channels. */
#ifndef POOL_FAST_H
#define POOL_FAST_H

#include "pool.h"

#include "kit/bn_vec.h"
#include "kit/layout.h"

/* Fast kernels leave absurdly wide windows to the reference, so offsets of taps cannot overflow. */
static inline bool pool_is_modest(const pool_window *window) {
    return pool_extent(&window->rows) < 1 << 14 && pool_extent(&window->columns) < 1 << 14;
}

/* Up to `left` bytes of an argmax, one in each lane. */
VEC_INLINE ivec pool_load_argmax(const uint8_t *source, int64_t left) {
#if VEC_WIDTH == 16
    __mmask16 mask = (__mmask16)((1u << kit_min(left, VEC_WIDTH)) - 1);
    return (ivec)_mm512_cvtepu8_epi32(_mm_maskz_loadu_epi8(mask, source));
#else
#if VEC_WIDTH == 8
    if (left >= VEC_WIDTH) {
        return (ivec)_mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)source));
    }
#endif
    ivec lanes = {0};
    for (int lane = 0; lane < left && lane < VEC_WIDTH; lane++) {
        lanes[lane] = source[lane];
    }
    return lanes;
#endif
}

VEC_INLINE void pool_store_argmax(uint8_t *target, ivec lanes, int64_t left) {
#if VEC_WIDTH == 16
    __mmask16 mask = (__mmask16)((1u << kit_min(left, VEC_WIDTH)) - 1);
    _mm_mask_storeu_epi8(target, mask, _mm512_cvtepi32_epi8((__m512i)lanes));
#else
#if VEC_WIDTH == 8
    if (left >= VEC_WIDTH) {
        __m128i words = _mm_packus_epi32(_mm256_castsi256_si128((__m256i)lanes),
                                         _mm256_extracti128_si256((__m256i)lanes, 1));
        _mm_storel_epi64((__m128i *)target, _mm_packus_epi16(words, words));
        return;
    }
#endif
    for (int lane = 0; lane < left && lane < VEC_WIDTH; lane++) {
        target[lane] = (uint8_t)lanes[lane];
    }
#endif
}

#endif
