#include "tools/cli/profile.h"

#include <stdlib.h>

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
    .name = "profile",
    .extensions = (const oprun_extension[]){{OPRUN_INTERPOSER, &hooks}, {0}},
};

oprun_status profile_start(registry *plugins, profile **out_profile, oprun_error *error) {
    *out_profile = POOL_NEW(&plugins->pool, profile, 1);
    if (!*out_profile) {
        return no_memory(error);
    }
    (*out_profile)->plugins = plugins;
    return registry_add_instance(plugins, &about, *out_profile, error);
}

oprun_status profile_follow(profile *timings, const plan *work, oprun_error *error) {
    timings->timings = POOL_NEW(&timings->plugins->pool, timing, work->tasks.count);
    timings->count = timings->timings ? work->tasks.count : 0;
    for (int32_t i = 0; i < timings->count; i++) {
        timings->timings[i].task = work->tasks.items[i];
    }
    return timings->timings ? OPRUN_OK : no_memory(error);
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
        fprintf(stream, "%9.3f %5.1f%%  %-8s  %-24s  %s %s\n", timing_milliseconds(entry),
                (double)entry->nanoseconds / total * 100, oprun_phase_name(node->phase),
                node->op->name, node->name, has_output ? oprun_shape(node->outputs[0]).text : "");
    }
}
