/* A plugin has no mutable globals, so its writable segments must stay as init() left them. That
 * finds a static buffer or counter whether or not two calls happen to overlap. */
#ifndef VERIFY_GLOBALS_H
#define VERIFY_GLOBALS_H

#include "core/plugin/registry.h"

typedef struct globals globals;

/* A copy of the plugin's writable segments as they are now; NULL if memory is refused. */
const globals *globals_copy(pool *owner, const loaded_plugin *plugin);

/* Gives OPRUN_FAULT, and names the variable, if a byte differs from the copy. Takes no lock. */
oprun_status globals_check(const globals *self, oprun_error *error);

#endif
