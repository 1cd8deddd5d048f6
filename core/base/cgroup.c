#include "core/base/cgroup.h"

#include <limits.h>
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The number at place `index` of a file's first line; 0 if there is none, as in "max". */
static double number_in(const char *folder, const char *name, int index) {
    char text[PATH_MAX + 64];
    snprintf(text, sizeof text, "%s/%s", folder, name);
    FILE *file = fopen(text, "re");
    char *rest = file ? fgets(text, sizeof text, file) : NULL;
    double number = 0;
    for (int i = 0; rest && i <= index; i++) {
        number = strtod(rest, &rest);
    }
    if (file) {
        fclose(file);
    }
    return number;
}

static double cores_in(const char *folder, bool is_unified) {
    double quota = number_in(folder, is_unified ? "cpu.max" : "cpu.cfs_quota_us", 0);
    double period = number_in(folder, is_unified ? "cpu.max" : "cpu.cfs_period_us", is_unified);
    return period > 0 ? quota / period : 0;
}

static double bytes_in(const char *folder, bool is_unified) {
    return number_in(folder, is_unified ? "memory.max" : "memory.limit_in_bytes", 0);
}

static bool lists(char *names, const char *wanted) {
    while (names) {
        if (strcmp(strsep(&names, ","), wanted) == 0) {
            return true;
        }
    }
    return false;
}

/* Lines read "ID:CONTROLLERS:GROUP", with no controllers for version 2. A container sees its own
 * group at the top of the tree, whatever GROUP says, so folders that do not exist are passed over.
 */
static double least_limit(const char *root, const char *controller,
                          double (*limit_in)(const char *folder, bool is_unified)) {
    char line[PATH_MAX];
    char folder[PATH_MAX];
    double least = INFINITY;
    snprintf(line, sizeof line, "%s/proc/self/cgroup", root);
    FILE *file = fopen(line, "re");
    while (file && fgets(line, sizeof line, file)) {
        char *group = line;
        line[strcspn(line, "\n")] = '\0';
        strsep(&group, ":");
        char *controllers = strsep(&group, ":");
        bool is_unified = group && *controllers == '\0';
        if (!group || !(is_unified || lists(controllers, controller))) {
            continue;
        }
        for (char *end = group + strlen(group); end; end = strrchr(group, '/')) {
            *end = '\0';
            snprintf(folder, sizeof folder, "%s/sys/fs/cgroup/%s%s", root,
                     is_unified ? "" : controller, group);
            double limit = limit_in(folder, is_unified);
            least = limit > 0 ? fmin(least, limit) : least;
        }
    }
    if (file) {
        fclose(file);
    }
    return least;
}

double cgroup_cores(const char *root) {
    return least_limit(root, "cpu", cores_in);
}

double cgroup_bytes(const char *root) {
    return least_limit(root, "memory", bytes_in);
}
