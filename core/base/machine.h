/* Facts about the machine. */
#ifndef CORE_MACHINE_H
#define CORE_MACHINE_H

#include <stddef.h>
#include <stdint.h>

/* The cores that this process may use, by affinity and by its cgroup's quota. */
int32_t machine_core_count(void);

/* The bytes that this process can still get, by the system's, its cgroup's and its own limits; 0 if
 * that is not known. */
size_t machine_free_memory(void);

/* The process's largest resident size so far. */
double machine_peak_megabytes(void);

#endif
