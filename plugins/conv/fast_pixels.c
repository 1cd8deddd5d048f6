/* The two directions that write pixels: y from x, and dx from dy. Either is a product whose rows
 * are the target's pixels, whose columns are its channels, and whose depth runs over taps and the
 * source's channels. They differ only in their bands and in how the weights are packed. */
#include "bands.h"
#include "kernels.h"
#include "kit/gemm/pack.h"

enum {
    /* Elements of packed weights in one pass over a box; they stay in L2 beside its pixels. */
    PASS_WEIGHTS = 1 << 16,
    /* Elements of weights that one task goes through, if its panels are small enough. */
    TASK_WEIGHTS = 1 << 16,
    /* Multiply-adds in a task: enough to hide its start, yet a layer feeds many cores. */
    TASK_WORK = 1 << 22,
    /* A box has enough pixels to repay fetching the weights, and a target that stays in L2. */
    LEAST_PIXELS = 200,
    TASK_TARGET = 1 << 15,
};

typedef struct pixel_job {
    conv_geometry shape;
    conv_side side;
    int64_t depth;   /* the source's channels in one group */
    int64_t columns; /* the target's */
    int64_t pass_depth;
    int64_t passes;
    int64_t group_panels;
    int64_t panels;
    int64_t task_panels;
    int64_t box_tasks;
    conv_grid grid;

    const oprun_call *call;
    const float *source;
    const float *bias;
} pixel_job;

/* The weights for one panel of the target's channels and one pass over the source's, packed as
 * [tap][depth][column]. */
typedef struct weight_slab {
    int64_t group;
    conv_range depth; /* both within the group */
    conv_range columns;
    float *packed;
    gemm_upcoming *upcoming;
} weight_slab;

static pixel_job job_of(const oprun_node *node, conv_side side) {
    conv_geometry shape = conv_flat_geometry(node);
    bool forward = side == CONV_OUTPUTS;
    pixel_job job = {
        .shape = shape,
        .side = side,
        .depth = forward ? shape.in_channels : shape.out_channels,
        .columns = forward ? shape.out_channels : shape.in_channels,
    };
    int64_t width = gemm_padded(kit_min(job.columns, GEMM_PANEL));
    int64_t taps = conv_taps(&shape);
    job.pass_depth = gemm_padded(kit_even_piece(job.depth, PASS_WEIGHTS / (taps * width)));
    job.passes = kit_divide_up(job.depth, job.pass_depth);
    job.group_panels = kit_divide_up(job.columns, GEMM_PANEL);
    job.panels = shape.groups * job.group_panels;

    int64_t panel_weights = taps * job.depth * width;
    job.task_panels =
        kit_even_piece(job.panels, kit_max(TASK_WEIGHTS / panel_weights, GEMM_STRIP / width));
    job.box_tasks = kit_divide_up(job.panels, job.task_panels);
    int64_t pixels = kit_min(TASK_WORK / panel_weights, TASK_TARGET / width) / job.task_panels;
    int64_t phases = forward ? 1 : kit_min(shape.height.stride * shape.width.stride, 4);
    job.grid = conv_grid_of(shape.images, forward ? shape.height.output : shape.height.input,
                            forward ? shape.width.output : shape.width.input,
                            kit_max(pixels, LEAST_PIXELS * phases));
    return job;
}

static int64_t packed_per_group(const pixel_job *job) {
    return conv_taps(&job->shape) * job->depth * gemm_padded(job->columns);
}

static weight_slab slab_of(const pixel_job *job, int64_t panel, int64_t pass) {
    weight_slab slab = {
        .group = panel / job->group_panels,
        .depth.first = pass * job->pass_depth,
        .columns.first = panel % job->group_panels * GEMM_PANEL,
    };
    slab.depth.count = kit_min(job->pass_depth, job->depth - slab.depth.first);
    slab.columns.count = kit_min(GEMM_PANEL, job->columns - slab.columns.first);
    int64_t before =
        slab.columns.first * job->depth + slab.depth.first * gemm_padded(slab.columns.count);
    slab.packed = (float *)job->call->workspace + slab.group * packed_per_group(job) +
                  before * conv_taps(&job->shape);
    return slab;
}

static void pack_slab(const pixel_job *job, const weight_slab *slab) {
    int64_t taps = conv_taps(&job->shape);
    int64_t filter = job->shape.in_channels * taps;
    int64_t width = gemm_padded(slab->columns.count);
    int64_t tap_stride = slab->depth.count * width;
    const float *weights = job->call->inputs[CONV_WEIGHT]->data;
    weights += slab->group * job->shape.out_channels * filter;
    if (job->side == CONV_OUTPUTS) {
        weights += slab->columns.first * filter + slab->depth.first * taps;
        gemm_matrix filters = {weights, slab->columns.count, slab->depth.count * taps, filter};
        gemm_pack_transposed(filters, taps, tap_stride, slab->packed);
        return;
    }
    weights += slab->depth.first * filter + slab->columns.first * taps;
    if (taps == 1) {
        gemm_pack((gemm_matrix){weights, slab->depth.count, slab->columns.count, filter},
                  slab->packed);
        return;
    }
    float *last_tap = slab->packed + (taps - 1) * tap_stride;
    for (int64_t level = 0; level < slab->depth.count; level++) {
        gemm_matrix kernels = {weights + level * filter, slab->columns.count, taps, taps};
        gemm_pack_transposed(kernels, taps, -tap_stride, last_tap + level * width);
    }
}

static void pack_slabs(const oprun_call *call, int64_t first, int64_t end, void *context) {
    (void)call;
    const pixel_job *job = context;
    for (int64_t index = first; index < end; index++) {
        weight_slab slab = slab_of(job, index / job->passes, index % job->passes);
        pack_slab(job, &slab);
    }
}

/* The first channels that a slab reads and writes. */
static int64_t source_channel(const pixel_job *job, const weight_slab *slab) {
    return slab->group * job->depth + slab->depth.first;
}

static int64_t target_channel(const pixel_job *job, const weight_slab *slab) {
    return slab->group * job->columns + slab->columns.first;
}

static void multiply_bands(const pixel_job *job, const weight_slab *slab, conv_range images,
                           const conv_band *down, const conv_band *across) {
    bool has_taps = down->taps > 0 && across->taps > 0;
    /* Pixels that no tap reaches are written once, as zeros or the bias. */
    if (!has_taps && slab->depth.first > 0) {
        return;
    }
    int64_t source_pixel = job->shape.groups * job->depth;
    int64_t source_row = conv_partner_size(&job->shape.width, job->side) * source_pixel;
    int64_t source_image = conv_partner_size(&job->shape.height, job->side) * source_row;
    int64_t target_pixel = job->shape.groups * job->columns;
    int64_t target_row = job->grid.whole[2] * target_pixel;
    int64_t target_image = job->grid.whole[1] * target_row;
    int64_t width = gemm_padded(slab->columns.count);
    int64_t tap = slab->depth.count * width;
    int64_t tap_row = job->shape.width.taps * tap;
    float *target = job->call->outputs[0]->data;

    gemm_block block = {
        .a = job->source + images.first * source_image + down->partner * source_row +
             across->partner * source_pixel + source_channel(job, slab),
        .b = slab->packed + down->tap * tap_row + across->tap * tap,
        .c = target + images.first * target_image + down->first * target_row +
             across->first * target_pixel + target_channel(job, slab),
        .columns = slab->columns.count,
        .rows = {{across->count, across->partner_step * source_pixel, across->step * target_pixel},
                 {down->count, down->partner_step * source_row, down->step * target_row},
                 {images.count, source_image, target_image}},
        .depth = {{slab->depth.count, 1, width},
                  {across->taps, across->partner_tap_step * source_pixel, across->tap_step * tap},
                  {down->taps, down->partner_tap_step * source_row, down->tap_step * tap_row}},
        .accumulate = slab->depth.first > 0,
        .upcoming = slab->upcoming,
        .bias = job->bias ? job->bias + target_channel(job, slab) : NULL,
    };
    if (!has_taps) {
        block.depth[0].count = 0;
        block.rows[0].a_step = block.rows[1].a_step = 0;
    }
    gemm_multiply(&block);
}

static void multiply_box(const pixel_job *job, const weight_slab *slab, const conv_box *box) {
    conv_band down = {0};
    while (conv_next_band(&job->shape.height, job->side, box->rows, &down)) {
        conv_band across = {0};
        while (conv_next_band(&job->shape.width, job->side, box->columns, &across)) {
            multiply_bands(job, slab, box->images, &down, &across);
        }
    }
}

/* These channels of the box are final and still in cache: the place for a fused epilogue. */
static void finish_box(const pixel_job *job, const conv_box *box, conv_range channels) {
    int64_t stride = job->shape.groups * job->columns;
    oprun_wrote_rows(job->call, 0, box->pixels.first * stride + channels.first, channels.count,
                     box->pixels.count, stride);
}

static void expect_source(const pixel_job *job, const weight_slab *slab, const conv_box *box,
                          gemm_upcoming *upcoming) {
    int64_t step;
    conv_range pixels = conv_box_partners(&job->shape, job->side, box, &step);
    int64_t stride = job->shape.groups * job->depth;
    const float *first = job->source + pixels.first * stride + source_channel(job, slab);
    gemm_expect(upcoming, (gemm_matrix){first, pixels.count, slab->depth.count, step * stride});
}

static void expect_weights(const pixel_job *job, const weight_slab *slab, gemm_upcoming *upcoming) {
    int64_t count = conv_taps(&job->shape) * slab->depth.count * gemm_padded(slab->columns.count);
    gemm_expect(upcoming, (gemm_matrix){slab->packed, 1, count, count});
}

static void compute_box(void *context, int64_t index, void *scratch) {
    (void)scratch;
    const pixel_job *job = context;
    conv_box box = conv_grid_box(&job->grid, index % job->grid.boxes);
    int64_t first = index / job->grid.boxes * job->task_panels;
    int64_t end = kit_min(first + job->task_panels, job->panels);
    weight_slab slab = slab_of(job, first, 0);
    int64_t channel = target_channel(job, &slab);
    for (int64_t pass = 0; pass < job->passes; pass++) {
        for (int64_t panel = first; panel < end; panel++) {
            slab = slab_of(job, panel, pass);
            gemm_upcoming upcoming = {0};
            if (pass == 0 && panel == first) {
                expect_source(job, &slab, &box, &upcoming);
            }
            if (panel + 1 < end) {
                weight_slab next = slab_of(job, panel + 1, pass);
                expect_weights(job, &next, &upcoming);
            } else if (pass + 1 < job->passes) {
                weight_slab next = slab_of(job, first, pass + 1);
                expect_weights(job, &next, &upcoming);
                expect_source(job, &next, &box, &upcoming);
            }
            slab.upcoming = &upcoming;
            multiply_box(job, &slab, &box);
        }
    }
    int64_t end_channel = target_channel(job, &slab) + slab.columns.count;
    finish_box(job, &box, (conv_range){channel, end_channel - channel});
}

static bool query(const oprun_node *node, conv_side side, oprun_needs *out_needs) {
    if (!conv_suits_bands(node)) {
        return false;
    }
    pixel_job job = job_of(node, side);
    int source = side == CONV_OUTPUTS ? CONV_X : CONV_DY;
    out_needs->workspace_bytes = job.shape.groups * packed_per_group(&job) * sizeof(float);
    out_needs->input_layouts[CONV_X] = node->inputs[CONV_X]->layout;
    out_needs->input_layouts[source] = conv_pixel_layout(node->inputs[source]);
    out_needs->output_layouts[0] = OPRUN_CHANNELS_LAST;
    return true;
}

static void run(const oprun_call *call, conv_side side, const oprun_tensor *source,
                const oprun_tensor *bias) {
    pixel_job job = job_of(call->node, side);
    job.call = call;
    job.source = source->data;
    job.bias = bias ? bias->data : NULL;
    int64_t slab_weights = packed_per_group(&job) / (job.group_panels * job.passes);
    kit_for_ranges(call, job.panels * job.passes, kit_divide_up(KIT_GRAIN, slab_weights),
                   pack_slabs, &job);
    call->parallel_for(call, job.grid.boxes * job.box_tasks, compute_box, &job);
}

static bool query_forward(const oprun_node *node, oprun_needs *out_needs) {
    return query(node, CONV_OUTPUTS, out_needs);
}

static bool query_grad_input(const oprun_node *node, oprun_needs *out_needs) {
    return query(node, CONV_INPUTS, out_needs);
}

static oprun_status run_forward(const oprun_call *call, oprun_error *error) {
    (void)error;
    run(call, CONV_OUTPUTS, call->inputs[CONV_X], call->inputs[CONV_BIAS]);
    return OPRUN_OK;
}

static oprun_status run_grad_input(const oprun_call *call, oprun_error *error) {
    (void)error;
    run(call, CONV_INPUTS, call->inputs[CONV_DY], NULL);
    return OPRUN_OK;
}

const oprun_kernel KIT_NAME(conv_fast) = {KIT_FAST_KERNEL("conv"), .query = query_forward,
                                          .run = run_forward};
const oprun_kernel KIT_NAME(conv_grad_input_fast) = {
    KIT_FAST_KERNEL("conv_grad_input"), .query = query_grad_input, .run = run_grad_input};
