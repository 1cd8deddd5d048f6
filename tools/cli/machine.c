#include "tools/cli/machine.h"

#include "core/base/path.h"
#include "core/exec/executor.h"

#include <limits.h>
#include <sched.h>
#include <stdlib.h>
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

/* cpu.max holds "QUOTA PERIOD" or "max PERIOD", and every ancestor's limit applies too. */
static int32_t within_quota(int32_t cores) {
    char line[PATH_MAX];
    char group[PATH_MAX];
    snprintf(group, sizeof group, "%s/", find_line("/proc/self/cgroup", "0::", line, sizeof line));
    for (char *slash = strrchr(group, '/'); slash; slash = strrchr(group, '/')) {
        char path[PATH_MAX + 32];
        *slash = '\0';
        snprintf(path, sizeof path, "/sys/fs/cgroup%s/cpu.max", group);
        char *rest;
        long quota = strtol(find_line(path, "", line, sizeof line), &rest, 10);
        long period = strtol(rest, NULL, 10);
        if (quota > 0 && period > 0 && (quota + period - 1) / period < cores) {
            cores = (int32_t)((quota + period - 1) / period);
        }
    }
    return cores;
}

int32_t machine_core_count(void) {
    cpu_set_t allowed;
    long cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                     ? CPU_COUNT(&allowed)
                     : sysconf(_SC_NPROCESSORS_ONLN);
    return within_quota(cores < 1                    ? 1
                        : cores > EXECUTOR_MAX_LANES ? EXECUTOR_MAX_LANES
                                                     : (int32_t)cores);
}

/* getrusage() would also count the process that this one was forked from. */
double machine_peak_megabytes(void) {
    char line[256];
    return strtod(find_line("/proc/self/status", "VmHWM:", line, sizeof line), NULL) * 1024 / 1e6;
}

const char *machine_bundled_folder(pool *owner, const char *installed, const char *built) {
    char program[PATH_MAX];
    size_t length = sizeof program;
    if (uv_exepath(program, &length) != 0) {
        return pool_text(owner, installed);
    }
    const char *home = path_folder(owner, program);
    const char *from_home = path_rebase(owner, ".", installed, PROGRAM_FOLDER);
    const char *in_prefix = path_join(owner, "/", path_rebase(owner, from_home, home, "/"));
    const char *in_build = path_join(owner, home, built);
    if (!in_prefix || !in_build) {
        return NULL;
    }
    return access(in_prefix, F_OK) != 0 && access(in_build, F_OK) == 0 ? in_build : in_prefix;
}
