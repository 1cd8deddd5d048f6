/* How the fast kernels cut images. Pixels are taken in boxes that fit the cache, and each axis of a
 * box in bands whose pixels all meet the same taps. Where two bands cross there is a dense matrix
 * product: nothing is copied, and neither padding nor the gaps of a stride are ever multiplied. */
#ifndef CONV_BANDS_H
#define CONV_BANDS_H

#include "geometry.h"

typedef struct conv_range {
    int64_t first;
    int64_t count;
} conv_range;

/* Pixels that are contiguous in a channels-last tensor. */
typedef struct conv_box {
    conv_range images;
    conv_range rows;
    conv_range columns;
    conv_range pixels; /* the same ones, numbered in memory order */
} conv_box;

/* A batch of images cut into boxes. Each array runs over images, rows and columns. */
typedef struct conv_grid {
    int64_t whole[3];
    int64_t box[3];
    int64_t boxes;
    int64_t box_pixels; /* in the largest */
} conv_grid;

conv_grid conv_grid_of(int64_t images, int64_t height, int64_t width, int64_t most_pixels);
conv_box conv_grid_box(const conv_grid *grid, int64_t index);

/* Pixel i of a band lies at first + i * step. Its j-th tap is number tap + j * tap_step, and meets
 * the other side's pixel at partner + i * partner_step + j * partner_tap_step. Bands of inputs
 * number the taps from the far end, so that on either side later taps meet later partners. */
typedef struct conv_band {
    int64_t count;
    int64_t first;
    int64_t step;
    int64_t taps; /* may be 0 */
    int64_t tap;
    int64_t tap_step;
    int64_t partner;
    int64_t partner_step;
    int64_t partner_tap_step;
} conv_band;

/* Whose pixels are cut into bands. */
typedef enum conv_side {
    CONV_OUTPUTS,
    CONV_INPUTS,
} conv_side;

static inline int64_t conv_partner_size(const conv_axis *axis, conv_side side) {
    return side == CONV_OUTPUTS ? axis->input : axis->output;
}

/* Walks the bands that cover `range`, starting from a zeroed band; false after the last. */
bool conv_next_band(const conv_axis *axis, conv_side side, conv_range range, conv_band *band);

/* The outputs in `range` that meet an input through this one tap; there may be none. */
conv_band conv_band_of_tap(const conv_axis *axis, conv_range range, int64_t tap);

/* The pixels of the other side that a box meets, as a hint for fetching them: the span from the
 * first to the last in memory order, thinned out by `*out_step` where a stride skips columns. */
conv_range conv_box_partners(const conv_geometry *shape, conv_side side, const conv_box *box,
                             int64_t *out_step);

/* Whether the fast kernels take this node. */
bool conv_suits_bands(const oprun_node *node);

/* conv_geometry_of(), except that a pointwise convolution becomes one long row of pixels. */
conv_geometry conv_flat_geometry(const oprun_node *node);

/* The layout to ask for so that a tensor's bytes are channels-last. */
int32_t conv_pixel_layout(const oprun_tensor *tensor);

#endif
