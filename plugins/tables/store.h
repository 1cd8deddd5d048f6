/* Parsed records of one size, and the order in which an epoch visits the samples that they make.
 *
 * Text is parsed once. Records that fit the memory limit stay there, and an epoch is a permutation
 * of all samples. Otherwise they go to a nameless temporary file, in blocks. An epoch then permutes
 * the blocks, reads as many as fit (a window) and permutes the samples in those. Either way, what
 * stands at a position follows from the seed and the epoch alone. */
#ifndef TABLES_STORE_H
#define TABLES_STORE_H

#include <oprun/reader.h>

enum {
    WINDOW_BLOCKS = 256
};

/* Where a block starts; it ends where the next one starts. */
typedef struct store_block {
    int64_t record;
    int64_t sample;
} store_block;

/* A sample, and the whole block that it is in. Valid until the next call on the store. */
typedef struct store_place {
    int64_t sample;
    const store_block *block;
    const char *records;
    int64_t count;
} store_place;

typedef struct store_window {
    uint64_t seed;
    int64_t epoch;
    bool is_shuffled;
    int64_t index; /* -1 before the first */
    int64_t first; /* the positions that it covers */
    int64_t end;
    int32_t count;
    int64_t blocks[WINDOW_BLOCKS];
    int64_t starts[WINDOW_BLOCKS]; /* each block's first sample, counted within the window */
} store_window;

typedef struct store {
    size_t record_bytes; /* a multiple of 8; set it before the first record */
    size_t limit;
    store_block total;
    store_block *blocks; /* after store_finish(), `total` follows the last */
    int64_t block_count;

    size_t blocks_capacity;
    char *buffer;
    size_t capacity;
    size_t filled;
    int spill;          /* -1 while all records are in memory */
    const char *folder; /* of the spill */
    size_t slot_bytes;  /* the largest block */
    int64_t window_count;
    store_window window;
} store;

store store_empty(size_t limit);
void store_release(store *rows);

/* Adds records that stay together in one block, and make `samples` samples. */
oprun_status store_append(store *rows, const void *records, int64_t count, int64_t samples,
                          oprun_error *error);
oprun_status store_finish(store *rows, oprun_error *error);

/* Copies one record. */
oprun_status store_peek(const store *rows, int64_t record, void *out_record, oprun_error *error);

/* What stands at `position` of the epoch that `batch` is from. */
oprun_status store_find(store *rows, const oprun_batch *batch, int64_t position,
                        store_place *out_place, oprun_error *error);

/* The last of `count` ascending numbers, `stride` bytes apart, that is at most `key`. */
int64_t last_at_most(const void *numbers, size_t stride, int64_t count, int64_t key);

/* Makes a malloc'ed array, whose address `array` is, hold at least `bytes`. */
oprun_status reserve(void *array, size_t *capacity, size_t bytes, oprun_error *error);

#endif
