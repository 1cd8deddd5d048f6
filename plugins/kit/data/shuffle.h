/* A shuffle with no table and no state, so that any position of any epoch can be read first. */
#ifndef KIT_DATA_SHUFFLE_H
#define KIT_DATA_SHUFFLE_H

#include <oprun/reader.h>

/* The row at `position`, which is in [0, rows). Each seed and epoch gives a permutation. */
int64_t kit_shuffle(uint64_t seed, int64_t epoch, int64_t rows, int64_t position);

/* Fills batch->row_ids for a data set of `rows`, shuffled if the batch says so. */
oprun_status kit_batch_rows(const oprun_batch *batch, int64_t rows, oprun_error *error);

#endif
