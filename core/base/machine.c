#include "core/base/machine.h"

#include "core/base/cgroup.h"

#include <limits.h>
#include <math.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

/* The text after `key` on the first line of `path` that starts with it, or "". */
static const char *find_line(const char *path, const char *key, char *line, int capacity) {
    FILE *file = fopen(path, "re");
    const char *found = NULL;
    while (file && !found && fgets(line, capacity, file)) {
        line[strcspn(line, "\n")] = '\0';
        found = strncmp(line, key, strlen(key)) == 0 ? line + strlen(key) : NULL;
    }
    if (file) {
        fclose(file);
    }
    return found ? found : "";
}

static double kilobytes_in(const char *path, const char *key) {
    char line[256];
    return strtod(find_line(path, key, line, sizeof line), NULL) * 1024;
}

size_t machine_free_memory(void) {
    double bytes =
        kilobytes_in("/proc/meminfo", "MemAvailable:") + kilobytes_in("/proc/meminfo", "SwapFree:");
    bytes = fmin(bytes, cgroup_bytes("") - kilobytes_in("/proc/self/status", "RssAnon:"));
    struct rlimit own;
    if (getrlimit(RLIMIT_AS, &own) == 0 && own.rlim_cur != RLIM_INFINITY) {
        bytes = fmin(bytes, (double)own.rlim_cur - kilobytes_in("/proc/self/status", "VmSize:"));
    }
    return bytes > 0 ? (size_t)bytes : 0;
}

int32_t machine_core_count(void) {
    cpu_set_t allowed;
    long cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                     ? CPU_COUNT(&allowed)
                     : sysconf(_SC_NPROCESSORS_ONLN);
    return (int32_t)fmax(1, fmin((double)cores, ceil(cgroup_cores(""))));
}

/* getrusage() would also count the process that this one was forked from. */
double machine_peak_megabytes(void) {
    return kilobytes_in("/proc/self/status", "VmHWM:") / 1e6;
}
