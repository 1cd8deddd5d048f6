/* Winograd's F(4x4, 3x3) (Lavin and Gray, arXiv:1509.09308). A tile of 4x4 outputs and the 6x6
 * inputs under it go to 36 points, at each of which the convolution is one matrix product over
 * channels: a quarter of the multiplications.
 *
 *     y = A' [(G weight G') * (B' x B)] A        dweight = G' [sum of (A dy A') * (B' x B)] G
 *
 * Along an axis the points are 0, 5/8, -5/8, 3/2, -3/2 and infinity. They leave half the rounding
 * error of the usual 0, 1, -1, 2, -2, and every entry of A and B is exact in f32. */
#ifndef CONV_WINOGRAD_H
#define CONV_WINOGRAD_H

#include "bands.h"
#include "kit/gemm/block.h"

enum {
    WINOGRAD_TAPS = 3,
    WINOGRAD_TILE = 4,
    WINOGRAD_SPAN = 6,
    WINOGRAD_POINTS = WINOGRAD_SPAN * WINOGRAD_SPAN,
};

#define WINOGRAD_KERNEL(op_name)                                                                   \
    .size = sizeof(oprun_kernel), .op = (op_name), .name = "winograd", .isa = KIT_ISA_NAME,        \
    .priority = 15, .float_types = OPRUN_TYPE(OPRUN_F32)

/* The tiles that cover a batch of images, numbered in memory order. */
typedef struct winograd_tiling {
    int64_t height;
    int64_t width;
    int64_t down;
    int64_t across;
    int64_t count;
} winograd_tiling;

static inline winograd_tiling winograd_tiling_of(int64_t images, int64_t height, int64_t width) {
    int64_t down = kit_divide_up(height, WINOGRAD_TILE);
    int64_t across = kit_divide_up(width, WINOGRAD_TILE);
    return (winograd_tiling){height, width, down, across, images * down * across};
}

/* The pixels of one tile that lie within its image. */
static inline conv_box winograd_tile_box(const winograd_tiling *tiling, int64_t tile) {
    int64_t row = tile / tiling->across % tiling->down * WINOGRAD_TILE;
    int64_t column = tile % tiling->across * WINOGRAD_TILE;
    return (conv_box){.images = {tile / tiling->across / tiling->down, 1},
                      .rows = {row, kit_min(WINOGRAD_TILE, tiling->height - row)},
                      .columns = {column, kit_min(WINOGRAD_TILE, tiling->width - column)}};
}

/* A channels-last tensor. Each tile starts `top` rows and `left` columns before its own place. */
typedef struct winograd_images {
    const float *data;
    int64_t height;
    int64_t width;
    int64_t channels;
    int64_t top;
    int64_t left;
} winograd_images;

/* Values at the points, for some tiles and channels. Zeros fill the last vector up. */
typedef struct winograd_points {
    float *data;
    int64_t point_step;
    int64_t tile_step;
} winograd_points;

/* B' x B. */
#define winograd_spread_inputs KIT_NAME(winograd_spread_inputs)
void winograd_spread_inputs(const winograd_tiling *tiling, conv_range tiles,
                            const winograd_images *source, conv_range channels,
                            winograd_points target);

/* A dy A'. */
#define winograd_spread_outputs KIT_NAME(winograd_spread_outputs)
void winograd_spread_outputs(const winograd_tiling *tiling, conv_range tiles,
                             const winograd_images *source, conv_range channels,
                             winograd_points target);

/* A' sums A + bias for one tile, and at most GEMM_STRIP channels; `sums` starts at both. `target`
 * is the whole tensor, and `bias` may be NULL. Returns whether every result is finite. */
#define winograd_gather_outputs KIT_NAME(winograd_gather_outputs)
bool winograd_gather_outputs(const winograd_tiling *tiling, const conv_box *tile,
                             winograd_points sums, conv_range channels, const float *bias,
                             int64_t target_channels, float *target);

/* One row of G weight G', for `count` elements of each tap. */
#define winograd_spread_weights KIT_NAME(winograd_spread_weights)
void winograd_spread_weights(const float *taps, int64_t tap_step, int64_t count, int row,
                             int64_t point_step, float *points);

/* G' sums G for `count` elements of each point. Returns whether every result is finite. */
#define winograd_gather_weights KIT_NAME(winograd_gather_weights)
bool winograd_gather_weights(const float *points, int64_t point_step, int64_t count,
                             int64_t tap_step, float *taps);

/* What a block of tiles reads of `source`, as a hint for fetching it. */
#define winograd_footprint KIT_NAME(winograd_footprint)
gemm_matrix winograd_footprint(const winograd_tiling *tiling, conv_range tiles,
                               const winograd_images *source, conv_range channels);

#endif
