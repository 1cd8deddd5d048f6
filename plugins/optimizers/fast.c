/* One pass over memory. Each element is read before it is written, so it also works in place. */
#include "optimizers.h"

#include "kit/prefetch.h"
#include "kit/vec.h"

#include <float.h>

enum {
    GRADIENT_AHEAD = 1024, /* elements; the hardware's own fetching stops at each page */
};

/* The step in f32, on the stack, where the stores cannot alias it. */
typedef struct update {
    const float *gradient;
    const float *old[MAX_STATES];
    float *fresh[MAX_STATES];
    float rate;
    float penalty;
    float shrinkage;
    float beta1;
    float beta2;
    float gain1; /* 1 - beta1, rounded once */
    float gain2;
    float root_scale;
    float eps;
    bool has_momentum;
    bool nesterov;
} update;

VEC_INLINE vec flushed(vec moment) {
    return vec_select(vec_abs(moment) < FLT_MIN, vec_splat(0), moment);
}

/* As in reference.c. `kind` is a constant. */
VEC_INLINE vec direction(const update *job, formula kind, vec gradient, int64_t index,
                         int64_t left) {
    if (kind == SGD && !job->has_momentum) {
        return gradient;
    }
    vec beta1 = vec_splat(job->beta1);
    vec first = vec_load_upto(job->old[1] + index, left);
    first = flushed(kind == SGD       ? vec_fma(beta1, first, gradient)
                    : kind == ADAGRAD ? vec_fma(gradient, gradient, first)
                                      : vec_fma(beta1, first, job->gain1 * gradient));
    vec_store_upto(job->fresh[1] + index, first, left);
    if (kind == SGD) {
        return job->nesterov ? vec_fma(beta1, first, gradient) : first;
    }
    if (kind == ADAGRAD) {
        return gradient / (vec_sqrt(job->beta2 + first) + job->eps);
    }
    vec second = job->beta2 * vec_load_upto(job->old[2] + index, left);
    if (kind == ADAMAX) {
        vec size = vec_abs(gradient) + job->eps;
        /* Read as integers, the bits of sizes are in order, with NaN above all. */
        second = vec_select((ivec)vec_abs(second) > (ivec)size, second, size);
        vec_store_upto(job->fresh[2] + index, second, left);
        return first / second;
    }
    second = flushed(vec_fma(job->gain2 * gradient, gradient, second));
    vec_store_upto(job->fresh[2] + index, second, left);
    return first / vec_fma(vec_sqrt(second), vec_splat(job->root_scale), vec_splat(job->eps));
}

VEC_INLINE void update_vector(const update *job, formula kind, int64_t source, int64_t index,
                              int64_t left) {
    vec weight = vec_load_upto(job->old[0] + index, left);
    vec gradient = vec_load_upto(job->gradient + source, left);
    if (job->penalty != 0) {
        gradient = vec_fma(vec_splat(job->penalty), weight, gradient);
    }
    if (job->shrinkage != 0) {
        weight = vec_fma(vec_splat(-job->shrinkage), weight, weight);
    }
    weight = vec_fma(vec_splat(-job->rate), direction(job, kind, gradient, index, left), weight);
    vec_store_upto(job->fresh[0] + index, weight, left);
}

VEC_INLINE void fetch_states(const update *job, formula kind, int64_t index) {
    kit_prefetch(job->old[0], index);
    if (kind != SGD || job->has_momentum) {
        kit_prefetch(job->old[1], index);
    }
    if (state_count(kind) > 2) {
        kit_prefetch(job->old[2], index);
    }
}

/* `count` elements from `source` in the gradient and `index` in the states. Meanwhile it fetches as
 * many from `ahead` in the states, unless that is negative. */
VEC_INLINE void update_run(const update *job, formula kind, int64_t source, int64_t index,
                           int64_t count, int64_t ahead) {
    int64_t done = 0;
    for (; done + VEC_WIDTH <= count; done += VEC_WIDTH) {
        if (ahead >= 0) {
            fetch_states(job, kind, ahead + done);
            kit_prefetch(job->gradient, source + done + GRADIENT_AHEAD);
        }
        update_vector(job, kind, source + done, index + done, VEC_WIDTH);
    }
    if (done < count) {
        if (ahead >= 0) {
            fetch_states(job, kind, ahead + count - 1);
        }
        update_vector(job, kind, source + done, index + done, count - done);
    }
}

VEC_INLINE void update_part(const oprun_call *call, const step_terms *now, formula kind,
                            int64_t first, int64_t end) {
    update job = {.gradient = call->inputs[GRADIENT]->data,
                  .rate = (float)now->rate,
                  .penalty = (float)now->penalty,
                  .shrinkage = (float)now->shrinkage,
                  .beta1 = (float)now->beta1,
                  .beta2 = (float)now->beta2,
                  .gain1 = (float)(1 - now->beta1),
                  .gain2 = (float)(1 - now->beta2),
                  .root_scale = (float)now->root_scale,
                  .eps = (float)now->eps,
                  .has_momentum = now->beta1 != 0,
                  .nesterov = now->nesterov};
#pragma GCC unroll 3
    for (int32_t state = 0; state < MAX_STATES; state++) {
        if (state < state_count(kind)) {
            job.old[state] = call->inputs[state_input(state)]->data;
            job.fresh[state] = call->outputs[state]->data;
        }
    }
    if (!now->ids) {
        update_run(&job, kind, first, first, end - first, -1);
        return;
    }
    const int64_t *ids = now->ids;
    int64_t width = now->width;
    int64_t lead = kit_rows_ahead(width);
    int64_t rows = call->inputs[GRADIENT]->dims[0];
    for (int64_t row = first; row < end; row++) {
        if (ids[row] >= 0) {
            int64_t ahead = row + lead < rows ? ids[row + lead] * width : -1;
            update_run(&job, kind, row * width, ids[row] * width, width, ahead);
        }
    }
}

#define FAST_KERNEL(id, kind)                                                                      \
    static void id##_update(const oprun_call *call, const step_terms *now, int64_t first,          \
                            int64_t end) {                                                         \
        update_part(call, now, kind, first, end);                                                  \
    }                                                                                              \
    static oprun_status id##_run(const oprun_call *call, oprun_error *error) {                     \
        return optimizer_run(call, kind, id##_update, error);                                      \
    }                                                                                              \
    const oprun_kernel KIT_NAME(id##_fast) = {KIT_FAST_KERNEL(#id), .run = id##_run};
OPTIMIZERS(FAST_KERNEL)
