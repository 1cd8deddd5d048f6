/* One pass over memory. Each element is read before it is written, so it also works in place. */
#include "sgd.h"

#include "kit/split.h"
#include "kit/vec.h"

#include <float.h>

typedef struct update {
    const float *weight;
    const float *gradient;
    const float *velocity;
    float *new_weight;
    float *new_velocity;
    float rate;
    float momentum;
    float decay;
    bool has_momentum;
    bool has_decay;
    bool nesterov;
} update;

VEC_INLINE void update_vector(const update *job, int64_t index, int64_t left) {
    vec weight = vec_load_upto(job->weight + index, left);
    vec step = vec_load_upto(job->gradient + index, left);
    if (job->has_decay) {
        step = vec_fma(vec_splat(job->decay), weight, step);
    }
    if (job->has_momentum) {
        vec momentum = vec_splat(job->momentum);
        vec velocity = vec_fma(momentum, vec_load_upto(job->velocity + index, left), step);
        velocity = vec_select(vec_abs(velocity) < FLT_MIN, vec_splat(0), velocity);
        vec_store_upto(job->new_velocity + index, velocity, left);
        step = job->nesterov ? vec_fma(momentum, velocity, step) : velocity;
    }
    vec_store_upto(job->new_weight + index, vec_fma(vec_splat(-job->rate), step, weight), left);
}

static void update_range(const oprun_call *call, int64_t first, int64_t end, void *context) {
    const update job = *(const update *)context; /* a copy that the stores cannot alias */
    int64_t index = first;
    for (; index + VEC_WIDTH <= end; index += VEC_WIDTH) {
        update_vector(&job, index, VEC_WIDTH);
    }
    if (index < end) {
        update_vector(&job, index, end - index);
    }
    if (!job.has_momentum && job.new_velocity != job.velocity) {
        memcpy(job.new_velocity + first, job.velocity + first, (end - first) * sizeof(float));
    }
    oprun_wrote(call, NEW_WEIGHT, first, end - first);
    oprun_wrote(call, NEW_VELOCITY, first, end - first);
}

static oprun_status run(const oprun_call *call, oprun_error *error) {
    OPRUN_TRY(sgd_check_rate(call, error));
    update job = {
        .weight = call->inputs[WEIGHT]->data,
        .gradient = call->inputs[GRADIENT]->data,
        .velocity = call->inputs[VELOCITY]->data,
        .new_weight = call->outputs[NEW_WEIGHT]->data,
        .new_velocity = call->outputs[NEW_VELOCITY]->data,
        .rate = (float)oprun_load(call->inputs[RATE], 0),
        .momentum = (float)call->attrs[ATTR_MOMENTUM].real,
        .decay = (float)call->attrs[ATTR_DECAY].real,
        .has_momentum = call->attrs[ATTR_MOMENTUM].real != 0,
        .has_decay = call->attrs[ATTR_DECAY].real != 0,
        .nesterov = call->attrs[ATTR_NESTEROV].integer != 0,
    };
    kit_for_ranges(call, oprun_count(call->inputs[WEIGHT]), KIT_GRAIN, update_range, &job);
    return OPRUN_OK;
}

const oprun_kernel KIT_NAME(sgd_fast) = {KIT_FAST_KERNEL("sgd"), .run = run};
