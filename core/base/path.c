#include "core/base/path.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

char *path_join(pool *owner, const char *folder, const char *path) {
    if (!folder || !path) {
        return NULL;
    }
    if (path[0] == '/' || folder[0] == '\0') {
        return pool_text(owner, path);
    }
    return pool_format(owner, "%s%s%s", folder, path_has_suffix(folder, "/") ? "" : "/", path);
}

const char *path_leaf(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

bool path_has_suffix(const char *path, const char *suffix) {
    size_t length = strlen(path);
    return length >= strlen(suffix) && strcasecmp(path + length - strlen(suffix), suffix) == 0;
}

char *path_folder(pool *owner, const char *file) {
    if (!file) {
        return NULL;
    }
    char *folder = pool_format(owner, "%.*s.", (int)(path_leaf(file) - file), file);
    char resolved[PATH_MAX];
    if (!folder) {
        return NULL;
    }
    if (realpath(folder, resolved)) {
        return pool_text(owner, resolved);
    }
    folder[strlen(folder) - 1] = '\0';
    return getcwd(resolved, sizeof resolved) ? path_join(owner, resolved, folder) : folder;
}

/* The length of the first component of `path`, which does not start with a slash. */
static size_t component_length(const char *path) {
    return strcspn(path, "/");
}

static const char *after_component(const char *path) {
    path += component_length(path);
    return path + strspn(path, "/");
}

/* Applies the leading "." and ".." of `path` to `folder`. Later ones are left alone, since only the
 * folder is known to be free of symbolic links. */
static const char *climb(char *folder, const char *path) {
    for (;; path = after_component(path)) {
        size_t length = component_length(path);
        char *slash = strrchr(folder, '/');
        if (length == 2 && strncmp(path, "..", 2) == 0 && slash) {
            slash[slash == folder] = '\0';
        } else if (length != 1 || path[0] != '.') {
            return path;
        }
    }
}

char *path_rebase(pool *owner, const char *path, const char *from, const char *to) {
    if (!path || !from || !to) {
        return NULL;
    }
    if (path[0] == '/' || path[0] == '\0' || strcmp(from, to) == 0) {
        return pool_text(owner, path);
    }
    char *folder = pool_text(owner, from);
    const char *target = folder ? path_join(owner, folder, climb(folder, path)) : NULL;
    if (!target) {
        return NULL;
    }
    target += strspn(target, "/");
    to += strspn(to, "/");
    while (*to && component_length(to) == component_length(target) &&
           strncmp(to, target, component_length(to)) == 0) {
        to = after_component(to);
        target = after_component(target);
    }
    char *result = pool_text(owner, *to || *target ? target : ".");
    for (; *to && result; to = after_component(to)) {
        result = *result ? pool_format(owner, "../%s", result) : pool_text(owner, "..");
    }
    return result;
}
