/* The transforms of winograd.h, a vector of channels at a time: first down the columns of a tile,
 * and then along its rows. Points come in pairs of opposite sign, which share their terms. */
#include "winograd.h"

#define NEAR 0.625f
#define FAR 1.5f
#define NEAR_2 (NEAR * NEAR)
#define FAR_2 (FAR * FAR)
/* One over the product of a point's distances from the other finite points. */
#define ZERO_SCALE (1 / (NEAR_2 * FAR_2))
#define NEAR_SCALE (1 / (2 * NEAR_2 * (NEAR_2 - FAR_2)))
#define FAR_SCALE (1 / (2 * FAR_2 * (FAR_2 - NEAR_2)))

enum {
    SPAN = WINOGRAD_SPAN,
    TILE = WINOGRAD_TILE,
    TAPS = WINOGRAD_TAPS,
    MOST_CHANNELS = GEMM_STRIP, /* at a time */
};

static const _Alignas(64) float padding[MOST_CHANNELS];

/* Row i of G. */
static const float tap_factors[SPAN][TAPS] = {
    {ZERO_SCALE, 0, 0},
    {NEAR_SCALE, (NEAR_SCALE * NEAR), (NEAR_SCALE * NEAR_2)},
    {NEAR_SCALE, -(NEAR_SCALE *NEAR), (NEAR_SCALE * NEAR_2)},
    {FAR_SCALE, (FAR_SCALE * FAR), (FAR_SCALE * FAR_2)},
    {FAR_SCALE, -(FAR_SCALE *FAR), (FAR_SCALE * FAR_2)},
    {0, 0, 1},
};

VEC_INLINE vec plus(vec sum, float factor, vec term) {
    return vec_fma(vec_splat(factor), term, sum);
}

/* B' */
VEC_INLINE void spread_input_line(const vec *in, vec *out) {
    vec near_even = plus(in[4], -FAR_2, in[2]);
    vec near_odd = plus(in[3], -FAR_2, in[1]);
    vec far_even = plus(in[4], -NEAR_2, in[2]);
    vec far_odd = plus(in[3], -NEAR_2, in[1]);
    out[0] = plus(near_even, -NEAR_2, plus(in[2], -FAR_2, in[0]));
    out[1] = plus(near_even, NEAR, near_odd);
    out[2] = plus(near_even, -NEAR, near_odd);
    out[3] = plus(far_even, FAR, far_odd);
    out[4] = plus(far_even, -FAR, far_odd);
    out[5] = plus(plus(in[5], -FAR_2, in[3]), -NEAR_2, near_odd);
}

/* A */
VEC_INLINE void spread_output_line(const vec *in, vec *out) {
    vec near_even = plus(in[0], NEAR_2, in[2]);
    vec near_odd = plus(in[1], NEAR_2, in[3]);
    vec far_even = plus(in[0], FAR_2, in[2]);
    vec far_odd = plus(in[1], FAR_2, in[3]);
    out[0] = in[0];
    out[1] = plus(near_even, NEAR, near_odd);
    out[2] = plus(near_even, -NEAR, near_odd);
    out[3] = plus(far_even, FAR, far_odd);
    out[4] = plus(far_even, -FAR, far_odd);
    out[5] = in[3];
}

/* A' */
VEC_INLINE void gather_output_line(const vec *in, vec *out) {
    vec near_even = in[1] + in[2];
    vec near_odd = in[1] - in[2];
    vec far_even = in[3] + in[4];
    vec far_odd = in[3] - in[4];
    out[0] = in[0] + near_even + far_even;
    out[1] = plus(near_odd * NEAR, FAR, far_odd);
    out[2] = plus(near_even * NEAR_2, FAR_2, far_even);
    out[3] = plus(plus(in[5], NEAR_2 * NEAR, near_odd), FAR_2 * FAR, far_odd);
}

/* G */
VEC_INLINE void spread_tap_line(const vec *in, vec *out) {
    vec near_even = plus(in[0] * tap_factors[1][0], tap_factors[1][2], in[2]);
    vec far_even = plus(in[0] * tap_factors[3][0], tap_factors[3][2], in[2]);
    out[0] = in[0] * ZERO_SCALE;
    out[1] = plus(near_even, tap_factors[1][1], in[1]);
    out[2] = plus(near_even, tap_factors[2][1], in[1]);
    out[3] = plus(far_even, tap_factors[3][1], in[1]);
    out[4] = plus(far_even, tap_factors[4][1], in[1]);
    out[5] = in[2];
}

/* G' */
VEC_INLINE void gather_tap_line(const vec *in, vec *out) {
    vec near_even = (in[1] + in[2]) * NEAR_SCALE;
    vec far_even = (in[3] + in[4]) * FAR_SCALE;
    out[0] = plus(near_even + far_even, ZERO_SCALE, in[0]);
    out[1] = plus((in[1] - in[2]) * tap_factors[1][1], tap_factors[3][1], in[3] - in[4]);
    out[2] = plus(plus(in[5], NEAR_2, near_even), FAR_2, far_even);
}

/* `size` is that of the square of pixels: SPAN for inputs, and TILE for outputs. */
VEC_INLINE void spread_line(int size, const vec *in, vec *out) {
    if (size == SPAN) {
        spread_input_line(in, out);
    } else {
        spread_output_line(in, out);
    }
}

/* A tile between its two passes, for some channels. It stays in L1. */
typedef vec half_spread[SPAN][MOST_CHANNELS / VEC_WIDTH][SPAN];

VEC_INLINE void spread_columns(int size, const winograd_images *source, const conv_box *tile,
                               conv_range channels, half_spread out_half) {
    int64_t top = tile->rows.first - source->top;
    int64_t row_step = source->width * source->channels;
    int64_t corner = (tile->images.first * source->height + top) * row_step + channels.first;
    for (int j = 0; j < size; j++) {
        int64_t column = tile->columns.first + j - source->left;
        uint64_t height = column >= 0 && column < source->width ? source->height : 0;
        const float *pixels[SPAN];
        GEMM_UNROLLED
        for (int i = 0; i < size; i++) {
            int64_t at = corner + i * row_step + column * source->channels;
            pixels[i] = (uint64_t)(top + i) < height ? source->data + at : padding;
        }
        for (int64_t done = 0; done < channels.count; done += VEC_WIDTH) {
            vec line[SPAN];
            GEMM_UNROLLED
            for (int i = 0; i < size; i++) {
                line[i] = vec_load_upto(pixels[i] + done, channels.count - done);
            }
            spread_line(size, line, out_half[j][(uint64_t)done / VEC_WIDTH]);
        }
    }
}

VEC_INLINE void spread_rows(int size, half_spread half, int64_t vectors, int64_t point_step,
                            float *points) {
    for (int i = 0; i < SPAN; i++, points += SPAN * point_step) {
        for (int64_t v = 0; v < vectors; v++) {
            vec line[SPAN];
            vec row[SPAN];
            GEMM_UNROLLED
            for (int j = 0; j < size; j++) {
                line[j] = half[j][v][i];
            }
            spread_line(size, line, row);
            GEMM_UNROLLED
            for (int j = 0; j < SPAN; j++) {
                vec_store(points + j * point_step + v * VEC_WIDTH, row[j]);
            }
        }
    }
}

VEC_INLINE void spread_tiles(int size, const winograd_tiling *tiling, conv_range tiles,
                             winograd_images source, conv_range channels, winograd_points target) {
    for (int64_t index = 0; index < tiles.count; index++) {
        conv_box tile = winograd_tile_box(tiling, tiles.first + index);
        for (int64_t done = 0; done < channels.count; done += MOST_CHANNELS) {
            conv_range some = {channels.first + done,
                               kit_min(MOST_CHANNELS, channels.count - done)};
            half_spread half;
            spread_columns(size, &source, &tile, some, half);
            spread_rows(size, half, kit_divide_up(some.count, VEC_WIDTH), target.point_step,
                        target.data + index * target.tile_step + done);
        }
    }
}

void winograd_spread_inputs(const winograd_tiling *tiling, conv_range tiles,
                            const winograd_images *source, conv_range channels,
                            winograd_points target) {
    spread_tiles(SPAN, tiling, tiles, *source, channels, target);
}

void winograd_spread_outputs(const winograd_tiling *tiling, conv_range tiles,
                             const winograd_images *source, conv_range channels,
                             winograd_points target) {
    spread_tiles(TILE, tiling, tiles, *source, channels, target);
}

/* Turns a vector at each point into a square of `size`: TILE for outputs, and TAPS for weights. */
VEC_INLINE void gather_vector(int size, const float *points, int64_t point_step, vec *out_square) {
    vec rows[SPAN][TILE];
    vec line[SPAN];
    GEMM_UNROLLED
    for (int i = 0; i < SPAN; i++) {
        GEMM_UNROLLED
        for (int j = 0; j < SPAN; j++) {
            line[j] = vec_load(points);
            points += point_step;
        }
        size == TILE ? gather_output_line(line, rows[i]) : gather_tap_line(line, rows[i]);
    }
    GEMM_UNROLLED
    for (int j = 0; j < size; j++) {
        vec column[TILE];
        GEMM_UNROLLED
        for (int i = 0; i < SPAN; i++) {
            line[i] = rows[i][j];
        }
        size == TILE ? gather_output_line(line, column) : gather_tap_line(line, column);
        GEMM_UNROLLED
        for (int i = 0; i < size; i++) {
            out_square[i * size + j] = column[i];
        }
    }
}

/* A probe collects the bits of x - x, which is zero only for a finite x. */
VEC_INLINE ivec probe_with(ivec probe, vec value) {
    return probe | (ivec)(value - value); /* NOLINT(misc-redundant-expression) */
}

VEC_INLINE bool is_clear(ivec probe) {
    int32_t bits = 0;
    for (int lane = 0; lane < VEC_WIDTH; lane++) {
        bits |= probe[lane];
    }
    return bits == 0;
}

bool winograd_gather_outputs(const winograd_tiling *tiling, const conv_box *tile,
                             winograd_points sums, conv_range channels, const float *bias,
                             int64_t target_channels, float *target) {
    _Alignas(64) float beyond[GEMM_STRIP];
    float *pixels[TILE * TILE];
    int64_t line = tile->images.first * tiling->height + tile->rows.first;
    target += (line * tiling->width + tile->columns.first) * target_channels + channels.first;
    GEMM_UNROLLED
    for (int at = 0; at < TILE * TILE; at++) {
        bool is_inside = at / TILE < tile->rows.count && at % TILE < tile->columns.count;
        pixels[at] =
            is_inside ? target + (at / TILE * tiling->width + at % TILE) * target_channels : beyond;
    }
    ivec probe = {0};
    for (int64_t channel = 0; channel < channels.count; channel += VEC_WIDTH) {
        int64_t left = channels.count - channel;
        vec addend = vec_load_upto(bias ? bias + channels.first + channel : padding, left);
        vec square[TILE * TILE];
        gather_vector(TILE, sums.data + channel, sums.point_step, square);
        GEMM_UNROLLED
        for (int at = 0; at < TILE * TILE; at++) {
            vec y = square[at] + addend;
            probe = probe_with(probe, y);
            vec_store_upto(pixels[at] + channel, y, left);
        }
    }
    return is_clear(probe);
}

void winograd_spread_weights(const float *taps, int64_t tap_step, int64_t count, int row,
                             int64_t point_step, float *points) {
    const float *factors = tap_factors[row];
    vec first = vec_splat(factors[row == SPAN - 1 ? TAPS - 1 : 0]);
    vec second = vec_splat(factors[1]);
    vec third = vec_splat(factors[2]);
    /* The first and the last row each come from one row of taps. */
    bool is_mixed = row > 0 && row < SPAN - 1;
    taps += row == SPAN - 1 ? (TAPS - 1) * TAPS * tap_step : 0;
    for (int64_t at = 0; at < count; at += VEC_WIDTH) {
        vec line[TAPS];
        vec out[SPAN];
        GEMM_UNROLLED
        for (int j = 0; j < TAPS; j++) {
            const float *tap = taps + j * tap_step + at;
            line[j] = first * vec_load(tap);
            if (is_mixed) {
                line[j] = vec_fma(second, vec_load(tap + TAPS * tap_step), line[j]);
                line[j] = vec_fma(third, vec_load(tap + 2 * TAPS * tap_step), line[j]);
            }
        }
        spread_tap_line(line, out);
        GEMM_UNROLLED
        for (int j = 0; j < SPAN; j++) {
            vec_store(points + j * point_step + at, out[j]);
        }
    }
}

bool winograd_gather_weights(const float *points, int64_t point_step, int64_t count,
                             int64_t tap_step, float *taps) {
    ivec probe = {0};
    for (int64_t at = 0; at < count; at += VEC_WIDTH) {
        vec square[TAPS * TAPS];
        gather_vector(TAPS, points + at, point_step, square);
        GEMM_UNROLLED
        for (int tap = 0; tap < TAPS * TAPS; tap++) {
            probe = probe_with(probe, square[tap]);
            vec_store(taps + tap * tap_step + at, square[tap]);
        }
    }
    return is_clear(probe);
}

gemm_matrix winograd_footprint(const winograd_tiling *tiling, conv_range tiles,
                               const winograd_images *source, conv_range channels) {
    conv_box first = winograd_tile_box(tiling, tiles.first);
    conv_box last = winograd_tile_box(tiling, tiles.first + tiles.count - 1);
    int64_t top = first.images.first * source->height +
                  kit_min(kit_max(first.rows.first - source->top, 0), source->height);
    int64_t bottom = last.images.first * source->height +
                     kit_min(last.rows.first + TILE + source->top, source->height);
    int64_t row = source->width * source->channels;
    return (gemm_matrix){source->data + top * row + channels.first, (bottom - top) * source->width,
                         channels.count, source->channels};
}
