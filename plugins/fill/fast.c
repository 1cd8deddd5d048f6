/* Vector kernels of the fill ops. Each lane runs Philox on a block of its own, so uniform gives the
 * very bits of its reference kernel, and normal differs from its own only by rounding. */
#include "fill.h"
#include "kit/vec_random.h"
#include "kit/vec_zip.h"

enum {
    WORDS = 4,
    GROUP = WORDS * VEC_WIDTH, /* elements made at once */
};

_Static_assert(KIT_GRAIN % GROUP == 0, "every task must start on a whole group");

VEC_INLINE vec to_floats(uvec signed_words) {
    return __builtin_convertvector((ivec)signed_words, vec);
}

/* Turns two vectors of words into two of numbers, given the distribution's parameters. */
typedef void (*transform)(const uvec *words, double first, double second, vec *out_values);

VEC_INLINE void make_uniform(const uvec *words, double low, double high, vec *out_values) {
    for (int word = 0; word < 2; word++) {
        float lanes[VEC_WIDTH];
        vec_store(lanes, to_floats(words[word] >> 8) * 0x1p-24f);
        for (int lane = 0; lane < VEC_WIDTH; lane++) {
            lanes[lane] = (float)(low + (high - low) * lanes[lane]);
        }
        vec values = vec_load(lanes);
        out_values[word] = vec_select(values == (float)high, vec_splat((float)low), values);
    }
}

/* sqrt(-2 log((word + 1) / 2^32)). Near 1 the quotient needs more bits than f32 has, so what its
 * rounding loses is added back to the logarithm. */
VEC_INLINE vec radius_of(uvec word) {
    vec coarse = to_floats((word >> 8) + 1) * 0x1p-24f;
    vec fine = to_floats((word & 255) - 255) * 0x1p-32f;
    vec unit = coarse + fine;
    return vec_sqrt(-2 * (vec_log(unit) + (fine - (unit - coarse)) / unit));
}

VEC_INLINE void make_normal(const uvec *words, double mean, double deviation, vec *out_values) {
    /* The angle is whole quarter turns and a rest within pi / 4, where Taylor's series will do. */
    uvec quarters = (words[1] + (1u << 29)) >> 30;
    vec rest = to_floats(words[1] - (quarters << 30)) * (float)(6.283185307179586 * 0x1p-32);
    vec square = rest * rest;
    vec sine = vec_fma(square, vec_splat(1.0f / 362880), vec_splat(-1.0f / 5040));
    sine = vec_fma(square, sine, vec_splat(1.0f / 120));
    sine = vec_fma(square, sine, vec_splat(-1.0f / 6));
    sine = vec_fma(square * rest, sine, rest);
    vec cosine = vec_fma(square, vec_splat(1.0f / 40320), vec_splat(-1.0f / 720));
    cosine = vec_fma(square, cosine, vec_splat(1.0f / 24));
    cosine = vec_fma(square, cosine, vec_splat(-1.0f / 2));
    cosine = vec_fma(square, cosine, vec_splat(1));

    ivec is_odd = (quarters & 1) != 0;
    vec radius = radius_of(words[0]) * (float)deviation;
    radius = vec_select(quarters >= 2, -radius, radius);
    out_values[0] = vec_fma(radius, vec_select(is_odd, -sine, cosine), vec_splat((float)mean));
    out_values[1] = vec_fma(radius, vec_select(is_odd, cosine, sine), vec_splat((float)mean));
}

VEC_INLINE void draw_range(const oprun_call *call, int64_t first, int64_t end, transform make) {
    kit_stream stream = fill_stream(call);
    double parameters[] = {call->attrs[0].real, call->attrs[1].real};
    float *y = call->outputs[0]->data;
    for (int64_t index = first; index < end; index += GROUP) {
        uvec words[WORDS];
        vec values[WORDS];
        vec_random_blocks(stream, (uint64_t)index / WORDS, (uvec)vec_lane_numbers(), words);
        make(words, parameters[0], parameters[1], values);
        make(words + 2, parameters[0], parameters[1], values + 2);
        vec_interleave(values, WORDS);
#pragma GCC unroll 4
        for (int part = 0; part < WORDS; part++) {
            int64_t at = index + part * VEC_WIDTH;
            if (at < end) {
                vec_store_upto(y + at, values[part], end - at);
            }
        }
    }
}

static void uniform_range(const oprun_call *call, int64_t first, int64_t end, void *context) {
    (void)context;
    draw_range(call, first, end, make_uniform);
    oprun_wrote(call, 0, first, end - first);
}

static void normal_range(const oprun_call *call, int64_t first, int64_t end, void *context) {
    (void)context;
    draw_range(call, first, end, make_normal);
    clear_zero_row(call, first, end);
    oprun_wrote(call, 0, first, end - first);
}

static void repeat_range(const oprun_call *call, int64_t first, int64_t end, void *context) {
    (void)context;
    bool is_ones = call->node->op->role == OPRUN_ROLE_ONES;
    vec value = vec_splat(is_ones ? 1 : (float)call->attrs[0].reals[0]);
    float *y = call->outputs[0]->data;
    for (int64_t index = first; index < end; index += VEC_WIDTH) {
        vec_store_upto(y + index, value, end - index);
    }
    oprun_wrote(call, 0, first, end - first);
}

static bool constant_query(const oprun_node *node, oprun_needs *out_needs) {
    (void)out_needs;
    return node->outputs[0]->type == OPRUN_F32 && node->attrs[0].count == 1;
}

static bool ones_query(const oprun_node *node, oprun_needs *out_needs) {
    out_needs->input_layouts[0] = node->inputs[0]->layout;
    out_needs->output_layouts[0] = node->inputs[0]->layout;
    return node->outputs[0]->type == OPRUN_F32;
}

FILL_RUN(uniform_run, uniform_range)
FILL_RUN(normal_run, normal_range)
FILL_RUN(repeat_run, repeat_range)

const oprun_kernel KIT_NAME(uniform_fast) = {KIT_FAST_KERNEL("uniform"), .run = uniform_run};
const oprun_kernel KIT_NAME(normal_fast) = {KIT_FAST_KERNEL("normal"), .run = normal_run};
const oprun_kernel KIT_NAME(constant_fast) = {KIT_FAST_KERNEL("constant"), .query = constant_query,
                                              .run = repeat_run};
const oprun_kernel KIT_NAME(ones_fast) = {KIT_FAST_KERNEL("ones_like"), .query = ones_query,
                                          .run = repeat_run};
