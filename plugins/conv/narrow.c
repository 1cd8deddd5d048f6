/* The bookkeeping of the narrow kernels, which is the same on every instruction set. */
#include "narrow.h"

#include "kit/split.h"

enum {
    /* Wider groups fill the tiles of the matrix product. */
    WIDEST_GROUP = 32,
    SLAB_CHANNELS = 128,
    MOST_SLAB_VECTORS = 32,
    /* Source and target together; two boxes and a slab's weights stay in L2. */
    BOX_FLOATS = 3 << 14,
    /* Only a run's first box waits for memory, but there must be tasks to share out. */
    MOST_RUN_BOXES = 8,
    FEWEST_TASKS = 16,
};

static bool has_quads(const conv_geometry *shape) {
    return shape->in_channels % NARROW_QUAD == 0 && shape->out_channels % NARROW_QUAD == 0;
}

bool narrow_suits(const oprun_node *node, int64_t lanes) {
    conv_geometry shape = conv_geometry_of(node);
    int64_t widest = kit_max(shape.in_channels, shape.out_channels);
    return shape.groups > 1 && conv_suits_bands(node) &&
           widest <= (has_quads(&shape) ? WIDEST_GROUP : lanes / 2);
}

static narrow_vector vector_at(const narrow_plan *plan, int64_t index) {
    int64_t group = index / plan->splits * plan->bundle;
    int64_t groups = kit_min(plan->bundle, plan->shape.groups - group);
    int64_t column = index % plan->splits * plan->lanes;
    narrow_vector vector = {
        .source = {group * plan->depth, groups * plan->depth},
        .target = {group * plan->columns + column,
                   kit_min(groups * plan->columns - column, plan->lanes)},
    };
    bool lies_right = plan->depth == plan->turns && plan->columns == plan->turns &&
                      vector.target.count == plan->lanes;
    if (plan->turns == 1) {
        vector.form = lies_right ? NARROW_DEPTHWISE : NARROW_PERMUTED;
    } else if (lies_right) {
        vector.form = NARROW_QUADS;
    } else {
        vector.form = plan->bundle == 1 ? NARROW_REPEATED_QUADS : NARROW_PERMUTED_QUADS;
    }
    return vector;
}

static void cut_into_tasks(narrow_plan *plan, int64_t most_runs) {
    const conv_geometry *shape = &plan->shape;
    plan->slab_vectors =
        kit_even_piece(plan->vectors, kit_min(SLAB_CHANNELS / plan->lanes, MOST_SLAB_VECTORS));
    plan->slabs = kit_divide_up(plan->vectors, plan->slab_vectors);
    bool forward = plan->side == CONV_OUTPUTS;
    int64_t phases = kit_min(shape->height.stride * shape->width.stride, 4);
    int64_t outputs = BOX_FLOATS / (plan->slab_vectors * plan->lanes * (1 + phases));
    plan->grid = conv_grid_of(shape->images, forward ? shape->height.output : shape->height.input,
                              forward ? shape->width.output : shape->width.input,
                              forward ? outputs : outputs * phases);
    int64_t boxes = plan->grid.boxes;
    int64_t longest = kit_min(boxes * plan->slabs / FEWEST_TASKS, MOST_RUN_BOXES);
    plan->run_boxes = kit_even_piece(boxes, kit_max(longest, kit_divide_up(boxes, most_runs)));
    plan->runs = kit_divide_up(boxes, plan->run_boxes);
}

narrow_plan narrow_plan_of(const oprun_node *node, conv_side side, int64_t lanes,
                           int64_t most_runs) {
    conv_geometry shape = conv_flat_geometry(node);
    narrow_plan plan = {
        .shape = shape,
        .side = side,
        .depth = side == CONV_OUTPUTS ? shape.in_channels : shape.out_channels,
        .columns = side == CONV_OUTPUTS ? shape.out_channels : shape.in_channels,
        .lanes = lanes,
        .turns = has_quads(&shape) ? NARROW_QUAD : 1,
    };
    plan.bundle = kit_max(lanes / kit_max(plan.depth, plan.columns), 1);
    plan.splits = kit_divide_up(plan.columns, lanes);
    plan.vectors = kit_divide_up(shape.groups, plan.bundle) * plan.splits;
    plan.vector_weights = conv_taps(&shape) * plan.depth * lanes;
    cut_into_tasks(&plan, most_runs);
    return plan;
}

uint64_t narrow_scratch_bytes(const narrow_plan *plan) {
    return (uint64_t)plan->grid.box_pixels * sizeof(narrow_pixel) +
           (uint64_t)(conv_taps(&plan->shape) * plan->depth / plan->turns) * sizeof(narrow_term);
}

conv_range narrow_slab(const narrow_plan *plan, int64_t task) {
    int64_t first = task % plan->slabs * plan->slab_vectors;
    return (conv_range){first, kit_min(plan->slab_vectors, plan->vectors - first)};
}

/* Moves weights between the two orders: `from` is the packed one if `unpacks`, else `to` is. */
static inline void move_weights(const narrow_plan *plan, int64_t index, bool unpacks,
                                const float *from, float *to) {
    narrow_vector vector = vector_at(plan, index);
    int64_t taps = conv_taps(&plan->shape);
    int64_t tap_step = plan->depth * plan->lanes;
    int64_t in_quad = plan->turns - 1;
    bool forward = plan->side == CONV_OUTPUTS;
    for (int64_t lane = 0; lane < vector.target.count; lane++) {
        int64_t channel = vector.target.first + lane;
        int64_t column = channel % plan->columns;
        int64_t group_start = (channel - column) * plan->depth;
        for (int64_t level = 0; level < plan->depth; level++) {
            int64_t turn = (level - lane) & in_quad;
            int64_t packed =
                ((level & ~in_quad) + turn) * plan->lanes + (lane & ~in_quad) + (level & in_quad);
            int64_t filter =
                forward ? column * plan->depth + level : level * plan->columns + column;
            int64_t plain = (group_start + filter) * taps;
            for (int64_t tap = 0; tap < taps; tap++, packed += tap_step) {
                to[unpacks ? plain + tap : packed] = from[unpacks ? packed : plain + tap];
            }
        }
    }
}

void narrow_pack(const narrow_plan *plan, int64_t vector, const float *weights, float *out_packed) {
    /* Idle lanes are never stored, but stray subnormals in them could be slow. */
    memset(out_packed, 0, (size_t)plan->vector_weights * sizeof(float));
    move_weights(plan, vector, false, weights, out_packed);
}

void narrow_unpack(const narrow_plan *plan, int64_t vector, const float *packed,
                   float *out_weights) {
    move_weights(plan, vector, true, packed, out_weights);
}

static void list_terms(const narrow_plan *plan, const conv_band *down, const conv_band *across,
                       narrow_patch *patch) {
    const conv_geometry *shape = &plan->shape;
    int64_t source_width = conv_partner_size(&shape->width, plan->side);
    bool repeats = plan->turns == NARROW_QUAD && plan->bundle == 1;
    narrow_term *term = patch->terms;
    for (int64_t i = 0; i < down->taps; i++) {
        for (int64_t j = 0; j < across->taps; j++) {
            int64_t tap = (down->tap + i * down->tap_step) * shape->width.taps + across->tap +
                          j * across->tap_step;
            tap = plan->side == CONV_OUTPUTS ? tap : conv_taps(shape) - 1 - tap;
            int64_t reach =
                i * down->partner_tap_step * source_width + j * across->partner_tap_step;
            for (int64_t level = 0; level < plan->depth; level += plan->turns) {
                *term++ = (narrow_term){
                    .source = reach * shape->groups * plan->depth + (repeats ? level : 0),
                    .weights = (tap * plan->depth + level) * plan->lanes,
                    .lane_shift = (int32_t)level,
                };
            }
        }
    }
    patch->term_count = term - patch->terms;
}

static void list_pixels(const narrow_plan *plan, conv_range images, const conv_band *down,
                        const conv_band *across, narrow_patch *patch) {
    const conv_geometry *shape = &plan->shape;
    int64_t source_height = conv_partner_size(&shape->height, plan->side);
    int64_t source_width = conv_partner_size(&shape->width, plan->side);
    /* Pixels that no tap reaches have no place in the source. */
    int64_t source_pixel = patch->term_count > 0 ? shape->groups * plan->depth : 0;
    int64_t target_pixel = shape->groups * plan->columns;
    narrow_pixel step = {across->partner_step * source_pixel, across->step * target_pixel};
    narrow_pixel *pixel = patch->pixels;
    for (int64_t image = images.first; image < images.first + images.count; image++) {
        for (int64_t i = 0; i < down->count; i++) {
            int64_t source_row = image * source_height + down->partner + i * down->partner_step;
            int64_t target_row = image * plan->grid.whole[1] + down->first + i * down->step;
            narrow_pixel first = {(source_row * source_width + across->partner) * source_pixel,
                                  (target_row * plan->grid.whole[2] + across->first) *
                                      target_pixel};
            for (int64_t j = 0; j < across->count; j++) {
                *pixel++ =
                    (narrow_pixel){first.source + j * step.source, first.target + j * step.target};
            }
        }
    }
    patch->pixel_count = pixel - patch->pixels;
}

static narrow_stream stream_of(const float *data, conv_range pixels, int64_t step, int64_t stride,
                               conv_range channels) {
    return (narrow_stream){.data = data,
                           .at = pixels.first * stride + channels.first,
                           .stride = step * stride,
                           .channels = channels.count,
                           .pixels = pixels.count};
}

static void expect_box(const narrow_job *job, const narrow_vector *slab, const conv_box *box,
                       narrow_patch *patch) {
    const narrow_plan *plan = &job->plan;
    int64_t step;
    conv_range partners = conv_box_partners(&plan->shape, plan->side, box, &step);
    patch->upcoming[0] =
        stream_of(job->source, partners, step, plan->shape.groups * plan->depth, slab->source);
    patch->upcoming[1] =
        stream_of(job->target, box->pixels, 1, plan->shape.groups * plan->columns, slab->target);
}

static void visit_box(const narrow_job *job, const conv_box *box, narrow_patch *patch) {
    const narrow_plan *plan = &job->plan;
    patch->box_work = box->pixels.count * patch->vectors.count;
    conv_band down = {0};
    while (conv_next_band(&plan->shape.height, plan->side, box->rows, &down)) {
        conv_band across = {0};
        while (conv_next_band(&plan->shape.width, plan->side, box->columns, &across)) {
            list_terms(plan, &down, &across, patch);
            list_pixels(plan, box->images, &down, &across, patch);
            job->visit(job, patch);
        }
    }
}

static conv_range spanning(conv_range first, conv_range last) {
    return (conv_range){first.first, last.first + last.count - first.first};
}

void narrow_walk(void *context, int64_t index, void *scratch) {
    const narrow_job *job = context;
    const narrow_plan *plan = &job->plan;
    narrow_vector vectors[MOST_SLAB_VECTORS] = {0};
    narrow_patch patch = {.vectors = narrow_slab(plan, index),
                          .vector_list = vectors,
                          .run = index / plan->slabs,
                          .pixels = scratch,
                          .box_work = 1};
    patch.terms = (narrow_term *)(patch.pixels + plan->grid.box_pixels);
    for (int64_t i = 0; i < patch.vectors.count; i++) {
        vectors[i] = vector_at(plan, patch.vectors.first + i);
    }
    const narrow_vector *last = &vectors[patch.vectors.count - 1];
    narrow_vector slab = {.source = spanning(vectors->source, last->source),
                          .target = spanning(vectors->target, last->target)};

    int64_t first = patch.run * plan->run_boxes;
    int64_t end = kit_min(first + plan->run_boxes, plan->grid.boxes);
    conv_box next = conv_grid_box(&plan->grid, first);
    expect_box(job, &slab, &next, &patch);
    narrow_fetch(&patch, 1);
    for (int64_t number = first; number < end; number++) {
        conv_box box = next;
        patch.upcoming[0].pixels = patch.upcoming[1].pixels = 0;
        if (number + 1 < end) {
            next = conv_grid_box(&plan->grid, number + 1);
            expect_box(job, &slab, &next, &patch);
        }
        visit_box(job, &box, &patch);
        if (job->finish) {
            job->finish(job, box.pixels, slab.target);
        }
    }
}
