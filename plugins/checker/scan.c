/* Compiled once for each instruction set. A tensor is read as 32-bit words: one for each element,
 * widened if need be, and two for an element of 64 bits. */
#include "scan.h"

#include "kit/vec.h"

typedef uint32_t words __attribute__((vector_size(VEC_WIDTH * 4)));
typedef uint16_t halves __attribute__((vector_size(VEC_WIDTH * 2)));
typedef uint8_t octets __attribute__((vector_size(VEC_WIDTH)));

VEC_INLINE words larger(words a, words b) {
#if VEC_WIDTH == 16
    return (words)_mm512_max_epu32((__m512i)a, (__m512i)b);
#elif VEC_WIDTH == 8
    return (words)_mm256_max_epu32((__m256i)a, (__m256i)b);
#else
    words is_a = (words)((ivec)a > (ivec)b); /* sign bits are masked off */
    return (a & is_a) | (b & ~is_a);
#endif
}

/* `count` words of `width` bytes; the other lanes are zero, which changes no tally. */
VEC_INLINE words load_words(const char *source, int width, int count) {
    if (width == 4) {
        return (words)vec_load_upto((const float *)(const void *)source, count);
    }
    if (width == 2) {
        halves narrow = {0};
        memcpy(&narrow, source, (size_t)count * 2);
        return __builtin_convertvector(narrow, words);
    }
#if VEC_WIDTH == 16
    __m128i loaded = _mm_maskz_loadu_epi8((__mmask16)((1u << count) - 1), source);
    return (words)_mm512_cvtepu8_epi32(loaded); /* GCC widens bytes one by one */
#else
    octets narrow = {0};
    memcpy(&narrow, source, (size_t)count);
    return __builtin_convertvector(__builtin_convertvector(narrow, halves), words);
#endif
}

typedef struct sums {
    words peak;
    words checksum;
    words poison;
} sums;

/* Each word is weighted by an odd number that tells its position, so any one change shows, and so
 * does a swap. The shift brings down the high bits, which are all that round floats differ in. */
VEC_INLINE void add_words(sums *total, words value, words magnitude_mask, words weights,
                          bool thorough) {
    total->peak = larger(total->peak, value & magnitude_mask);
    if (thorough) {
        total->checksum += (value ^ value >> 17) * weights;
        total->poison |= (words)(value == SCAN_POISON);
    }
}

VEC_INLINE void scan_words(const char *data, scan_region region, int width, words magnitude_mask,
                           bool thorough, tally *total) {
    sums even = {{0}, {0}, {0}};
    sums odd = even;
    for (int64_t row = 0; row < region.rows; row++) {
        int64_t at = region.first + row * region.stride;
        int64_t end = at + region.count;
        words weights = ((words)vec_lane_numbers() + (uint32_t)at) * 2 + 1;
        for (; at + 2 * VEC_WIDTH <= end; at += 2 * VEC_WIDTH, weights += 4 * VEC_WIDTH) {
            add_words(&even, load_words(data + at * width, width, VEC_WIDTH), magnitude_mask,
                      weights, thorough);
            add_words(&odd, load_words(data + (at + VEC_WIDTH) * width, width, VEC_WIDTH),
                      magnitude_mask, weights + 2 * VEC_WIDTH, thorough);
        }
        for (; at < end; at += VEC_WIDTH, weights += 2 * VEC_WIDTH) {
            int count = end - at < VEC_WIDTH ? (int)(end - at) : VEC_WIDTH;
            add_words(&even, load_words(data + at * width, width, count), magnitude_mask, weights,
                      thorough);
        }
    }
    words peak = larger(even.peak, odd.peak);
    words checksum = even.checksum + odd.checksum;
    words poison = even.poison | odd.poison;
    tally result = *total;
    for (int lane = 0; lane < VEC_WIDTH; lane++) {
        result.peak = peak[lane] > result.peak ? peak[lane] : result.peak;
        result.checksum += checksum[lane];
        result.has_poison |= poison[lane];
    }
    *total = result;
}

/* Any byte value may be a true result, so for bytes it takes four in a row to count as poison. */
static bool bytes_hold_poison(const char *data, scan_region region) {
    uint32_t found = 0;
    for (int64_t row = 0; row < region.rows; row++) {
        int64_t first = region.first + row * region.stride;
        int64_t end = (first + region.count) / 4;
        tally whole_words = {0};
        first = (first + 3) / 4;
        scan_words(data, (scan_region){first, end > first ? end - first : 0, 1, 0}, 4, (words){0},
                   true, &whole_words);
        found |= whole_words.has_poison;
    }
    return found != 0;
}

void KIT_NAME(scan)(const oprun_tensor *tensor, scan_region region, bool thorough, tally *total) {
    size_t width = oprun_type_bytes(tensor->type);
    total->count += region.count * region.rows;
    if (region.stride == region.count) {
        region = (scan_region){region.first, region.count * region.rows, 1, 0};
    }
    words mask = (words){0} + (width == 2 ? 0x7fffu : 0x7fffffffu);
    if (width == 8) {
        region = (scan_region){region.first * 2, region.count * 2, region.rows, region.stride * 2};
        mask &= (words)((vec_lane_numbers() & 1) != 0);
    }
    if (width >= 4 && thorough) {
        scan_words(tensor->data, region, 4, mask, true, total);
    } else if (width >= 4) {
        scan_words(tensor->data, region, 4, mask, false, total);
    } else if (width == 2) {
        scan_words(tensor->data, region, 2, mask, true, total);
    } else {
        scan_words(tensor->data, region, 1, mask, true, total);
        total->has_poison |= bytes_hold_poison(tensor->data, region);
    }
}
