/* Naming the node and plugin when a plugin's code crashes. */
#ifndef CLI_CRASH_H
#define CLI_CRASH_H

#include "core/plugin/registry.h"

/* Call it before any other plugin is loaded. The process still dies by its signal. */
oprun_status crash_watch(registry *plugins, oprun_error *error);

#endif
