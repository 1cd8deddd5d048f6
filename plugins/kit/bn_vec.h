/* The arithmetic of kit/bn_table.h on vectors of channels. Every fast kernel that contains a bn
 * goes through it, which is why fused and unfused graphs round alike. */
#ifndef KIT_BN_VEC_H
#define KIT_BN_VEC_H

#include "bn_table.h"
#include "vec.h"

typedef struct kit_bn_lanes {
    vec center;
    vec scale;
    vec shift;
} kit_bn_lanes;

/* `left` counts the channels from `channel` on, and may be capped at VEC_WIDTH. */
VEC_INLINE kit_bn_lanes kit_bn_load(const float *table, int64_t channels, int64_t channel,
                                    int64_t left) {
    return (kit_bn_lanes){vec_load_upto(table + KIT_BN_CENTER * channels + channel, left),
                          vec_load_upto(table + KIT_BN_SCALE * channels + channel, left),
                          vec_load_upto(table + KIT_BN_SHIFT * channels + channel, left)};
}

VEC_INLINE vec kit_bn_apply(kit_bn_lanes bn, vec x) {
    return vec_fma(x - bn.center, bn.scale, bn.shift);
}

/* The gradient that passes a ReLU whose input or output is `y`. A NaN lets it through. */
VEC_INLINE vec kit_bn_gate(vec dy, vec y) {
    return vec_select(y <= 0, vec_splat(0), dy);
}

/* Each channel's slope, then each one's offset. */
static inline uint64_t kit_bn_lines_bytes(const oprun_tensor *x) {
    return 2 * (uint64_t)x->dims[1] * sizeof(float);
}

/* Returns `out_lines`, or NULL if the statistics did not come from the batch. */
static inline const float *kit_bn_fill_lines(const oprun_tensor *x, const oprun_tensor *table,
                                             const oprun_tensor *d_weight,
                                             const oprun_tensor *d_bias, float *out_lines) {
    if (!d_weight) {
        return NULL;
    }
    for (int64_t channel = 0; channel < x->dims[1]; channel++) {
        kit_bn_line line = kit_bn_line_of(x, table, d_weight, d_bias, channel);
        out_lines[channel] = (float)line.slope;
        out_lines[x->dims[1] + channel] = (float)line.offset;
    }
    return out_lines;
}

/* dx for the vector of channels at `channel`; `lines` is from kit_bn_fill_lines(). */
VEC_INLINE vec kit_bn_backward(kit_bn_lanes bn, const float *lines, int64_t channels,
                               int64_t channel, int64_t left, vec x, vec dy) {
    if (!lines) {
        return dy * bn.scale;
    }
    vec slope = vec_load_upto(lines + channel, left);
    vec offset = vec_load_upto(lines + channels + channel, left);
    return vec_fma(dy, bn.scale, vec_fma(x - bn.center, slope, offset));
}

#endif
