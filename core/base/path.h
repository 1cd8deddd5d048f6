/* File names. Results live in the pool, and are NULL if memory is refused or an argument is NULL,
 * so calls can be nested. */
#ifndef CORE_PATH_H
#define CORE_PATH_H

#include "core/base/pool.h"

/* `path` as seen from `folder`; an absolute path stands as it is. */
char *path_join(pool *owner, const char *folder, const char *path);

/* The absolute folder that holds `file`, without symbolic links if it exists. */
char *path_folder(pool *owner, const char *file);

/* A path relative to the folder `from` becomes one relative to `to`. Both folders are absolute.
 * Absolute and empty paths stand as they are. */
char *path_rebase(pool *owner, const char *path, const char *from, const char *to);

/* The part after the last slash. */
const char *path_leaf(const char *path);
/* In upper or lower case. */
bool path_has_suffix(const char *path, const char *suffix);

#endif
