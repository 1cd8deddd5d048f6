#include "tools/cli/profile.h"

#include <stdlib.h>

typedef struct timing {
    const plan_task *task;
    uint64_t started;
    uint64_t nanoseconds;
    int64_t runs;
} timing;

struct profile {
    int32_t count;
    timing *timings; /* by task; each is touched only by the lane that runs it */
};

static timing *timing_of(const profile *self, const oprun_call *call) {
    const plan_task *task = (const plan_task *)call;
    bool is_ours = task->call.index < self->count && self->timings[task->call.index].task == task;
    return is_ours ? &self->timings[task->call.index] : NULL;
}

static oprun_status before_node(void *instance, const oprun_call *call, oprun_error *error) {
    (void)error;
    timing *entry = timing_of(instance, call);
    if (entry) {
        entry->started = uv_hrtime();
    }
    return OPRUN_OK;
}

static oprun_status after_node(void *instance, const oprun_call *call, oprun_error *error) {
    (void)error;
    timing *entry = timing_of(instance, call);
    if (entry) {
        entry->nanoseconds += uv_hrtime() - entry->started;
        entry->runs++;
    }
    return OPRUN_OK;
}

static const oprun_interposer hooks = {
    .size = sizeof hooks, .before_node = before_node, .after_node = after_node};

static const oprun_plugin about = {
    .size = sizeof about,
    .abi = OPRUN_ABI,
    .name = "oprun bench --profile",
    .extensions = (const oprun_extension[]){{OPRUN_INTERPOSER, &hooks}, {0}},
};

oprun_status profile_start(registry *plugins, const plan *work, profile **out_profile,
                           oprun_error *error) {
    profile *self = POOL_NEW(&plugins->pool, profile, 1);
    timing *timings = POOL_NEW(&plugins->pool, timing, work->tasks.count);
    if (!self || !timings) {
        return no_memory(error);
    }
    *self = (profile){work->tasks.count, timings};
    for (int32_t i = 0; i < self->count; i++) {
        timings[i].task = work->tasks.items[i];
    }
    OPRUN_TRY(registry_add(plugins, &about, "built in", "", error));
    ((loaded_plugin *)registry_plugin(plugins, about.name))->instance = self;
    *out_profile = self;
    return OPRUN_OK;
}

static int slowest_first(const void *left, const void *right) {
    uint64_t a = ((const timing *)left)->nanoseconds;
    uint64_t b = ((const timing *)right)->nanoseconds;
    return (a < b) - (a > b);
}

void profile_print(profile *timings, FILE *stream) {
    qsort(timings->timings, (size_t)timings->count, sizeof(timing), slowest_first);
    double total = 0;
    for (int32_t i = 0; i < timings->count; i++) {
        total += (double)timings->timings[i].nanoseconds;
    }
    fprintf(stream, "%9s %6s  %-8s  %-24s  %s\n", "ms", "share", "phase", "op", "node");
    for (int32_t i = 0; i < timings->count && timings->timings[i].runs > 0; i++) {
        const timing *entry = &timings->timings[i];
        const oprun_node *node = &entry->task->node->about;
        bool has_output = node->output_count > 0 && node->outputs[0];
        fprintf(stream, "%9.3f %5.1f%%  %-8s  %-24s  %s %s\n",
                (double)entry->nanoseconds / (double)entry->runs / 1e6,
                (double)entry->nanoseconds / total * 100, oprun_phase_name(node->phase),
                node->op->name, node->name, has_output ? oprun_shape(node->outputs[0]).text : "");
    }
}
