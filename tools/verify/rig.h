/* A runtime to try cases on. */
#ifndef VERIFY_RIG_H
#define VERIFY_RIG_H

#include "core/exec/executor.h"
#include "tools/verify/watch.h"

typedef struct rig_options {
    const char *isa;      /* NULL for the best */
    const list *folders;  /* char */
    const list *requests; /* char, as for registry_load(); the first is the plugin under test */
    /* Under the checker, with guard pages. A process can have only one such rig at a time. */
    bool is_checked;
    int64_t refused_allocation; /* while the plugins start, counted from 1 */
} rig_options;

typedef struct rig {
    registry *plugins;
    const loaded_plugin *subject; /* NULL if nothing was requested */
    watch watch;
    failure *found; /* takes the checker's findings; a fatal one ends the process */
    atomic_flag has_finding;
    struct heap *heap; /* the preloaded one, if this rig watches it */
    uv_loop_t loop;
    executor *alone;
    executor *together;
    char notices[4096]; /* one a line */
} rig;

/* Loads the plugins and starts no thread, so the process can still fork. Whether or not it fails,
 * rig_close() must follow. */
oprun_status rig_load(const rig_options *options, failure *found, rig *out_rig, oprun_error *error);
/* Makes a loaded rig ready to run. */
oprun_status rig_start(rig *self, oprun_error *error);
/* Gives OPRUN_FAULT if a plugin leaked, or did damage as it shut down. */
oprun_status rig_close(rig *self);

/* Whether a checked rig sees plugins' own malloc and free. */
bool rig_sees_malloc(void);

#endif
