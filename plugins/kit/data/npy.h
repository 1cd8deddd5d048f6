/* NumPy's .npy files, as numpy.lib.format defines them. */
#ifndef KIT_DATA_NPY_H
#define KIT_DATA_NPY_H

#include "array.h"

/* Reads versions 1 to 3, in either byte order and either axis order, gzipped or not, into a plain
 * tensor; see kit_array_load() for the types. Errors name the file. The caller frees
 * out_tensor->data, which is NULL after a failure. */
oprun_status kit_npy_read(const char *path, oprun_tensor *out_tensor, oprun_error *error);

/* Writes what np.save() would put before a plain tensor's data, and returns its length; 512 bytes
 * always suffice. Returns 0 if `capacity` does not, or for bf16, which NumPy lacks. */
size_t kit_npy_header(const oprun_tensor *tensor, char *out_bytes, size_t capacity);

/* A kit_format. */
oprun_status kit_npy_format(kit_source *source, kit_encoding *out_encoding, oprun_error *error);

#endif
