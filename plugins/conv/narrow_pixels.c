/* Narrow groups: y from x, and dx from dy. A tile is a few pixels, taken through all their terms.
 */
#include "narrow_vec.h"
#include "pixels.h"

enum {
    /* Enough independent sums to cover the latency of two multiply-add units. */
    MOST_PIXELS = 8,
};

typedef struct pixel_job {
    narrow_job walk; /* first, so that a visit leads back here */
    conv_pixels io;
    ivec permutation;
} pixel_job;

/* One vector of channels. */
typedef struct lane_set {
    const narrow_vector *vector;
    const float *source;
    const float *weights;
    float *target;
    ivec permutation;
    vec bias;
} lane_set;

/* `size` is a constant. Where the patch has fewer pixels left, its last one is done again. */
VEC_SPECIALIZED void compute_tile(narrow_form form, int size, const lane_set *set,
                                  const narrow_patch *patch, int64_t first) {
    const int turns = narrow_turns(form);
    const narrow_pixel *pixels = patch->pixels + first;
    int64_t last = patch->pixel_count - 1 - first;
    int source_count = (int)set->vector->source.count;
    const float *sources[MOST_PIXELS];
    vec sums[MOST_PIXELS][NARROW_QUAD];
    GEMM_UNROLLED
    for (int i = 0; i < size; i++) {
        sources[i] = set->source + pixels[kit_min(i, last)].source;
        sums[i][0] = set->bias;
        sums[i][1] = sums[i][2] = sums[i][3] = vec_splat(0);
    }
    const narrow_term *end = patch->terms + patch->term_count;
    for (const narrow_term *term = patch->terms; term < end; term++) {
        ivec permutation = set->permutation + term->lane_shift;
        vec values[MOST_PIXELS];
        GEMM_UNROLLED
        for (int i = 0; i < size; i++) {
            values[i] = narrow_load(form, sources[i] + term->source, source_count, permutation);
        }
        GEMM_UNROLLED
        for (int turn = 0; turn < turns; turn++) {
            vec weight = vec_load(set->weights + term->weights + turn * VEC_WIDTH);
            GEMM_UNROLLED
            for (int i = 0; i < size; i++) {
                sums[i][turn] = vec_fma(values[i], weight, sums[i][turn]);
            }
        }
    }
    GEMM_UNROLLED
    for (int i = 0; i < size; i++) {
        vec total = sums[i][turns - 1];
        GEMM_UNROLLED
        for (int turn = turns - 2; turn >= 0; turn--) {
            total = sums[i][turn] + vec_rotate_quads(total);
        }
        vec_store_upto(set->target + pixels[kit_min(i, last)].target, total,
                       narrow_width(form, set->vector));
    }
}

VEC_SPECIALIZED void compute_vector(narrow_form form, const lane_set *set, narrow_patch *patch) {
    const int size = narrow_turns(form) == 1 ? MOST_PIXELS : NARROW_QUAD_TILE;
    const int half = (size + 1) / 2;
    for (int64_t first = 0; first < patch->pixel_count; first += size) {
        int64_t left = patch->pixel_count - first;
        narrow_fetch(patch, kit_min(left, size));
        if (left > half) {
            compute_tile(form, size, set, patch, first);
        } else {
            compute_tile(form, half, set, patch, first);
        }
    }
}

static void compute_patch(const narrow_job *walk, narrow_patch *patch) {
    const pixel_job *job = (const pixel_job *)walk;
    const float *packed = walk->call->workspace;
    const float *bias = job->io.bias;
    for (int64_t i = 0; i < patch->vectors.count; i++) {
        const narrow_vector *vector = &patch->vector_list[i];
        lane_set set = {
            .vector = vector,
            .source = walk->source + vector->source.first,
            .weights = packed + (patch->vectors.first + i) * walk->plan.vector_weights,
            .target = job->io.target + vector->target.first,
            .permutation = job->permutation,
            .bias = bias ? vec_load_upto(bias + vector->target.first, vector->target.count)
                         : vec_splat(0),
        };
        NARROW_DISPATCH(vector->form, compute_vector, &set, patch);
    }
}

static void pack_vectors(const oprun_call *call, int64_t first, int64_t end, void *context) {
    const narrow_plan *plan = context;
    for (int64_t vector = first; vector < end; vector++) {
        narrow_pack(plan, vector, call->inputs[CONV_WEIGHT]->data,
                    (float *)call->workspace + vector * plan->vector_weights);
    }
}

static void finish_box(const narrow_job *walk, conv_range pixels, conv_range channels) {
    conv_pixels_finish(&((const pixel_job *)walk)->io, pixels, channels);
}

static bool query(const oprun_node *node, oprun_needs *out_needs) {
    if (!narrow_suits(node, VEC_WIDTH)) {
        return false;
    }
    narrow_plan plan = narrow_plan_of(node, conv_pixels_of(node).side, VEC_WIDTH, INT32_MAX);
    conv_pixels_needs(node, out_needs);
    out_needs->workspace_bytes = (uint64_t)(plan.vectors * plan.vector_weights) * sizeof(float);
    out_needs->scratch_bytes = narrow_scratch_bytes(&plan);
    return true;
}

static oprun_status run(const oprun_call *call, oprun_error *error) {
    (void)error;
    pixel_job job = {.io = conv_pixels_bind(call)};
    job.walk = (narrow_job){.plan = narrow_plan_of(call->node, job.io.side, VEC_WIDTH, INT32_MAX),
                            .call = call,
                            .source = job.io.source,
                            .target = job.io.target,
                            .visit = compute_patch,
                            .finish = finish_box};
    narrow_plan *plan = &job.walk.plan;
    job.permutation = narrow_permutation(plan);
    kit_for_ranges(call, plan->vectors, kit_divide_up(KIT_GRAIN / 4, plan->vector_weights),
                   pack_vectors, plan);
    call->parallel_for(call, plan->slabs * plan->runs, narrow_walk, &job);
    return OPRUN_OK;
}

const oprun_kernel KIT_NAME(conv_narrow) = {NARROW_KERNEL("conv"), .query = query, .run = run};
const oprun_kernel KIT_NAME(conv_fused_narrow) = {NARROW_KERNEL("conv_fused"), .query = query,
                                                  .run = run};
const oprun_kernel KIT_NAME(conv_grad_input_narrow) = {NARROW_KERNEL("conv_grad_input"),
                                                       .query = query, .run = run};
