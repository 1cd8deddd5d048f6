/* Telling the interposers whose code a thread is about to run. */
#ifndef CORE_ACTIVITY_H
#define CORE_ACTIVITY_H

#include "core/plugin/registry.h"

static inline oprun_activity activity_of(const loaded_plugin *plugin, int32_t kind,
                                         const char *name, const oprun_node *node) {
    return (oprun_activity){.size = sizeof(oprun_activity),
                            .kind = kind,
                            .plugin = plugin->about.name,
                            .plugin_path = plugin->path,
                            .name = name,
                            .node = node};
}

static inline void activity_enter(const registry *plugins, const oprun_activity *activity) {
    LIST_EACH (loaded_interposer, watcher, &plugins->interposers) {
        if (watcher->about.enter) {
            watcher->about.enter(watcher->plugin->instance, activity);
        }
    }
}

/* `status` is what the plugin's code gave; an interposer's failure takes its place. `error` may be
 * NULL where nothing can fail. */
static inline oprun_status activity_leave(const registry *plugins, const oprun_activity *activity,
                                          oprun_status status, oprun_error *error) {
    oprun_error ignored;
    for (int32_t i = plugins->interposers.count - 1; i >= 0; i--) {
        const loaded_interposer *watcher = plugins->interposers.items[i];
        if (watcher->about.leave) {
            oprun_status seen = watcher->about.leave(watcher->plugin->instance, activity, status,
                                                     error ? error : &ignored);
            status = seen != OPRUN_OK ? seen : status;
        }
    }
    return status;
}

#endif
