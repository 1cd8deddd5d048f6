/* The one multiplication under fc and convolution: C (+)= A B for a narrow panel of columns.
 *
 * A is never copied. Its elements are broadcast from where they lie, and both its rows and the
 * depth that is summed over are nests of three strided loops. So the rows can be a box of pixels
 * and the depth a window of taps and channels, or the other way round. */
#ifndef KIT_GEMM_BLOCK_H
#define KIT_GEMM_BLOCK_H

#include "kit/isa.h"
#include "kit/split.h"
#include "kit/vec.h"

/* Arrays of vectors become registers only if every loop over them is unrolled in full. With a
 * sanitizer's checks on each access that would take a minute to compile. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define GEMM_UNROLLED
#elif defined(__clang__)
#define GEMM_UNROLLED _Pragma("clang loop unroll(full)")
#else
#define GEMM_UNROLLED _Pragma("GCC unroll 16")
#endif

enum {
    /* A tile's sums, one row of B and one element of A fill the registers. */
    GEMM_TILE_ROWS = 6,
    GEMM_TILE_VECTORS = VEC_REGISTERS / 8,
    GEMM_PANEL = GEMM_TILE_VECTORS * VEC_WIDTH,
    /* The fewest columns worth a task, on any instruction set: several cache lines of each row. */
    GEMM_STRIP = 64,
    GEMM_LOOPS = 3,
    GEMM_LINE = 16, /* elements in a cache line */
};

/* Steps are in elements. A count of 0 leaves a loop out. */
typedef struct gemm_loop {
    int64_t count;
    int64_t a_step;
    int64_t step; /* through C in a loop over rows, through B in a loop over the depth */
} gemm_loop;

typedef struct gemm_matrix {
    const float *data;
    int64_t rows;
    int64_t columns;
    int64_t stride; /* between rows */
} gemm_matrix;

/* Up to three matrices that will be read soon. Multiplications fetch them into L2 a few lines at a
 * time from their inner loop, so that memory and the multipliers work side by side; fetched in
 * bursts, they would stall the core as long as reading them does. */
typedef struct gemm_upcoming {
    gemm_matrix queue[4]; /* ends at the first without rows */
    int64_t column;       /* how far the top row of the first has been fetched */
} gemm_upcoming;

/* Adds to a queue that started zeroed; does nothing if it is full. */
static inline void gemm_expect(gemm_upcoming *upcoming, gemm_matrix matrix) {
    for (int i = 0; i < 3; i++) {
        if (upcoming->queue[i].rows == 0) {
            bool is_dense = matrix.stride == matrix.columns && matrix.rows > 0;
            upcoming->queue[i] =
                is_dense ? (gemm_matrix){matrix.data, 1, matrix.rows * matrix.columns, 0} : matrix;
            return;
        }
    }
}

/* Fetches this many lines of the queue at once, for work that has no inner loop to do it. */
#define gemm_fetch KIT_NAME(gemm_fetch)
void gemm_fetch(gemm_upcoming *upcoming, int64_t lines);

static inline int64_t gemm_lines_expected(const gemm_upcoming *upcoming) {
    int64_t lines = 0;
    for (const gemm_matrix *matrix = upcoming->queue; matrix->rows > 0; matrix++) {
        lines += matrix->rows * kit_divide_up(matrix->columns, GEMM_LINE);
    }
    return lines;
}

/* For what is needed at once: lines that are asked for together also arrive together. */
static inline void gemm_fetch_now(gemm_matrix matrix) {
    gemm_upcoming upcoming = {0};
    gemm_expect(&upcoming, matrix);
    gemm_fetch(&upcoming, INT64_MAX);
}

typedef struct gemm_block {
    const float *a;
    const float *b; /* each row is read in whole vectors: gemm_padded(columns) elements */
    float *c;
    int64_t columns;             /* 1 to GEMM_PANEL */
    gemm_loop rows[GEMM_LOOPS];  /* innermost first */
    gemm_loop depth[GEMM_LOOPS]; /* likewise; without the first, the product is zero */
    bool accumulate;             /* adds to C; otherwise C is never read */
    const float *bias;           /* added to every row unless accumulating; may be NULL */
    gemm_upcoming *upcoming;     /* may be NULL */
    /* Unless 0, a row of B lies in pieces of GEMM_LINE columns, this far apart. */
    int64_t b_line_step;
} gemm_block;

/* Each element's terms are added in the order of the depth loops, whatever tile it falls in. */
#define gemm_multiply KIT_NAME(gemm_multiply)
void gemm_multiply(const gemm_block *block);

static inline int64_t gemm_padded(int64_t columns) {
    return kit_round_up(columns, VEC_WIDTH);
}

#endif
