/* The gradients of the weight and the bias. The weight's is a product whose rows are input channels
 * and taps, whose columns are output channels, and whose depth runs over pixels. A task sums one
 * block of it over one part of the pixels; the parts are then added in order. */
#include "bands.h"
#include "kernels.h"
#include "kit/gemm/pack.h"
#include "kit/gemm/sums.h"

enum {
    /* Pixels in one pass: their panel of dy stays close while every row goes over it. Each tap or
     * band is a product of its own, so the more of those, the more pixels they need. */
    POINTWISE_BOX_PIXELS = 128,
    TAP_BOX_PIXELS = 200,
    WINDOW_BOX_PIXELS = 800,
    /* The limits of a task's block, whose sums stay in L2. */
    BLOCK_ROWS = 576,
    BLOCK_CHANNELS = 256,
    BLOCK_SUMS = 1 << 16,
    /* A product walks down the pixels of x, and long ones all fall into the same few cache sets. A
     * copy with another stride pays once this many panels read it. */
    LEAST_COPIED_STEP = 1024,
    LEAST_COPY_READERS = 8,
    /* The pixels are split toward this many tasks a group, while adding the parts stays cheap. */
    MANY_TASKS = 32,
    LEAST_PART_PIXELS = 1024,
};

typedef struct weight_job {
    conv_geometry shape;
    bool by_windows;
    bool copies_x;
    conv_grid grid;
    int64_t block_channels; /* input channels */
    int64_t channel_blocks;
    int64_t block_columns; /* output channels */
    int64_t column_blocks;
    int64_t blocks;
    int64_t parts;
    const oprun_call *call;
} weight_job;

/* What a task works on at one time: one box of pixels and one panel of its block. */
typedef struct weight_pass {
    int64_t part;
    int64_t group;
    conv_range channels; /* both within the group */
    conv_range columns;
    conv_box box;
    const float *dy; /* [pixel of the box][column] */
    int64_t dy_pixel;
    float *x_copy; /* [pixel of the box][channel], if the job has one */
    float *sums;   /* [channel][tap][column] */
    gemm_upcoming *upcoming;
} weight_pass;

static bool is_unpadded(const conv_axis *axis) {
    return axis->pad == 0 && conv_reach(axis, axis->output - 1, 0) < axis->input;
}

static weight_job job_of(const oprun_node *node) {
    conv_geometry shape = conv_flat_geometry(node);
    int64_t taps = conv_taps(&shape);
    weight_job job = {.shape = shape, .by_windows = shape.in_channels < GEMM_TILE_ROWS};
    int64_t box_pixels = taps == 1 ? POINTWISE_BOX_PIXELS : TAP_BOX_PIXELS;
    job.grid = conv_grid_of(shape.images, shape.height.output, shape.width.output,
                            job.by_windows ? WINDOW_BOX_PIXELS : box_pixels);
    job.block_channels =
        kit_even_piece(shape.in_channels, kit_min(BLOCK_ROWS / taps, BLOCK_CHANNELS));
    job.channel_blocks = kit_divide_up(shape.in_channels, job.block_channels);
    int64_t columns = kit_max(BLOCK_SUMS / (job.block_channels * taps), GEMM_STRIP);
    job.block_columns = kit_round_up(kit_even_piece(shape.out_channels, columns), GEMM_PANEL);
    job.column_blocks = kit_divide_up(shape.out_channels, job.block_columns);
    job.copies_x = taps == 1 && is_unpadded(&shape.height) && is_unpadded(&shape.width) &&
                   shape.groups * shape.in_channels * shape.width.stride >= LEAST_COPIED_STEP &&
                   job.block_columns >= LEAST_COPY_READERS * GEMM_PANEL;
    job.blocks = shape.groups * job.channel_blocks * job.column_blocks;

    int64_t pixels = shape.images * shape.height.output * shape.width.output;
    int64_t parts = kit_min(MANY_TASKS * shape.groups / job.blocks, pixels / LEAST_PART_PIXELS);
    job.parts = kit_max(kit_min(parts, job.grid.boxes), 1);
    return job;
}

/* A task's scratch holds its sums, panel by panel, then one packed panel of dy, and the copy of x.
 */
static int64_t sums_per_task(const weight_job *job) {
    return job->block_channels * conv_taps(&job->shape) *
           kit_min(job->block_columns, gemm_padded(job->shape.out_channels));
}

static gemm_matrix x_of(const weight_job *job, const weight_pass *pass) {
    int64_t step;
    conv_range pixels = conv_box_partners(&job->shape, CONV_OUTPUTS, &pass->box, &step);
    int64_t stride = job->shape.groups * job->shape.in_channels;
    const float *x = job->call->inputs[CONV_X]->data;
    x += pixels.first * stride + pass->group * job->shape.in_channels + pass->channels.first;
    return (gemm_matrix){x, pixels.count, pass->channels.count, step * stride};
}

static gemm_matrix dy_of(const weight_job *job, const weight_pass *pass) {
    int64_t stride = job->shape.groups * job->shape.out_channels;
    const float *dy = job->call->inputs[CONV_DY]->data;
    dy += pass->box.pixels.first * stride + pass->group * job->shape.out_channels;
    return (gemm_matrix){dy + pass->columns.first, pass->box.pixels.count, pass->columns.count,
                         stride};
}

static void multiply_bands(const weight_job *job, const weight_pass *pass, const conv_band *down,
                           const conv_band *across) {
    if (down->count == 0 || down->taps == 0 || across->count == 0 || across->taps == 0) {
        return;
    }
    const conv_geometry *shape = &job->shape;
    const conv_box *box = &pass->box;
    int64_t x_pixel = shape->groups * shape->in_channels;
    int64_t x_row = shape->width.input * x_pixel;
    int64_t x_image = shape->height.input * x_row;
    int64_t width = gemm_padded(pass->columns.count);
    int64_t dy_row = box->columns.count * pass->dy_pixel;
    int64_t tap_row = shape->width.taps * width;
    const float *x = job->call->inputs[CONV_X]->data;

    gemm_block block = {
        .a = x + box->images.first * x_image + down->partner * x_row + across->partner * x_pixel +
             pass->group * shape->in_channels + pass->channels.first,
        .b = pass->dy + (down->first - box->rows.first) * dy_row +
             (across->first - box->columns.first) * pass->dy_pixel,
        .c = pass->sums + down->tap * tap_row + across->tap * width,
        .columns = width,
        .rows = {{pass->channels.count, 1, shape->height.taps * tap_row},
                 {across->taps, across->partner_tap_step * x_pixel, width},
                 {down->taps, down->partner_tap_step * x_row, tap_row}},
        .depth = {{across->count, across->partner_step * x_pixel, pass->dy_pixel},
                  {down->count, down->partner_step * x_row, dy_row},
                  {box->images.count, x_image, box->rows.count * dy_row}},
        .accumulate = true,
        .upcoming = pass->upcoming,
    };
    gemm_multiply(&block);
}

/* One tap at a time, which gives each product the most pixels. */
static void multiply_by_taps(const weight_job *job, const weight_pass *pass) {
    for (int64_t i = 0; i < job->shape.height.taps; i++) {
        conv_band down = conv_band_of_tap(&job->shape.height, pass->box.rows, i);
        for (int64_t j = 0; j < job->shape.width.taps; j++) {
            conv_band across = conv_band_of_tap(&job->shape.width, pass->box.columns, j);
            multiply_bands(job, pass, &down, &across);
        }
    }
}

/* All the taps that some pixels share at once, which fills the tiles when channels cannot. */
static void multiply_by_windows(const weight_job *job, const weight_pass *pass) {
    conv_band down = {0};
    while (conv_next_band(&job->shape.height, CONV_OUTPUTS, pass->box.rows, &down)) {
        conv_band across = {0};
        while (conv_next_band(&job->shape.width, CONV_OUTPUTS, pass->box.columns, &across)) {
            multiply_bands(job, pass, &down, &across);
        }
    }
}

static int64_t copy_step(const weight_job *job) {
    return conv_staggered(job->block_channels);
}

static void copy_x(const weight_job *job, const weight_pass *pass) {
    const conv_geometry *shape = &job->shape;
    const conv_box *box = &pass->box;
    int64_t x_pixel = shape->groups * shape->in_channels;
    const float *x = job->call->inputs[CONV_X]->data;
    x += pass->group * shape->in_channels + pass->channels.first;
    float *copy = pass->x_copy;
    for (int64_t line = 0; line < box->images.count * box->rows.count; line++) {
        int64_t row = (box->images.first + line / box->rows.count) * shape->height.input +
                      conv_reach(&shape->height, box->rows.first + line % box->rows.count, 0);
        for (int64_t column = 0; column < box->columns.count; column++, copy += copy_step(job)) {
            int64_t pixel = row * shape->width.input +
                            conv_reach(&shape->width, box->columns.first + column, 0);
            memcpy(copy, x + pixel * x_pixel, pass->channels.count * sizeof *x);
        }
    }
}

static void multiply_copy(const weight_job *job, const weight_pass *pass) {
    int64_t width = gemm_padded(pass->columns.count);
    gemm_multiply(&(gemm_block){
        .a = pass->x_copy,
        .b = pass->dy,
        .c = pass->sums,
        .columns = width,
        .rows = {{pass->channels.count, 1, width}},
        .depth = {{pass->box.pixels.count, copy_step(job), pass->dy_pixel}},
        .accumulate = true,
        .upcoming = pass->upcoming,
    });
}

static void multiply_pass(const weight_job *job, weight_pass *pass, float *panel) {
    gemm_matrix dy = dy_of(job, pass);
    pass->dy = gemm_provide_panel(dy, pass->channels.count * conv_taps(&job->shape), panel,
                                  &pass->dy_pixel);
    if (job->copies_x) {
        multiply_copy(job, pass);
    } else if (job->by_windows) {
        multiply_by_windows(job, pass);
    } else {
        multiply_by_taps(job, pass);
    }
}

/* The last pass over a panel, after which its sums go into the weight's own order: into the
 * output, or into a part of the workspace. */
static void finish_panel(const weight_job *job, weight_pass *pass, float *panel) {
    const oprun_call *call = job->call;
    int64_t taps = conv_taps(&job->shape);
    int64_t filter = job->shape.in_channels * taps;
    int64_t corner = (pass->group * job->shape.out_channels + pass->columns.first) * filter +
                     pass->channels.first * taps;
    float *parts = job->parts > 1 ? call->workspace : call->outputs[0]->data;
    float *target = parts + pass->part * oprun_count(call->outputs[0]) + corner;
    gemm_matrix sums = {pass->sums, pass->channels.count * taps, pass->columns.count,
                        gemm_padded(pass->columns.count)};
    gemm_expect(pass->upcoming, (gemm_matrix){target, sums.columns, sums.rows, filter});
    multiply_pass(job, pass, panel);
    gemm_unpack_transposed(sums, filter, target);
    if (job->parts == 1) {
        oprun_wrote_rows(call, 0, corner, sums.rows, sums.columns, filter);
    }
}

/* A task's passes go box by box, and within a box panel by panel. */
typedef struct weight_task {
    weight_pass common;
    conv_range columns;
    int64_t panels;
    conv_range boxes;
} weight_task;

static weight_task task_of(const weight_job *job, int64_t index, float *sums) {
    int64_t part = index / job->blocks;
    int64_t block = index % job->blocks;
    int64_t channel = block / job->column_blocks % job->channel_blocks * job->block_channels;
    int64_t column = block % job->column_blocks * job->block_columns;
    weight_task task = {
        .common.part = part,
        .common.group = block / job->column_blocks / job->channel_blocks,
        .common.channels = {channel,
                            kit_min(job->block_channels, job->shape.in_channels - channel)},
        .common.sums = sums,
        .columns = {column, kit_min(job->block_columns, job->shape.out_channels - column)},
        .boxes.first = part * job->grid.boxes / job->parts,
    };
    task.boxes.count = (part + 1) * job->grid.boxes / job->parts - task.boxes.first;
    task.panels = kit_divide_up(task.columns.count, GEMM_PANEL);
    return task;
}

static weight_pass pass_of(const weight_job *job, const weight_task *task, int64_t index) {
    weight_pass pass = task->common;
    int64_t done = index % task->panels * GEMM_PANEL;
    pass.box = conv_grid_box(&job->grid, task->boxes.first + index / task->panels);
    pass.columns.first = task->columns.first + done;
    pass.columns.count = kit_min(GEMM_PANEL, task->columns.count - done);
    pass.sums += done * pass.channels.count * conv_taps(&job->shape);
    return pass;
}

/* What the strip of panels after the one that starts with this pass will read. */
static gemm_upcoming upcoming_after(const weight_job *job, const weight_task *task, int64_t index) {
    gemm_upcoming upcoming = {0};
    index += kit_min(GEMM_STRIP / GEMM_PANEL, task->panels - index % task->panels);
    if (index < task->boxes.count * task->panels) {
        weight_pass next = pass_of(job, task, index);
        next.columns.count =
            kit_min(GEMM_STRIP, task->columns.first + task->columns.count - next.columns.first);
        gemm_expect(&upcoming, dy_of(job, &next));
        if (index % task->panels == 0) {
            gemm_expect(&upcoming, x_of(job, &next));
        }
    }
    return upcoming;
}

static void compute_block(void *context, int64_t index, void *scratch) {
    const weight_job *job = context;
    weight_task task = task_of(job, index, scratch);
    float *panel = (float *)scratch + sums_per_task(job);
    task.common.x_copy = panel + job->grid.box_pixels * GEMM_PANEL;
    memset(scratch, 0, sums_per_task(job) * sizeof(float));
    int64_t passes = task.boxes.count * task.panels;
    gemm_upcoming upcoming = {0};
    for (int64_t i = 0; i < passes; i++) {
        weight_pass pass = pass_of(job, &task, i);
        pass.upcoming = &upcoming;
        if (i % task.panels % (GEMM_STRIP / GEMM_PANEL) == 0) {
            upcoming = upcoming_after(job, &task, i);
        }
        if (i % task.panels == 0 && job->copies_x) {
            copy_x(job, &pass);
        }
        if (i + task.panels < passes) {
            multiply_pass(job, &pass, panel);
        } else {
            finish_panel(job, &pass, panel);
        }
    }
}

static bool query_grad_weight(const oprun_node *node, oprun_needs *out_needs) {
    if (!conv_suits_bands(node)) {
        return false;
    }
    weight_job job = job_of(node);
    out_needs->workspace_bytes = job.parts > 1 ? job.parts * oprun_bytes(node->outputs[0]) : 0;
    out_needs->scratch_bytes =
        (sums_per_task(&job) +
         job.grid.box_pixels * (GEMM_PANEL + (job.copies_x ? copy_step(&job) : 0))) *
        sizeof(float);
    out_needs->input_layouts[CONV_X] = conv_pixel_layout(node->inputs[CONV_X]);
    out_needs->input_layouts[CONV_DY] = conv_pixel_layout(node->inputs[CONV_DY]);
    return true;
}

static oprun_status run_grad_weight(const oprun_call *call, oprun_error *error) {
    (void)error;
    weight_job job = job_of(call->node);
    job.call = call;
    call->parallel_for(call, job.parts * job.blocks, compute_block, &job);
    if (job.parts > 1) {
        gemm_add_parts(call, job.parts);
    }
    return OPRUN_OK;
}

static bool query_grad_bias(const oprun_node *node, oprun_needs *out_needs) {
    out_needs->input_layouts[0] = conv_pixel_layout(node->inputs[0]);
    return gemm_column_sums_query(node, out_needs);
}

const oprun_kernel KIT_NAME(conv_grad_weight_fast) = {
    KIT_FAST_KERNEL("conv_grad_weight"), .query = query_grad_weight, .run = run_grad_weight};
const oprun_kernel KIT_NAME(conv_grad_bias_fast) = {
    KIT_FAST_KERNEL("conv_grad_bias"), .query = query_grad_bias, .run = gemm_column_sums_run};
