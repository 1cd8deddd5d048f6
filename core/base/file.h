/* Files: writing them so that a crash or a full disk never damages the one that was there. */
#ifndef CORE_FILE_H
#define CORE_FILE_H

#include <oprun/status.h>

#include <stdbool.h>
#include <stddef.h>

typedef struct file_part {
    const void *data;
    size_t bytes;
} file_part;

/* Afterwards `path` holds either all the parts or, on failure, what it held before. */
oprun_status file_replace(const char *path, const file_part *parts, size_t count,
                          oprun_error *error);

/* Whether both exist and are one file. */
bool file_is_same(const char *a, const char *b);

/* Like mkdir -p. */
oprun_status file_make_folder(const char *path, oprun_error *error);

/* After a file was refused: says instead what it is, if that is a download's usual stand-in. */
void file_explain_stand_in(const char *path, oprun_error *error);

#endif
