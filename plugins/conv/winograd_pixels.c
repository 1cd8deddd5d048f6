/* y and dx by Winograd's method, on one of two schedules.
 *
 * By tiles, for small weights and many tiles: the weights are transformed once, and then each task
 * takes a block of tiles through every stage, within its own cache.
 *
 * By stages, otherwise: the inputs and the sums of a round of tiles lie in the workspace, and each
 * task transforms just the weights that it is about to use. So those, which grow fourfold, never
 * leave the cache, and even one small image makes many tasks. */
#include "choice.h"
#include "kernels.h"
#include "pixels.h"
#include "winograd.h"

enum {
    SPAN = WINOGRAD_SPAN,
    POINTS = WINOGRAD_POINTS,
    /* By tiles: the most pairs of channels, and a block's values at one point, which stay in L2. */
    MOST_SHARED_WEIGHTS = 128 * 128,
    BLOCK_VALUES = 2200,
    LEAST_BLOCKS = 16,
    MANY_TASKS = 32,
    /* By stages: the tiles that share a transformed weight, and the depth transformed at once. */
    ROUND_TILES = 128,
    PASS_DEPTH = 128,
};

typedef struct tile_job {
    conv_pixels io;
    winograd_tiling tiling;
    winograd_images source;
    bool by_tiles;
    int64_t block_tiles; /* in a task's block, or in a round */
    int64_t task_tiles;
    int64_t strips;
    int64_t strip_columns; /* filled up to whole bundles */
    int64_t pass_depth;

    /* Of the transformed weights: [point][bundle][depth][CONV_BUNDLE]. */
    int64_t weight_point_step;
    float *weights;

    /* By stages only. */
    conv_range round;
    winograd_points inputs;
    float *sums; /* strip after strip */
} tile_job;

static tile_job job_of(const conv_pixels *io) {
    const conv_axis *down = &io->shape.height;
    const conv_axis *across = &io->shape.width;
    bool forward = io->side == CONV_OUTPUTS;
    tile_job job = {
        .io = *io,
        .tiling = winograd_tiling_of(io->shape.images, io->height, io->width),
        .source = {io->source, conv_partner_size(down, io->side),
                   conv_partner_size(across, io->side), io->depth,
                   forward ? down->pad : WINOGRAD_TAPS - 1 - down->pad,
                   forward ? across->pad : WINOGRAD_TAPS - 1 - across->pad},
        .strips = kit_divide_up(io->columns, GEMM_STRIP),
        .strip_columns = kit_round_up(kit_min(io->columns, GEMM_STRIP), CONV_BUNDLE),
    };
    job.by_tiles = io->depth * io->columns <= MOST_SHARED_WEIGHTS &&
                   job.tiling.count >= LEAST_BLOCKS * GEMM_TILE_ROWS;
    int64_t block =
        kit_min(BLOCK_VALUES / (io->depth + job.strip_columns), job.tiling.count / LEAST_BLOCKS);
    job.block_tiles = job.by_tiles ? kit_round_up(kit_max(block, 1), GEMM_TILE_ROWS)
                                   : kit_even_piece(job.tiling.count, ROUND_TILES);
    job.task_tiles = kit_round_up(kit_divide_up(job.tiling.count, MANY_TASKS), job.block_tiles);
    job.pass_depth = job.by_tiles ? io->depth : kit_even_piece(io->depth, PASS_DEPTH);
    int64_t bundles = conv_bundles(job.by_tiles ? io->columns : job.strip_columns);
    job.weight_point_step = conv_staggered(bundles * job.pass_depth * CONV_BUNDLE);
    return job;
}

/* Room for a block's values as [point][tile][channel]. */
static winograd_points points_at(const tile_job *job, int64_t channels, float *data) {
    int64_t tile_step = kit_round_up(channels, CONV_BUNDLE);
    return (winograd_points){data, conv_staggered(job->block_tiles * tile_step), tile_step};
}

static int64_t points_count(const tile_job *job, int64_t channels) {
    return POINTS * points_at(job, channels, NULL).point_step;
}

static conv_range piece_of(int64_t count, int64_t size, int64_t index) {
    return (conv_range){index * size, kit_min(size, count - index * size)};
}

/* One row of points, for a pass over the depth and some bundles of columns. */
static void spread_weights(const tile_job *job, int row, conv_range depth, conv_range bundles,
                           float *target) {
    const conv_pixels *io = &job->io;
    for (int64_t bundle = 0; bundle < bundles.count; bundle++) {
        const float *taps = io->packed + (bundles.first + bundle) * conv_bundle_step(io) +
                            depth.first * CONV_BUNDLE;
        winograd_spread_weights(taps, conv_tap_step(io), depth.count * CONV_BUNDLE, row,
                                job->weight_point_step,
                                target + bundle * job->pass_depth * CONV_BUNDLE);
    }
}

/* The product at one point, for one strip and one pass over the depth. */
static void multiply(const tile_job *job, int point, int64_t tiles, conv_range depth,
                     int64_t columns, const winograd_points *inputs, const float *weights,
                     const winograd_points *sums, gemm_upcoming *upcoming) {
    int64_t bundle_step = job->pass_depth * CONV_BUNDLE;
    columns = gemm_padded(columns);
    for (int64_t column = 0; column < columns; column += GEMM_PANEL) {
        gemm_multiply(&(gemm_block){
            .a = inputs->data + point * inputs->point_step + depth.first,
            .b = weights + conv_column_offset(column, bundle_step),
            .c = sums->data + point * sums->point_step + column,
            .columns = kit_min(GEMM_PANEL, columns - column),
            .rows = {{tiles, inputs->tile_step, sums->tile_step}},
            .depth = {{depth.count, 1, CONV_BUNDLE}},
            .accumulate = depth.first > 0,
            .upcoming = upcoming,
            .b_line_step = bundle_step,
        });
    }
}

/* The transforms smear a NaN or inf over its tile, and can overflow where the true sums do not. So
 * a tile that is not all finite is computed again. */
static void gather(const tile_job *job, conv_range tiles, conv_range columns,
                   winograd_points sums) {
    const conv_pixels *io = &job->io;
    for (int64_t index = 0; index < tiles.count; index++, sums.data += sums.tile_step) {
        conv_box tile = winograd_tile_box(&job->tiling, tiles.first + index);
        if (!winograd_gather_outputs(&job->tiling, &tile, sums, columns, io->bias, io->columns,
                                     io->target)) {
            conv_pixels_redo(io, &tile, columns);
        }
    }
}

/* Tiles that are side by side make runs of pixels. */
static void finish(const tile_job *job, conv_range tiles, conv_range columns) {
    const winograd_tiling *tiling = &job->tiling;
    for (int64_t index = tiles.first, end = index + tiles.count; index < end;) {
        conv_box tile = winograd_tile_box(tiling, index);
        int64_t count = kit_min(end - index, tiling->across - index % tiling->across);
        int64_t run = kit_min(count * WINOGRAD_TILE, tiling->width - tile.columns.first);
        int64_t line = tile.images.first * tiling->height + tile.rows.first;
        int64_t lines = run == tiling->width ? tile.rows.count : 1;
        for (int64_t row = 0; row < tile.rows.count; row += lines) {
            conv_range pixels = {(line + row) * tiling->width + tile.columns.first, run * lines};
            conv_pixels_finish(&job->io, pixels, columns);
        }
        index += count;
    }
}

static void spread_shared_weights(void *context, int64_t index, void *scratch) {
    (void)scratch;
    const tile_job *job = context;
    spread_weights(job, (int)index, (conv_range){0, job->io.depth},
                   (conv_range){0, conv_bundles(job->io.columns)},
                   job->weights + index * SPAN * job->weight_point_step);
}

/* `later` holds what the next block will read. */
static void compute_block(const tile_job *job, conv_range tiles, gemm_upcoming *later,
                          float *scratch) {
    const conv_pixels *io = &job->io;
    conv_range depth = {0, io->depth};
    winograd_points inputs = points_at(job, io->depth, scratch);
    winograd_points sums =
        points_at(job, job->strip_columns, scratch + points_count(job, io->depth));
    winograd_spread_inputs(&job->tiling, tiles, &job->source, depth, inputs);
    int64_t lines = kit_divide_up(gemm_lines_expected(later), job->strips * POINTS);
    for (int64_t strip = 0; strip < job->strips; strip++) {
        conv_range columns = piece_of(io->columns, GEMM_STRIP, strip);
        const float *weights = job->weights + columns.first * io->depth;
        for (int point = 0; point < POINTS; point++, weights += job->weight_point_step) {
            gemm_fetch(later, lines);
            multiply(job, point, tiles.count, depth, columns.count, &inputs, weights, &sums, NULL);
        }
        gather(job, tiles, columns, sums);
    }
    finish(job, tiles, (conv_range){0, io->columns});
}

static void compute_blocks(void *context, int64_t index, void *scratch) {
    const tile_job *job = context;
    const conv_pixels *io = &job->io;
    conv_range own = piece_of(job->tiling.count, job->task_tiles, index);
    conv_range depth = {0, io->depth};
    conv_range columns = {0, io->columns};
    winograd_images target = {io->target, io->height, io->width, io->columns, 0, 0};
    int64_t end = own.first + own.count;
    conv_range tiles = {own.first, kit_min(job->block_tiles, own.count)};
    gemm_fetch_now(winograd_footprint(&job->tiling, tiles, &job->source, depth));
    while (tiles.count > 0) {
        conv_range next = {tiles.first + tiles.count, 0};
        next.count = kit_min(job->block_tiles, end - next.first);
        gemm_upcoming later = {0};
        gemm_expect(&later, winograd_footprint(&job->tiling, tiles, &target, columns));
        if (next.count > 0) {
            gemm_expect(&later, winograd_footprint(&job->tiling, next, &job->source, depth));
        }
        compute_block(job, tiles, &later, scratch);
        tiles = next;
    }
}

static void run_by_tiles(const oprun_call *call, tile_job *job, float *workspace) {
    job->weights = workspace;
    call->parallel_for(call, SPAN, spread_shared_weights, job);
    call->parallel_for(call, kit_divide_up(job->tiling.count, job->task_tiles), compute_blocks,
                       job);
}

static winograd_points sums_of_strip(const tile_job *job, int64_t strip) {
    return points_at(job, job->strip_columns,
                     job->sums + strip * points_count(job, job->strip_columns));
}

static void spread_stage(const oprun_call *call, int64_t first, int64_t end, void *context) {
    (void)call;
    const tile_job *job = context;
    winograd_points inputs = job->inputs;
    conv_range tiles = {job->round.first + first, end - first};
    conv_range depth = {0, job->io.depth};
    inputs.data += first * inputs.tile_step;
    gemm_fetch_now(winograd_footprint(&job->tiling, tiles, &job->source, depth));
    winograd_spread_inputs(&job->tiling, tiles, &job->source, depth, inputs);
}

static gemm_matrix taps_of(const tile_job *job, int64_t strip, int64_t pass) {
    const conv_pixels *io = &job->io;
    conv_range columns = piece_of(io->columns, GEMM_STRIP, strip);
    conv_range depth = piece_of(io->depth, job->pass_depth, pass);
    const float *taps = io->packed + conv_column_offset(columns.first, conv_bundle_step(io));
    return (gemm_matrix){taps + depth.first * CONV_BUNDLE,
                         conv_bundles(columns.count) * conv_taps(&io->shape),
                         depth.count * CONV_BUNDLE, conv_tap_step(io)};
}

/* One row of points for one strip. */
static void multiply_stage(void *context, int64_t index, void *scratch) {
    const tile_job *job = context;
    const conv_pixels *io = &job->io;
    int row = (int)(index % SPAN);
    int64_t strip = index / SPAN;
    int64_t next_strip = (index + 1) / SPAN;
    conv_range columns = piece_of(io->columns, GEMM_STRIP, strip);
    conv_range bundles = {columns.first / CONV_BUNDLE, conv_bundles(columns.count)};
    winograd_points sums = sums_of_strip(job, strip);
    int64_t passes = kit_divide_up(io->depth, job->pass_depth);
    for (int64_t pass = 0; pass < passes; pass++) {
        conv_range depth = piece_of(io->depth, job->pass_depth, pass);
        spread_weights(job, row, depth, bundles, scratch);
        gemm_upcoming upcoming = {0};
        if (pass + 1 < passes) {
            gemm_expect(&upcoming, taps_of(job, strip, pass + 1));
        } else if (next_strip < job->strips) {
            gemm_expect(&upcoming, taps_of(job, next_strip, 0));
        }
        for (int column = 0; column < SPAN; column++) {
            multiply(job, row * SPAN + column, job->round.count, depth, columns.count, &job->inputs,
                     (float *)scratch + column * job->weight_point_step, &sums, &upcoming);
        }
    }
}

static void gather_stage(const oprun_call *call, int64_t first, int64_t end, void *context) {
    (void)call;
    const tile_job *job = context;
    conv_range tiles = {job->round.first + first, end - first};
    for (int64_t strip = 0; strip < job->strips; strip++) {
        winograd_points sums = sums_of_strip(job, strip);
        sums.data += first * sums.tile_step;
        gather(job, tiles, piece_of(job->io.columns, GEMM_STRIP, strip), sums);
    }
    finish(job, tiles, (conv_range){0, job->io.columns});
}

static void run_by_stages(const oprun_call *call, tile_job *job, float *workspace) {
    job->inputs = points_at(job, job->io.depth, workspace);
    job->sums = workspace + points_count(job, job->io.depth);
    int64_t grain = kit_divide_up(KIT_GRAIN, POINTS * job->io.depth);
    for (int64_t index = 0; index * job->block_tiles < job->tiling.count; index++) {
        job->round = piece_of(job->tiling.count, job->block_tiles, index);
        kit_for_ranges(call, job->round.count, grain, spread_stage, job);
        call->parallel_for(call, job->strips * SPAN, multiply_stage, job);
        kit_for_ranges(call, job->round.count, grain, gather_stage, job);
    }
}

static bool query(const oprun_node *node, oprun_needs *out_needs) {
    if (!conv_wants_winograd(node, out_needs->instance)) {
        return false;
    }
    conv_pixels_needs(node, out_needs);
    conv_pixels io = conv_pixels_of(node);
    tile_job job = job_of(&io);
    int64_t inputs = points_count(&job, io.depth);
    int64_t sums = points_count(&job, job.strip_columns);
    int64_t weight_row = SPAN * job.weight_point_step;
    out_needs->workspace_bytes +=
        (job.by_tiles ? SPAN * weight_row : inputs + job.strips * sums) * sizeof(float);
    out_needs->scratch_bytes = (job.by_tiles ? inputs + sums : weight_row) * sizeof(float);
    return true;
}

static oprun_status run(const oprun_call *call, oprun_error *error) {
    (void)error;
    conv_pixels io;
    float *workspace = conv_pixels_begin(call, &io);
    tile_job job = job_of(&io);
    if (job.by_tiles) {
        run_by_tiles(call, &job, workspace);
    } else {
        run_by_stages(call, &job, workspace);
    }
    return OPRUN_OK;
}

const oprun_kernel KIT_NAME(conv_winograd) = {WINOGRAD_KERNEL("conv"), .query = query, .run = run};
const oprun_kernel KIT_NAME(conv_fused_winograd) = {WINOGRAD_KERNEL("conv_fused"), .query = query,
                                                    .run = run};
const oprun_kernel KIT_NAME(conv_grad_input_winograd) = {WINOGRAD_KERNEL("conv_grad_input"),
                                                         .query = query, .run = run};
