/* A whole reader for any format that holds one array a file: one file for each input, with the
 * rows along axis 0. */
#ifndef KIT_DATA_TABLE_H
#define KIT_DATA_TABLE_H

#include "array.h"

#include <oprun/reader.h>

extern const oprun_attr kit_table_attrs[];

/* A row takes its input's shape if only axes of size 1 differ or one side is flat; anything else
 * would scramble it, and is refused. Values are converted as by kit_convert(). */
oprun_status kit_table_open(kit_format format, oprun_dataset *dataset, void **out_state,
                            oprun_error *error);
oprun_status kit_table_read(void *state, const oprun_batch *batch, oprun_error *error);
/* Rows count from 0, as in NumPy. */
void kit_table_locate(void *state, int64_t row_id, char *out_text, size_t capacity);
void kit_table_close(void *state);

/* The fields of oprun_reader that all such readers share. */
#define KIT_TABLE_READER                                                                           \
    .size = sizeof(oprun_reader), .attrs = kit_table_attrs, .read = kit_table_read,                \
    .locate = kit_table_locate, .close = kit_table_close

/* One row of a plain tensor, as a vector. */
static inline oprun_tensor kit_row(const oprun_tensor *tensor, int64_t row) {
    oprun_tensor view = {.type = tensor->type, .rank = 1};
    view.dims[0] = oprun_span(tensor, 1, tensor->rank);
    if (view.dims[0] > 0) {
        view.data = (char *)tensor->data + (size_t)row * oprun_bytes(&view);
    }
    return view;
}

#endif
