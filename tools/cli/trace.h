/* --trace: what each thread did and when, in the Trace Event format that Perfetto opens. */
#ifndef CLI_TRACE_H
#define CLI_TRACE_H

#include "core/plugin/registry.h"

/* Call it before any thread is at work. The file is complete once the registry is destroyed. */
oprun_status trace_start(registry *plugins, const char *path, oprun_error *error);

#endif
