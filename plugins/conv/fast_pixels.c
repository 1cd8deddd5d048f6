/* The direct method for y and dx: a product whose rows are the target's pixels, whose columns are
 * its channels, and whose depth runs over taps and the source's channels. */
#include "kernels.h"
#include "pixels.h"

enum {
    /* Elements of packed weights in one pass over a box; they stay in L2 beside its pixels. A layer
     * with few pixels takes shorter passes, since it would notice the wait for the first. */
    PASS_WEIGHTS = 1 << 16,
    SHORT_PASS_WEIGHTS = 1 << 14,
    FEW_PIXELS = 400,
    /* Elements of weights that one task goes through, if its panels are small enough. */
    TASK_WEIGHTS = 1 << 17,
    /* Multiply-adds in a task: enough to hide its start, yet a layer feeds many cores. */
    TASK_WORK = 1 << 22,
    /* A box has enough pixels to repay fetching the weights, and a target that stays in L2. */
    LEAST_PIXELS = 200,
    TASK_TARGET = 1 << 16,
    /* Boxes shrink further only for want of tasks, as with a batch of one. */
    MANY_TASKS = 32,
    FEWEST_PIXELS = 56,
};

typedef struct pixel_job {
    const conv_pixels *io;
    int64_t pass_depth;
    int64_t passes;
    int64_t group_panels;
    int64_t panels;
    int64_t task_panels;
    int64_t box_tasks;
    conv_grid grid;
} pixel_job;

/* The weights for one panel of the target's channels and one pass over the source's. */
typedef struct weight_slab {
    int64_t group;
    conv_range depth; /* both within the group */
    conv_range columns;
    const float *packed;
    gemm_upcoming *upcoming;
} weight_slab;

static pixel_job job_of(const conv_pixels *io) {
    const conv_geometry *shape = &io->shape;
    pixel_job job = {.io = io};
    int64_t width = gemm_padded(kit_min(io->columns, GEMM_PANEL));
    int64_t taps = conv_taps(shape);
    int64_t all_pixels = shape->images * io->height * io->width;
    int64_t pass_weights = all_pixels <= FEW_PIXELS ? SHORT_PASS_WEIGHTS : PASS_WEIGHTS;
    job.pass_depth = gemm_padded(kit_even_piece(io->depth, pass_weights / (taps * width)));
    job.passes = kit_divide_up(io->depth, job.pass_depth);
    job.group_panels = kit_divide_up(io->columns, GEMM_PANEL);
    job.panels = shape->groups * job.group_panels;

    int64_t panel_weights = taps * io->depth * width;
    job.task_panels =
        kit_even_piece(job.panels, kit_max(TASK_WEIGHTS / panel_weights, GEMM_STRIP / width));
    job.box_tasks = kit_divide_up(job.panels, job.task_panels);
    int64_t pixels = kit_min(TASK_WORK / panel_weights, TASK_TARGET / width) / job.task_panels;
    int64_t phases =
        io->side == CONV_OUTPUTS ? 1 : kit_min(shape->height.stride * shape->width.stride, 4);
    pixels = kit_max(pixels, LEAST_PIXELS * phases);
    int64_t share = kit_divide_up(all_pixels * job.box_tasks, MANY_TASKS);
    job.grid = conv_grid_of(shape->images, io->height, io->width,
                            kit_min(pixels, kit_max(share, FEWEST_PIXELS * phases)));
    return job;
}

static weight_slab slab_of(const pixel_job *job, int64_t panel, int64_t pass) {
    const conv_pixels *io = job->io;
    weight_slab slab = {
        .group = panel / job->group_panels,
        .depth.first = pass * job->pass_depth,
        .columns.first = panel % job->group_panels * GEMM_PANEL,
    };
    slab.depth.count = kit_min(job->pass_depth, io->depth - slab.depth.first);
    slab.columns.count = kit_min(GEMM_PANEL, io->columns - slab.columns.first);
    int64_t column = slab.group * conv_bundles(io->columns) * CONV_BUNDLE + slab.columns.first;
    slab.packed = io->packed + conv_column_offset(column, conv_bundle_step(io)) +
                  slab.depth.first * CONV_BUNDLE;
    return slab;
}

/* The first channels that a slab reads and writes. */
static int64_t source_channel(const conv_pixels *io, const weight_slab *slab) {
    return slab->group * io->depth + slab->depth.first;
}

static int64_t target_channel(const conv_pixels *io, const weight_slab *slab) {
    return slab->group * io->columns + slab->columns.first;
}

static void multiply_bands(const conv_pixels *io, const weight_slab *slab, conv_range images,
                           const conv_band *down, const conv_band *across) {
    bool has_taps = down->taps > 0 && across->taps > 0;
    /* Pixels that no tap reaches are written once, as zeros or the bias. */
    if (!has_taps && slab->depth.first > 0) {
        return;
    }
    int64_t source_pixel = io->shape.groups * io->depth;
    int64_t source_row = conv_partner_size(&io->shape.width, io->side) * source_pixel;
    int64_t source_image = conv_partner_size(&io->shape.height, io->side) * source_row;
    int64_t target_pixel = io->shape.groups * io->columns;
    int64_t target_row = io->width * target_pixel;
    int64_t target_image = io->height * target_row;
    int64_t tap = conv_tap_step(io);
    int64_t tap_row = io->shape.width.taps * tap;

    gemm_block block = {
        .a = io->source + images.first * source_image + down->partner * source_row +
             across->partner * source_pixel + source_channel(io, slab),
        .b = slab->packed + down->tap * tap_row + across->tap * tap,
        .c = io->target + images.first * target_image + down->first * target_row +
             across->first * target_pixel + target_channel(io, slab),
        .columns = slab->columns.count,
        .rows = {{across->count, across->partner_step * source_pixel, across->step * target_pixel},
                 {down->count, down->partner_step * source_row, down->step * target_row},
                 {images.count, source_image, target_image}},
        .depth = {{slab->depth.count, 1, CONV_BUNDLE},
                  {across->taps, across->partner_tap_step * source_pixel, across->tap_step * tap},
                  {down->taps, down->partner_tap_step * source_row, down->tap_step * tap_row}},
        .accumulate = slab->depth.first > 0,
        .b_line_step = conv_bundle_step(io),
        .upcoming = slab->upcoming,
        .bias = io->bias ? io->bias + target_channel(io, slab) : NULL,
    };
    if (!has_taps) {
        block.depth[0].count = 0;
        block.rows[0].a_step = block.rows[1].a_step = 0;
    }
    gemm_multiply(&block);
}

static void multiply_box(const conv_pixels *io, const weight_slab *slab, const conv_box *box) {
    conv_band down = {0};
    while (conv_next_band(&io->shape.height, io->side, box->rows, &down)) {
        conv_band across = {0};
        while (conv_next_band(&io->shape.width, io->side, box->columns, &across)) {
            multiply_bands(io, slab, box->images, &down, &across);
        }
    }
}

void conv_pixels_redo(const conv_pixels *io, const conv_box *box, conv_range channels) {
    pixel_job job = job_of(io);
    int64_t end = kit_divide_up(channels.first + channels.count, GEMM_PANEL);
    for (int64_t panel = channels.first / GEMM_PANEL; panel < end; panel++) {
        for (int64_t pass = 0; pass < job.passes; pass++) {
            weight_slab slab = slab_of(&job, panel, pass);
            multiply_box(io, &slab, box);
        }
    }
}

static void expect_source(const conv_pixels *io, const weight_slab *slab, const conv_box *box,
                          gemm_upcoming *upcoming) {
    int64_t step;
    conv_range pixels = conv_box_partners(&io->shape, io->side, box, &step);
    int64_t stride = io->shape.groups * io->depth;
    const float *first = io->source + pixels.first * stride + source_channel(io, slab);
    gemm_expect(upcoming, (gemm_matrix){first, pixels.count, slab->depth.count, step * stride});
}

static void expect_weights(const conv_pixels *io, const weight_slab *slab,
                           gemm_upcoming *upcoming) {
    int64_t runs = conv_bundles(slab->columns.count) * conv_taps(&io->shape);
    const float *first = slab->packed - slab->columns.first % CONV_BUNDLE;
    gemm_expect(upcoming,
                (gemm_matrix){first, runs, slab->depth.count * CONV_BUNDLE, conv_tap_step(io)});
}

/* A task goes through its panels pass by pass. */
typedef struct pixel_task {
    conv_box box;
    conv_range panels;
} pixel_task;

static pixel_task task_of(const pixel_job *job, int64_t index) {
    int64_t first = index / job->grid.boxes * job->task_panels;
    return (pixel_task){conv_grid_box(&job->grid, index % job->grid.boxes),
                        {first, kit_min(job->task_panels, job->panels - first)}};
}

/* A lane mostly takes tasks in order, so the next one's start is worth fetching. */
static void expect_next_task(const pixel_job *job, int64_t index, gemm_upcoming *upcoming) {
    if (index + 1 < job->grid.boxes * job->box_tasks) {
        pixel_task next = task_of(job, index + 1);
        weight_slab slab = slab_of(job, next.panels.first, 0);
        if ((index + 1) % job->grid.boxes == 0) {
            expect_weights(job->io, &slab, upcoming);
        }
        if (job->grid.boxes > 1) {
            expect_source(job->io, &slab, &next.box, upcoming);
        }
    }
}

static void expect_residual(const conv_pixels *io, const weight_slab *slab, const conv_box *box,
                            gemm_upcoming *upcoming) {
    const float *first = io->residual + box->pixels.first * io->columns + slab->columns.first;
    gemm_expect(upcoming,
                (gemm_matrix){first, box->pixels.count, slab->columns.count, io->columns});
}

static void compute_box(void *context, int64_t index, void *scratch) {
    (void)scratch;
    const pixel_job *job = context;
    const conv_pixels *io = job->io;
    pixel_task task = task_of(job, index);
    const conv_box *box = &task.box;
    int64_t first = task.panels.first;
    int64_t end = first + task.panels.count;
    weight_slab slab = slab_of(job, first, 0);
    int64_t channel = target_channel(io, &slab);
    for (int64_t pass = 0; pass < job->passes; pass++) {
        for (int64_t panel = first; panel < end; panel++) {
            slab = slab_of(job, panel, pass);
            gemm_upcoming upcoming = {0};
            if (pass == 0 && panel == first) {
                expect_source(io, &slab, box, &upcoming);
            }
            if (io->residual && pass + 1 == job->passes) {
                expect_residual(io, &slab, box, &upcoming);
            }
            if (panel + 1 < end) {
                weight_slab next = slab_of(job, panel + 1, pass);
                expect_weights(io, &next, &upcoming);
            } else if (pass + 1 < job->passes) {
                weight_slab next = slab_of(job, first, pass + 1);
                expect_weights(io, &next, &upcoming);
                expect_source(io, &next, box, &upcoming);
            } else {
                expect_next_task(job, index, &upcoming);
            }
            slab.upcoming = &upcoming;
            multiply_box(io, &slab, box);
        }
    }
    int64_t end_channel = target_channel(io, &slab) + slab.columns.count;
    conv_pixels_finish(io, box->pixels, (conv_range){channel, end_channel - channel});
}

static bool query(const oprun_node *node, oprun_needs *out_needs) {
    if (!conv_suits_bands(node)) {
        return false;
    }
    conv_pixels_needs(node, out_needs);
    return true;
}

static oprun_status run(const oprun_call *call, oprun_error *error) {
    (void)error;
    conv_pixels io;
    conv_pixels_begin(call, &io);
    pixel_job job = job_of(&io);
    call->parallel_for(call, job.grid.boxes * job.box_tasks, compute_box, &job);
    return OPRUN_OK;
}

const oprun_kernel KIT_NAME(conv_fast) = {KIT_FAST_KERNEL("conv"), .query = query, .run = run};
const oprun_kernel KIT_NAME(conv_fused_fast) = {KIT_FAST_KERNEL("conv_fused"), .query = query,
                                                .run = run};
const oprun_kernel KIT_NAME(conv_grad_input_fast) = {KIT_FAST_KERNEL("conv_grad_input"),
                                                     .query = query, .run = run};
