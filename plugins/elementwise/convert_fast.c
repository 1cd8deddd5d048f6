/* The casts that a training step meets: pixels and masks to f32, f32 to itself, and f32 to and from
 * the half types. They give the bits of the scalar conversions in oprun/element.h, but for a NaN's
 * payload.
 */
#include "elementwise.h"
#include "kit/split.h"
#include "kit/vec.h"

typedef uint32_t uvec __attribute__((vector_size(VEC_WIDTH * 4)));
typedef uint16_t narrow_vec __attribute__((vector_size(VEC_WIDTH * 2)));

static bool cast_query(const oprun_node *node, oprun_needs *out_needs) {
    int32_t from = node->inputs[0]->type;
    int32_t to = node->outputs[0]->type;
    kit_ask_layout(node, node->inputs[0]->layout, out_needs);
    out_needs->is_view = from == to;
    return to == OPRUN_F32 ? oprun_type_bytes(from) == 1 || from == OPRUN_F32 || oprun_is_half(from)
                           : from == OPRUN_F32 && oprun_is_half(to);
}

VEC_INLINE ivec load_bytes(const uint8_t *source) {
#if VEC_WIDTH == 16
    return (ivec)_mm512_cvtepu8_epi32(_mm_loadu_si128((const __m128i *)source));
#elif VEC_WIDTH == 8
    return (ivec)_mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)source));
#else
    return (ivec){source[0], source[1], source[2], source[3]};
#endif
}

VEC_INLINE vec from_f16(narrow_vec bits) {
#if VEC_WIDTH == 16
    return _mm512_cvtph_ps((__m256i)bits);
#elif VEC_WIDTH == 8
    return _mm256_cvtph_ps((__m128i)bits);
#else
    return (vec){oprun_from_f16(bits[0]), oprun_from_f16(bits[1]), oprun_from_f16(bits[2]),
                 oprun_from_f16(bits[3])};
#endif
}

VEC_INLINE narrow_vec to_f16(vec value) {
#if VEC_WIDTH == 16
    return (narrow_vec)_mm512_maskz_cvtps_ph(0xffff, value, _MM_FROUND_TO_NEAREST_INT);
#elif VEC_WIDTH == 8
    return (narrow_vec)_mm256_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT);
#else
    return (narrow_vec){oprun_to_f16(value[0]), oprun_to_f16(value[1]), oprun_to_f16(value[2]),
                        oprun_to_f16(value[3])};
#endif
}

VEC_INLINE vec from_bf16(narrow_vec bits) {
#if VEC_WIDTH == 16
    return (vec)((uvec)_mm512_cvtepu16_epi32((__m256i)bits) << 16);
#elif VEC_WIDTH == 8
    return (vec)((uvec)_mm256_cvtepu16_epi32((__m128i)bits) << 16);
#else
    return (vec)(__builtin_convertvector(bits, uvec) << 16);
#endif
}

VEC_INLINE narrow_vec to_bf16(vec value) {
    uvec bits = (uvec)value;
    uvec rounded = bits + 0x7fffu + (bits >> 16 & 1u);
    ivec is_nan = (ivec)vec_abs(value) > 0x7f800000;
    bits = (uvec)vec_select(is_nan, (vec)(bits | 0x400000u), (vec)rounded);
    return __builtin_convertvector(bits >> 16, narrow_vec);
}

/* These two convert whole vectors from `index` on, and tell where they stopped. */

VEC_INLINE int64_t widen_vectors(int32_t from, const void *x, float *y, int64_t index,
                                 int64_t end) {
    for (; index + VEC_WIDTH <= end; index += VEC_WIDTH) {
        if (from == OPRUN_U8 || from == OPRUN_BOOL) {
            ivec bytes = load_bytes((const uint8_t *)x + index);
            vec_store(y + index, __builtin_convertvector(bytes, vec));
        } else {
            narrow_vec bits;
            memcpy(&bits, (const uint16_t *)x + index, sizeof bits);
            vec_store(y + index, from == OPRUN_F16 ? from_f16(bits) : from_bf16(bits));
        }
    }
    return index;
}

VEC_INLINE int64_t narrow_vectors(int32_t to, const float *x, uint16_t *y, int64_t index,
                                  int64_t end) {
    for (; index + VEC_WIDTH <= end; index += VEC_WIDTH) {
        vec value = vec_load(x + index);
        narrow_vec bits = to == OPRUN_F16 ? to_f16(value) : to_bf16(value);
        memcpy(y + index, &bits, sizeof bits);
    }
    return index;
}

static void cast_range(const oprun_call *call, int64_t first, int64_t end, void *context) {
    (void)context;
    const oprun_tensor *x = call->inputs[0];
    const oprun_tensor *y = call->outputs[0];
    int64_t index = end;
    if (x->type == y->type) {
        memcpy((float *)y->data + first, (const float *)x->data + first,
               (size_t)(end - first) * sizeof(float));
    } else if (y->type == OPRUN_F32) {
        index = widen_vectors(x->type, x->data, y->data, first, end);
    } else {
        index = narrow_vectors(y->type, x->data, y->data, first, end);
    }
    for (; index < end; index++) {
        oprun_store(y, index, oprun_load(x, index));
    }
    oprun_wrote(call, 0, first, end - first);
}

static oprun_status cast_run(const oprun_call *call, oprun_error *error) {
    (void)error;
    if (call->outputs[0]->data != call->inputs[0]->data) {
        kit_for_ranges(call, oprun_count(call->outputs[0]), KIT_GRAIN, cast_range, NULL);
    }
    return OPRUN_OK;
}

const oprun_kernel KIT_NAME(cast_fast) = {KIT_FAST_HALF_KERNEL("cast"), .query = cast_query,
                                          .run = cast_run};
