/* The gradient of the weight by Winograd's method. At each point it is a product whose rows are
 * input channels, whose columns are output channels, and whose depth runs over tiles. A task sums
 * one block of it over one part of the tiles, which it transforms for itself, a few at a time; the
 * parts are then added in order. */
#include "choice.h"
#include "kernels.h"
#include "kit/gemm/pack.h"
#include "kit/gemm/sums.h"
#include "winograd.h"

#include <stdatomic.h>

enum {
    POINTS = WINOGRAD_POINTS,
    TAPS = WINOGRAD_TAPS * WINOGRAD_TAPS,
    /* A block's sums and a pass's values about fill L2; smaller ones would repeat transforms. */
    BLOCK_CHANNELS = 64,
    PASS_TILES = 64,
    /* The tiles are split toward this many tasks, while finishing each part stays cheap. */
    MANY_TASKS = 32,
    LEAST_PART_TILES = 192,
};

typedef struct weight_job {
    winograd_tiling tiling;
    winograd_images x;
    winograd_images dy;
    int64_t block_channels; /* both in whole bundles */
    int64_t block_columns;
    int64_t strips;
    int64_t blocks;
    int64_t parts;
    int64_t pass_tiles;
    const oprun_call *call;
    atomic_bool is_spoiled;
} weight_job;

static weight_job job_of(const oprun_node *node) {
    conv_geometry shape = conv_geometry_of(node);
    weight_job job = {
        .tiling = winograd_tiling_of(shape.images, shape.height.output, shape.width.output),
        .x = {node->inputs[CONV_X]->data, shape.height.input, shape.width.input, shape.in_channels,
              shape.height.pad, shape.width.pad},
        .dy = {node->inputs[CONV_DY]->data, shape.height.output, shape.width.output,
               shape.out_channels, 0, 0},
        .block_channels =
            kit_round_up(kit_even_piece(shape.in_channels, BLOCK_CHANNELS), CONV_BUNDLE),
        .block_columns = kit_round_up(kit_min(shape.out_channels, GEMM_STRIP), CONV_BUNDLE),
        .strips = kit_divide_up(shape.out_channels, GEMM_STRIP),
    };
    job.blocks = kit_divide_up(shape.in_channels, job.block_channels) * job.strips;
    job.parts = kit_max(kit_min(MANY_TASKS / job.blocks, job.tiling.count / LEAST_PART_TILES), 1);
    job.pass_tiles = kit_even_piece(kit_divide_up(job.tiling.count, job.parts), PASS_TILES);
    return job;
}

/* Room for a pass's values as [point][tile][channel]. */
static winograd_points points_at(const weight_job *job, int64_t channels, float *data) {
    return (winograd_points){data, conv_staggered(job->pass_tiles * channels), channels};
}

/* Of the sums, which are [point][channel][column]. */
static int64_t sum_point_step(const weight_job *job) {
    return conv_staggered(job->block_channels * job->block_columns);
}

typedef struct weight_task {
    int64_t part;
    conv_range channels;
    conv_range columns;
    float *sums;
    winograd_points x;
    winograd_points dy;
} weight_task;

static void multiply_pass(const weight_job *job, const weight_task *task, int64_t tiles,
                          bool accumulate, gemm_upcoming *upcoming) {
    int64_t columns = gemm_padded(task->columns.count);
    int64_t lines = kit_divide_up(gemm_lines_expected(upcoming), POINTS);
    for (int point = 0; point < POINTS; point++) {
        gemm_fetch(upcoming, lines);
        for (int64_t column = 0; column < columns; column += GEMM_PANEL) {
            gemm_multiply(&(gemm_block){
                .a = task->x.data + point * task->x.point_step,
                .b = task->dy.data + point * task->dy.point_step + column,
                .c = task->sums + point * sum_point_step(job) + column,
                .columns = kit_min(GEMM_PANEL, columns - column),
                .rows = {{task->channels.count, 1, job->block_columns}},
                .depth = {{tiles, task->x.tile_step, task->dy.tile_step}},
                .accumulate = accumulate,
            });
        }
    }
}

/* Puts the sums into the weight's own order: into the output, or into a part of the workspace. */
static void finish_block(weight_job *job, const weight_task *task) {
    const oprun_call *call = job->call;
    int64_t filter = job->x.channels * TAPS;
    int64_t width = gemm_padded(task->columns.count);
    float *parts = job->parts > 1 ? call->workspace : call->outputs[0]->data;
    float *target = parts + task->part * oprun_count(call->outputs[0]) +
                    task->columns.first * filter + task->channels.first * TAPS;
    float *taps = task->x.data; /* [channel][tap][column], for one bundle of channels */
    bool is_finite = true;
    for (int64_t done = 0; done < task->channels.count; done += CONV_BUNDLE) {
        int64_t count = kit_min(CONV_BUNDLE, task->channels.count - done);
        for (int64_t channel = 0; channel < count; channel++) {
            is_finite &= winograd_gather_weights(task->sums + (done + channel) * job->block_columns,
                                                 sum_point_step(job), width, width,
                                                 taps + channel * TAPS * width);
        }
        gemm_unpack_transposed((gemm_matrix){taps, count * TAPS, task->columns.count, width},
                               filter, target + done * TAPS);
    }
    if (!is_finite) {
        atomic_store_explicit(&job->is_spoiled, true, memory_order_relaxed);
    }
}

static void compute_block(void *context, int64_t index, void *scratch) {
    weight_job *job = context;
    int64_t channel = index % job->blocks / job->strips * job->block_channels;
    int64_t column = index % job->strips * GEMM_STRIP;
    weight_task task = {
        .part = index / job->blocks,
        .channels = {channel, kit_min(job->block_channels, job->x.channels - channel)},
        .columns = {column, kit_min(GEMM_STRIP, job->dy.channels - column)},
        .sums = scratch,
    };
    task.x = points_at(job, job->block_channels, task.sums + POINTS * sum_point_step(job));
    task.dy = points_at(job, job->block_columns, task.x.data + POINTS * task.x.point_step);
    int64_t first = task.part * job->tiling.count / job->parts;
    int64_t end = (task.part + 1) * job->tiling.count / job->parts;
    for (int64_t tile = first; tile < end; tile += job->pass_tiles) {
        conv_range tiles = {tile, kit_min(job->pass_tiles, end - tile)};
        if (tile == first) {
            gemm_fetch_now(winograd_footprint(&job->tiling, tiles, &job->x, task.channels));
            gemm_fetch_now(winograd_footprint(&job->tiling, tiles, &job->dy, task.columns));
        }
        winograd_spread_inputs(&job->tiling, tiles, &job->x, task.channels, task.x);
        winograd_spread_outputs(&job->tiling, tiles, &job->dy, task.columns, task.dy);
        gemm_upcoming upcoming = {0};
        conv_range next = {tile + tiles.count, kit_min(job->pass_tiles, end - tile - tiles.count)};
        if (next.count > 0) {
            gemm_expect(&upcoming, winograd_footprint(&job->tiling, next, &job->x, task.channels));
            gemm_expect(&upcoming, winograd_footprint(&job->tiling, next, &job->dy, task.columns));
        }
        multiply_pass(job, &task, tiles.count, tile > first, &upcoming);
    }
    finish_block(job, &task);
}

static bool query(const oprun_node *node, oprun_needs *out_needs) {
    if (!conv_wants_winograd(node, out_needs->instance) ||
        !KIT_NAME(conv_grad_weight_fast).query(node, out_needs)) {
        return false;
    }
    weight_job job = job_of(node);
    int64_t operands = POINTS * (points_at(&job, job.block_channels, NULL).point_step +
                                 points_at(&job, job.block_columns, NULL).point_step);
    int64_t scratch =
        POINTS * sum_point_step(&job) + kit_max(operands, CONV_BUNDLE * TAPS * GEMM_STRIP);
    int64_t parts = job.parts > 1 ? job.parts * oprun_count(node->outputs[0]) : 0;
    out_needs->scratch_bytes = kit_max(out_needs->scratch_bytes, scratch * sizeof(float));
    out_needs->workspace_bytes = kit_max(out_needs->workspace_bytes, parts * sizeof(float));
    return true;
}

/* The transforms smear a NaN or inf over all taps, and can overflow where the true sums do not. So
 * a gradient that is not all finite is computed again. */
static oprun_status run(const oprun_call *call, oprun_error *error) {
    weight_job job = job_of(call->node);
    job.call = call;
    call->parallel_for(call, job.parts * job.blocks, compute_block, &job);
    if (atomic_load(&job.is_spoiled)) {
        return KIT_NAME(conv_grad_weight_fast).run(call, error);
    }
    if (job.parts > 1) {
        gemm_add_parts(call, job.parts);
    }
    return OPRUN_OK;
}

const oprun_kernel KIT_NAME(conv_grad_weight_winograd) = {WINOGRAD_KERNEL("conv_grad_weight"),
                                                          .query = query, .run = run};
