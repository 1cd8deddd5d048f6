/* The generator of random.h on vectors, with the same bits. */
#ifndef KIT_VEC_RANDOM_H
#define KIT_VEC_RANDOM_H

#include "kit/random.h"
#include "kit/vec_math.h"

typedef uint64_t pair_vec __attribute__((vector_size(VEC_WIDTH * 4)));

/* The 64-bit products of the low half of each pair of lanes. */
VEC_INLINE pair_vec vec_multiply_low(pair_vec pairs, uint32_t factor) {
#if VEC_WIDTH == 16
    return (pair_vec)_mm512_mul_epu32((__m512i)pairs, _mm512_set1_epi64(factor));
#elif VEC_WIDTH == 8
    return (pair_vec)_mm256_mul_epu32((__m256i)pairs, _mm256_set1_epi64x(factor));
#else
    return (pairs & 0xffffffffu) * factor;
#endif
}

/* The low words of the lanes' products with `factor`. */
VEC_INLINE uvec vec_multiply_wide(uvec words, uint32_t factor, uvec *out_high) {
    pair_vec even = vec_multiply_low((pair_vec)words, factor);
    pair_vec odd = vec_multiply_low((pair_vec)words >> 32, factor);
    *out_high = (uvec)(even >> 32 | (odd & 0xffffffff00000000u));
    return (uvec)((even & 0xffffffffu) | odd << 32);
}

/* kit_random_block() of block first + offsets[lane] in each lane: four vectors of words. */
VEC_INLINE void vec_random_blocks(kit_stream stream, uint64_t first, uvec offsets,
                                  uvec *out_words) {
    out_words[0] = offsets + (uint32_t)first;
    out_words[1] = (uint32_t)(first >> 32) - (uvec)(out_words[0] < offsets); /* the carry */
    out_words[2] = (uvec){0} + (uint32_t)stream.step;
    out_words[3] = (uvec){0} + (uint32_t)(stream.step >> 32);
#pragma GCC unroll 10
    for (uint32_t round = 0; round < 10; round++) {
        uvec first_high;
        uvec second_high;
        uvec first_low = vec_multiply_wide(out_words[0], 0xd2511f53u, &first_high);
        uvec second_low = vec_multiply_wide(out_words[2], 0xcd9e8d57u, &second_high);
        out_words[0] = second_high ^ out_words[1] ^ ((uint32_t)stream.key + round * 0x9e3779b9u);
        out_words[1] = second_low;
        out_words[2] =
            first_high ^ out_words[3] ^ ((uint32_t)(stream.key >> 32) + round * 0xbb67ae85u);
        out_words[3] = first_low;
    }
}

#endif
