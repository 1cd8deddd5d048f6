/* What the fast kernels share. Tensors are channels-last, and a vector holds channels. */
#ifndef POOL_FAST_H
#define POOL_FAST_H

#include "pool.h"

#include "kit/bn_vec.h"
#include "kit/layout.h"

/* Fast kernels leave absurdly wide windows to the reference, so offsets of taps cannot overflow. */
static inline bool pool_axis_is_modest(const pool_axis *axis) {
    return kit_max(pool_extent(axis), kit_max(axis->pad_begin, axis->pad_end)) < 1 << 14;
}

static inline bool pool_is_modest(const pool_window *window) {
    return pool_axis_is_modest(&window->rows) && pool_axis_is_modest(&window->columns);
}

/* The queries of the global ops. A pooled tensor has the same bytes in either layout. */
static inline bool pool_global_query(const oprun_node *node, oprun_needs *out_needs) {
    (void)node;
    out_needs->input_layouts[POOL_X] = OPRUN_CHANNELS_LAST;
    return true;
}

static inline bool pool_global_grad_query(const oprun_node *node, oprun_needs *out_needs) {
    out_needs->input_layouts[GRAD_DY] = node->inputs[GRAD_DY]->layout;
    out_needs->output_layouts[0] = OPRUN_CHANNELS_LAST;
    return true;
}

typedef struct winner {
    vec value;
    vec x;
    ivec tap;
} winner;

VEC_INLINE void challenge(winner *best, vec value, vec x, int32_t tap) {
#if VEC_WIDTH == 16
    /* Spelt out, since the compiler would not keep the condition in a mask register. */
    __mmask16 wins = _kor_mask16(_mm512_cmp_ps_mask(value, best->value, _CMP_GT_OQ),
                                 _mm512_cmp_ps_mask(value, value, _CMP_UNORD_Q));
    best->value = _mm512_mask_mov_ps(best->value, wins, value);
    best->x = _mm512_mask_mov_ps(best->x, wins, x);
    best->tap = (ivec)_mm512_mask_mov_epi32((__m512i)best->tap, wins, _mm512_set1_epi32(tap));
#else
    ivec wins = (value > best->value) | (value != value); /* NOLINT(misc-redundant-expression) */
    best->value = vec_select(wins, value, best->value);
    best->x = vec_select(wins, x, best->x);
    best->tap = (wins & tap) | (~wins & best->tap);
#endif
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
