/* Narrow groups: the weight's gradient. A tile is a few terms, taken through many pixels. Each run
 * of boxes has its own packed sums, and those are added in order at the end. */
#include "narrow_vec.h"

enum {
    MOST_TERMS = 9,
    /* Pixels summed in registers; they stay in L1 for the next tile of terms. */
    CHUNK_PIXELS = 32,
    MOST_RUNS = 64,
};

typedef struct weight_job {
    narrow_job walk; /* first, so that a visit leads back here */
    ivec permutation;
} weight_job;

/* One vector of channels. */
typedef struct term_set {
    const narrow_vector *vector;
    const float *x;
    const float *dy;
    float *sums;
    ivec permutation;
} term_set;

/* `size` is a constant. Where the patch has fewer terms left, the surplus is thrown away. */
VEC_SPECIALIZED void sum_tile(narrow_form form, int size, const term_set *set,
                              const narrow_patch *patch, conv_range chunk, int64_t first) {
    const int turns = narrow_turns(form);
    const narrow_term *terms = patch->terms + first;
    int64_t last = patch->term_count - 1 - first;
    int source_count = (int)set->vector->source.count;
    int64_t width = narrow_width(form, set->vector);
    const float *sources[MOST_TERMS];
    ivec permutations[MOST_TERMS];
    vec sums[MOST_TERMS][NARROW_QUAD];
    GEMM_UNROLLED
    for (int i = 0; i < size; i++) {
        sources[i] = set->x + terms[kit_min(i, last)].source;
        permutations[i] = set->permutation + terms[kit_min(i, last)].lane_shift;
        sums[i][0] = sums[i][1] = sums[i][2] = sums[i][3] = vec_splat(0);
    }
    const narrow_pixel *end = patch->pixels + chunk.first + chunk.count;
    for (const narrow_pixel *pixel = patch->pixels + chunk.first; pixel < end; pixel++) {
        vec dy = vec_load_upto(set->dy + pixel->target, width);
        vec values[MOST_TERMS];
        GEMM_UNROLLED
        for (int i = 0; i < size; i++) {
            values[i] =
                narrow_load(form, sources[i] + pixel->source, source_count, permutations[i]);
        }
        GEMM_UNROLLED
        for (int rotations = 0; rotations < turns; rotations++) {
            int turn = (turns - rotations) % turns;
            GEMM_UNROLLED
            for (int i = 0; i < size; i++) {
                sums[i][turn] = vec_fma(values[i], dy, sums[i][turn]);
            }
            dy = vec_rotate_quads(dy);
        }
    }
    GEMM_UNROLLED
    for (int i = 0; i < size; i++) {
        GEMM_UNROLLED
        for (int turn = 0; turn < turns; turn++) {
            if (i <= last) {
                float *total = set->sums + terms[i].weights + turn * VEC_WIDTH;
                vec_store(total, vec_load(total) + sums[i][turn]);
            }
        }
    }
}

VEC_SPECIALIZED void sum_vector(narrow_form form, const term_set *set, narrow_patch *patch) {
    const int size = narrow_turns(form) == 1 ? MOST_TERMS : NARROW_QUAD_TILE;
    const int half = (size + 1) / 2;
    /* Fetches are spread over the tiles, since a burst of them stalls the core. */
    int64_t tile_work = kit_divide_up(CHUNK_PIXELS * size, kit_max(patch->term_count, 1));
    for (conv_range chunk = {0}; chunk.first < patch->pixel_count; chunk.first += CHUNK_PIXELS) {
        chunk.count = kit_min(CHUNK_PIXELS, patch->pixel_count - chunk.first);
        int64_t unfetched = chunk.count;
        for (int64_t first = 0; first < patch->term_count; first += size) {
            int64_t work = kit_min(tile_work, unfetched);
            narrow_fetch(patch, work);
            unfetched -= work;
            if (patch->term_count - first > half) {
                sum_tile(form, size, set, patch, chunk, first);
            } else {
                sum_tile(form, half, set, patch, chunk, first);
            }
        }
    }
}

static float *sums_of(const narrow_job *walk, int64_t run, int64_t vector) {
    const narrow_plan *plan = &walk->plan;
    return (float *)walk->call->workspace + (run * plan->vectors + vector) * plan->vector_weights;
}

static void sum_patch(const narrow_job *walk, narrow_patch *patch) {
    for (int64_t i = 0; i < patch->vectors.count; i++) {
        const narrow_vector *vector = &patch->vector_list[i];
        term_set set = {.vector = vector,
                        .x = walk->source + vector->source.first,
                        .dy = walk->target + vector->target.first,
                        .sums = sums_of(walk, patch->run, patch->vectors.first + i),
                        .permutation = ((const weight_job *)walk)->permutation};
        NARROW_DISPATCH(vector->form, sum_vector, &set, patch);
    }
}

static void sum_run(void *context, int64_t index, void *scratch) {
    const narrow_job *walk = context;
    const narrow_plan *plan = &walk->plan;
    conv_range vectors = narrow_slab(plan, index);
    memset(sums_of(walk, index / plan->slabs, vectors.first), 0,
           (size_t)(vectors.count * plan->vector_weights) * sizeof(float));
    narrow_walk(context, index, scratch);
}

static void add_runs(const oprun_call *call, int64_t first, int64_t end, void *context) {
    const narrow_job *walk = context;
    const narrow_plan *plan = &walk->plan;
    for (int64_t vector = first; vector < end; vector++) {
        float *totals = sums_of(walk, 0, vector);
        for (int64_t run = 1; run < plan->runs; run++) {
            const float *part = sums_of(walk, run, vector);
            for (int64_t at = 0; at < plan->vector_weights; at += VEC_WIDTH) {
                vec_store(totals + at, vec_load(totals + at) + vec_load(part + at));
            }
        }
        narrow_unpack(plan, vector, totals, call->outputs[0]->data);
    }
}

static bool query(const oprun_node *node, oprun_needs *out_needs) {
    if (!narrow_suits(node, VEC_WIDTH)) {
        return false;
    }
    narrow_plan plan = narrow_plan_of(node, CONV_OUTPUTS, VEC_WIDTH, MOST_RUNS);
    out_needs->workspace_bytes =
        (uint64_t)(plan.runs * plan.vectors * plan.vector_weights) * sizeof(float);
    out_needs->scratch_bytes = narrow_scratch_bytes(&plan);
    out_needs->input_layouts[CONV_X] = conv_pixel_layout(node->inputs[CONV_X]);
    out_needs->input_layouts[CONV_DY] = conv_pixel_layout(node->inputs[CONV_DY]);
    return true;
}

static oprun_status run(const oprun_call *call, oprun_error *error) {
    (void)error;
    weight_job job = {
        .walk = {.plan = narrow_plan_of(call->node, CONV_OUTPUTS, VEC_WIDTH, MOST_RUNS),
                 .call = call,
                 .source = call->inputs[CONV_X]->data,
                 .target = call->inputs[CONV_DY]->data,
                 .visit = sum_patch},
    };
    const narrow_plan *plan = &job.walk.plan;
    job.permutation = narrow_permutation(plan);
    call->parallel_for(call, plan->slabs * plan->runs, sum_run, &job);
    kit_for_ranges(call, plan->vectors, kit_divide_up(KIT_GRAIN / 4, plan->vector_weights),
                   add_runs, &job);
    return OPRUN_OK;
}

const oprun_kernel KIT_NAME(conv_grad_weight_narrow) = {NARROW_KERNEL("conv_grad_weight"),
                                                        .query = query, .run = run};
