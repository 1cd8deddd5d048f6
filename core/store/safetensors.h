/* The safetensors container: any file of that format, ours or not. */
#ifndef CORE_SAFETENSORS_H
#define CORE_SAFETENSORS_H

#include "core/store/tensor_set.h"

#include <jansson.h>

/* Adds the file's tensors to `set`. `out_metadata`, if not NULL, gets an object of strings, perhaps
 * empty, for the caller to release. Errors name the file. */
oprun_status safetensors_read(const char *path, tensor_set *set, json_t **out_metadata,
                              oprun_error *error);

/* Replaces `path` atomically. `metadata` is an object of strings, or NULL. */
oprun_status safetensors_write(const char *path, const tensor_set *set, const json_t *metadata,
                               oprun_error *error);

#endif
