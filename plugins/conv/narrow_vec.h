/* What the narrow kernels of one instruction set share. */
#ifndef CONV_NARROW_VEC_H
#define CONV_NARROW_VEC_H

#include "kernels.h"
#include "kit/gemm/block.h"
#include "kit/vec_zip.h"
#include "narrow.h"

#define NARROW_KERNEL(op_name)                                                                     \
    .size = sizeof(oprun_kernel), .op = (op_name), .name = "narrow", .isa = KIT_ISA_NAME,          \
    .priority = 60, .float_types = OPRUN_TYPE(OPRUN_F32)

/* Calls function(form, ...) with the form as a constant. */
#define NARROW_DISPATCH(form, function, ...)                                                       \
    ((form) == NARROW_DEPTHWISE        ? function(NARROW_DEPTHWISE, __VA_ARGS__)                   \
     : (form) == NARROW_QUADS          ? function(NARROW_QUADS, __VA_ARGS__)                       \
     : (form) == NARROW_REPEATED_QUADS ? function(NARROW_REPEATED_QUADS, __VA_ARGS__)              \
     : (form) == NARROW_PERMUTED       ? function(NARROW_PERMUTED, __VA_ARGS__)                    \
                                       : function(NARROW_PERMUTED_QUADS, __VA_ARGS__))

enum {
    /* Sets of four accumulators that leave registers for their operands. */
    NARROW_QUAD_TILE = VEC_REGISTERS * 3 / 16,
};

VEC_INLINE int narrow_turns(narrow_form form) {
    return form == NARROW_DEPTHWISE || form == NARROW_PERMUTED ? 1 : NARROW_QUAD;
}

/* How many lanes of the target are in use; a constant where the form says so. */
VEC_INLINE int64_t narrow_width(narrow_form form, const narrow_vector *vector) {
    return form == NARROW_DEPTHWISE || form == NARROW_QUADS ? VEC_WIDTH : vector->target.count;
}

/* For each lane, where in a vector of the source its first term lies. */
static inline ivec narrow_permutation(const narrow_plan *plan) {
    ivec sources = {0};
    for (int lane = 0; lane < plan->bundle * plan->columns && lane < VEC_WIDTH; lane++) {
        sources[lane] = (int32_t)(lane / plan->columns * plan->depth + lane % plan->turns);
    }
    return sources;
}

VEC_INLINE vec narrow_load(narrow_form form, const float *source, int count, ivec permutation) {
    if (form == NARROW_DEPTHWISE || form == NARROW_QUADS) {
        return vec_load(source);
    }
    return form == NARROW_REPEATED_QUADS ? vec_repeat_quad(source)
                                         : vec_permute(vec_load_part(source, count), permutation);
}

#endif
