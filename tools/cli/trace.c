#include "tools/cli/trace.h"

#include <errno.h>
#include <jansson.h>
#include <stdatomic.h>
#include <unistd.h>

/* About 50 MB, which Perfetto still opens quickly. */
enum {
    MOST_EVENTS = 300000,
};

typedef struct tracer {
    const oprun_host *host;
    FILE *file;
    uint64_t origin;
    atomic_int events;
} tracer;

static _Thread_local uint64_t entered;

static void enter(void *instance, const oprun_activity *activity) {
    (void)instance;
    (void)activity;
    entered = uv_hrtime();
}

static oprun_status leave(void *instance, const oprun_activity *activity, oprun_status status,
                          oprun_error *error) {
    (void)status;
    (void)error;
    tracer *self = instance;
    uint64_t now = uv_hrtime();
    if ((!activity->call && !activity->batch) || atomic_load(&self->events) >= MOST_EVENTS) {
        return OPRUN_OK;
    }
    const oprun_node *node = activity->node;
    json_t *event = json_pack(
        "{s:s, s:s, s:s, s:i, s:i, s:f, s:f, s:{s:s, s:s, s:I, s:b}}", "name",
        node ? node->op->name : activity->name, "cat",
        node ? oprun_phase_name(node->phase) : "read", "ph", "X", "pid", 1, "tid", (int)gettid(),
        "ts", (double)(entered - self->origin) / 1e3, "dur", (double)(now - entered) / 1e3, "args",
        "node", activity->name, "plugin", activity->plugin, "step",
        (json_int_t)(activity->call ? activity->call->clock->step + 1 : activity->step), "helping",
        activity->is_helping);
    flockfile(self->file);
    if (event) {
        fputs(atomic_fetch_add(&self->events, 1) > 0 ? ",\n" : "", self->file);
        json_dumpf(event, self->file, JSON_COMPACT | JSON_REAL_PRECISION(12));
    }
    funlockfile(self->file);
    json_decref(event);
    return OPRUN_OK;
}

static void shut_down(void *instance) {
    tracer *self = instance;
    fputs("\n]}\n", self->file);
    bool has_failed = ferror(self->file);
    if (fclose(self->file) != 0 || has_failed) {
        self->host->notice(self->host, "the trace could not be written in full");
    } else if (atomic_load(&self->events) >= MOST_EVENTS) {
        self->host->notice(self->host, "the trace holds only the first 300,000 events");
    }
}

static const oprun_interposer hooks = {.size = sizeof hooks, .enter = enter, .leave = leave};

static const oprun_plugin about = {
    .size = sizeof about,
    .abi = OPRUN_ABI,
    .name = "trace",
    .extensions = (const oprun_extension[]){{OPRUN_INTERPOSER, &hooks}, {0}},
    .shutdown = shut_down,
};

oprun_status trace_start(registry *plugins, const char *path, oprun_error *error) {
    tracer *self = POOL_NEW(&plugins->pool, tracer, 1);
    if (!self) {
        return no_memory(error);
    }
    *self = (tracer){.host = &plugins->host, .file = fopen(path, "we"), .origin = uv_hrtime()};
    if (!self->file) {
        return oprun_fail(error, OPRUN_FAILED, "cannot write %s: %s", path, strerror(errno));
    }
    fputs("{\"traceEvents\": [\n", self->file);
    return registry_add_instance(plugins, &about, self, error);
}
