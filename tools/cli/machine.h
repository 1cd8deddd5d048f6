/* Facts about the machine and about where oprun is installed on it. */
#ifndef CLI_MACHINE_H
#define CLI_MACHINE_H

#include "core/base/pool.h"

/* The cores that this process may use, by affinity and by its cgroup's quota. */
int32_t machine_core_count(void);

/* The bytes that this process can still get, by the system's, its cgroup's and its own limits; 0 if
 * that is not known. */
size_t machine_free_memory(void);

/* The process's largest resident size so far. */
double machine_peak_megabytes(void);

/* A folder that comes with the program: `installed` under the prefix, wherever that has been moved,
 * or `built` in the build tree. NULL if memory is refused. */
const char *machine_bundled_folder(pool *owner, const char *installed, const char *built);

#endif
