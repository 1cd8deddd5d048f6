/* A Feistel network permutes the numbers below a power of four; applying it again until the result
 * is a row permutes the rows (cycle walking). */
#include "shuffle.h"

#include "kit/random.h"

enum {
    ROUNDS = 8,
    LEAST_HALF_BITS = 4, /* narrower networks favour some orders of a few rows */
    PURPOSE = 0x73687566,
};

/* The finaliser of SplitMix64. */
static uint64_t mix(uint64_t bits) {
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9u;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebu;
    return bits ^ bits >> 31;
}

int64_t kit_shuffle(uint64_t seed, int64_t epoch, int64_t rows, int64_t position) {
    kit_random random = kit_random_block(kit_stream_for(seed, PURPOSE, epoch), (uint64_t)rows);
    uint64_t key = (uint64_t)random.words[0] << 32 | random.words[1];
    int half_bits = LEAST_HALF_BITS;
    while (half_bits < 32 && (uint64_t)(rows - 1) >> 2 * half_bits != 0) {
        half_bits++;
    }
    uint64_t mask = ((uint64_t)1 << half_bits) - 1;
    uint64_t row = (uint64_t)position;
    do {
        uint64_t left = row >> half_bits;
        uint64_t right = row & mask;
        for (uint64_t round = 0; round < ROUNDS; round++) {
            uint64_t mixed = left ^ (mix(key + (round << 32 | right) * 0x9e3779b97f4a7c15u) & mask);
            left = right;
            right = mixed;
        }
        row = left << half_bits | right;
    } while (row >= (uint64_t)rows);
    return (int64_t)row;
}

oprun_status kit_batch_rows(const oprun_batch *batch, int64_t rows, oprun_error *error) {
    if (batch->first < 0 || batch->rows < 0 || batch->first > rows - batch->rows) {
        return oprun_fail(error, OPRUN_INVALID,
                          "%lld rows from position %lld are wanted, but the data has %lld",
                          (long long)batch->rows, (long long)batch->first, (long long)rows);
    }
    for (int64_t index = 0; index < batch->rows; index++) {
        int64_t position = batch->first + index;
        batch->row_ids[index] =
            batch->shuffle ? kit_shuffle(batch->seed, batch->epoch, rows, position) : position;
    }
    return OPRUN_OK;
}
