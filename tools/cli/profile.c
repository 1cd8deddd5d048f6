#include "tools/cli/profile.h"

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
        entry->ended = uv_hrtime();
        entry->nanoseconds += entry->ended - entry->started;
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
