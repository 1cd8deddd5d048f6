/* One dense array in a file. A format only parses its header; byte order, axis order and element
 * types that oprun lacks are dealt with here. */
#ifndef KIT_DATA_ARRAY_H
#define KIT_DATA_ARRAY_H

#include "source.h"

#include <oprun/tensor.h>

/* How the payload is stored. */
typedef struct kit_encoding {
    char kind;     /* as in NumPy: 'b' bool, 'i' signed, 'u' unsigned, 'f' float */
    int32_t width; /* bytes an element: 1, 2, 4 or 8 */
    bool big_endian;
    bool column_major;
    int32_t rank;
    int64_t dims[OPRUN_MAX_RANK]; /* none negative */
} kit_encoding;

/* Reads a header and leaves `source` at the payload. `out_encoding` starts zeroed. */
typedef oprun_status (*kit_format)(kit_source *source, kit_encoding *out_encoding,
                                   oprun_error *error);

/* The type and shape that the payload would load as; refuses more than 2^48 elements. */
oprun_status kit_array_describe(const kit_encoding *encoding, oprun_tensor *out_tensor,
                                oprun_error *error);

typedef struct kit_array {
    oprun_tensor tensor; /* plain layout; its data lies in `block` */
    kit_block block;
} kit_array;

/* i8, i16 and u16 become i32; u32 and u64 become i64, if the values fit. Errors name the file. */
oprun_status kit_array_load(const char *path, kit_format format, bool may_map, kit_array *out_array,
                            oprun_error *error);

#endif
