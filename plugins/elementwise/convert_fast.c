/* The casts that a training step meets: pixels to f32, and f32 to itself. */
#include "elementwise.h"
#include "kit/split.h"
#include "kit/vec.h"

static bool cast_query(const oprun_node *node, oprun_needs *out_needs) {
    int32_t from = node->inputs[0]->type;
    kit_ask_layout(node, node->inputs[0]->layout, out_needs);
    out_needs->is_view = from == OPRUN_F32;
    return node->outputs[0]->type == OPRUN_F32 && (from == OPRUN_U8 || from == OPRUN_F32);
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

static void cast_range(const oprun_call *call, int64_t first, int64_t end, void *context) {
    (void)context;
    const oprun_tensor *x = call->inputs[0];
    float *y = call->outputs[0]->data;
    if (x->type == OPRUN_F32) {
        memcpy(y + first, (const float *)x->data + first, (size_t)(end - first) * sizeof *y);
    } else {
        const uint8_t *bytes = x->data;
        int64_t index = first;
        for (; index + VEC_WIDTH <= end; index += VEC_WIDTH) {
            vec_store(y + index, __builtin_convertvector(load_bytes(bytes + index), vec));
        }
        for (; index < end; index++) {
            y[index] = bytes[index];
        }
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

const oprun_kernel KIT_NAME(cast_fast) = {KIT_FAST_KERNEL("cast"), .query = cast_query,
                                          .run = cast_run};
