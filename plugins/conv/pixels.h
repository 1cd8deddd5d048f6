/* The two directions that write pixels: y from x, and dx from dy. They differ only in their bands
 * and in how the weights are packed. This is what the direct and the Winograd kernels share. */
#ifndef CONV_PIXELS_H
#define CONV_PIXELS_H

#include "bands.h"
#include "kit/activation.h"
#include "kit/gemm/block.h"

typedef struct conv_pixels {
    conv_geometry shape;
    conv_side side;
    int64_t depth;   /* the source's channels in one group */
    int64_t columns; /* the target's */
    int64_t height;  /* of the target */
    int64_t width;

    /* From conv_pixels_begin(). */
    const oprun_call *call;
    const float *source;
    const float *packed; /* group after group */
    float *target;
    const float *bias; /* this and the next two may be NULL */
    const float *table;
    const float *residual;
    kit_activation activation;
} conv_pixels;

/* Which of the two a node of conv, conv_fused or conv_grad_input is. */
#define conv_pixels_of KIT_NAME(conv_pixels_of)
conv_pixels conv_pixels_of(const oprun_node *node);

/* Asks for the layouts, and for the start of the workspace if the weights have to be packed. */
#define conv_pixels_needs KIT_NAME(conv_pixels_needs)
void conv_pixels_needs(const oprun_node *node, oprun_needs *out_needs);

/* conv_pixels_of(), with the tensors and whatever weights arrive packed. */
#define conv_pixels_bind KIT_NAME(conv_pixels_bind)
conv_pixels conv_pixels_bind(const oprun_call *call);

/* Finds the tensors and packs the weights. Returns the rest of the workspace. */
#define conv_pixels_begin KIT_NAME(conv_pixels_begin)
float *conv_pixels_begin(const oprun_call *call, conv_pixels *out_job);

/* Writes the sums and the bias of some channels, which start at a multiple of GEMM_PANEL, by the
 * direct method. For one group only. */
#define conv_pixels_redo KIT_NAME(conv_pixels_redo)
void conv_pixels_redo(const conv_pixels *io, const conv_box *box, conv_range channels);

/* Once these sums are written, and while they are in cache: applies what was fused, and announces
 * them. */
#define conv_pixels_finish KIT_NAME(conv_pixels_finish)
void conv_pixels_finish(const conv_pixels *job, conv_range pixels, conv_range channels);

/* Elements of packed weights between taps, and between bundles. */
static inline int64_t conv_tap_step(const conv_pixels *job) {
    return conv_packed_depth(job->depth, conv_taps(&job->shape)) * CONV_BUNDLE;
}

static inline int64_t conv_bundle_step(const conv_pixels *job) {
    return conv_taps(&job->shape) * conv_tap_step(job);
}

#endif
