#include "block.h"

enum {
    /* Lines fetched ahead, and the steps of depth between fetches: about what memory delivers. */
    FETCH_LINES = 4,
    FETCH_PERIOD = 4,
    MOST_BURST_LINES = 64,
    BATCH_ROWS = 48 * GEMM_TILE_ROWS,
};

/* Where each row starts in A and in C. */
typedef struct tile {
    const float *const *a;
    float *const *c;
} tile;

typedef vec tile_sums[GEMM_TILE_ROWS][GEMM_TILE_VECTORS];

/* The queue must not be empty. */
VEC_INLINE void fetch_some(gemm_upcoming *upcoming) {
    gemm_matrix *matrix = upcoming->queue;
    int64_t column = upcoming->column;
    if (column + FETCH_LINES * GEMM_LINE <= matrix->columns) {
        GEMM_UNROLLED
        for (int line = 0; line < FETCH_LINES; line++) {
            __builtin_prefetch(matrix->data + column + line * GEMM_LINE, 0, 2);
        }
    } else {
        for (int64_t at = column; at < matrix->columns; at += GEMM_LINE) {
            __builtin_prefetch(matrix->data + at, 0, 2);
        }
    }
    upcoming->column = column + FETCH_LINES * GEMM_LINE;
    if (upcoming->column < matrix->columns) {
        return;
    }
    upcoming->column = 0;
    if (--matrix->rows > 0) {
        matrix->data += matrix->stride;
    } else {
        matrix[0] = matrix[1];
        matrix[1] = matrix[2];
        matrix[2] = matrix[3];
    }
}

void gemm_fetch(gemm_upcoming *upcoming, int64_t lines) {
    while (lines > 0 && upcoming->queue[0].rows > 0) {
        lines -= kit_min(FETCH_LINES,
                         kit_divide_up(upcoming->queue[0].columns - upcoming->column, GEMM_LINE));
        fetch_some(upcoming);
    }
}

VEC_INLINE void add_step(const float *const *a_rows, int height, int width, int64_t a_offset,
                         const float *b, int64_t line_step, tile_sums sums) {
    vec b_row[GEMM_TILE_VECTORS];
    GEMM_UNROLLED
    for (int v = 0; v < width; v++) {
        int column = v * VEC_WIDTH;
        b_row[v] = vec_load(b + column / GEMM_LINE * line_step + column % GEMM_LINE);
    }
    GEMM_UNROLLED
    for (int row = 0; row < height; row++) {
        vec a = vec_splat(a_rows[row][a_offset]);
        GEMM_UNROLLED
        for (int v = 0; v < width; v++) {
            sums[row][v] = vec_fma(a, b_row[v], sums[row][v]);
        }
    }
}

VEC_INLINE void add_run(const float *const *a_rows, int height, int width, gemm_loop run,
                        int64_t a_offset, const float *b, int64_t line_step,
                        gemm_upcoming *upcoming, tile_sums sums) {
    int64_t b_offset = 0;
    int64_t left = run.count;
    for (; upcoming && left > FETCH_PERIOD && upcoming->queue[0].rows > 0; left -= FETCH_PERIOD) {
        fetch_some(upcoming);
        /* Unrolled, this was measured to be up to a tenth slower. */
#pragma GCC unroll 1
        for (int step = 0; step < FETCH_PERIOD; step++) {
            add_step(a_rows, height, width, a_offset, b + b_offset, line_step, sums);
            a_offset += run.a_step;
            b_offset += run.step;
        }
    }
    do {
        add_step(a_rows, height, width, a_offset, b + b_offset, line_step, sums);
        a_offset += run.a_step;
        b_offset += run.step;
    } while (--left > 0);
}

/* `last` is the number of columns in a row's last vector. */
VEC_INLINE void store_tile(tile at, int height, int width, int last, tile_sums sums) {
    GEMM_UNROLLED
    for (int row = 0; row < height; row++) {
        float *c = at.c[row];
        GEMM_UNROLLED
        for (int v = 0; v < width; v++) {
            vec_store_upto(c + v * VEC_WIDTH, sums[row][v], v < width - 1 ? VEC_WIDTH : last);
        }
    }
}

VEC_INLINE void finish_tile(const gemm_block *block, tile at, int height, int width, int last,
                            tile_sums sums) {
    if (block->accumulate || block->bias) {
        GEMM_UNROLLED
        for (int row = 0; row < height; row++) {
            const float *addend = block->accumulate ? at.c[row] : block->bias;
            GEMM_UNROLLED
            for (int v = 0; v < width; v++) {
                sums[row][v] +=
                    vec_load_upto(addend + v * VEC_WIDTH, v < width - 1 ? VEC_WIDTH : last);
            }
        }
    }
    store_tile(at, height, width, last, sums);
}

VEC_INLINE void multiply_tile(const gemm_block *block, tile at, int height, int width,
                              gemm_upcoming *upcoming) {
    const gemm_loop *depth = block->depth;
    const float *a_rows[GEMM_TILE_ROWS]; /* a copy, which no store can touch, stays in registers */
    tile_sums sums;
    GEMM_UNROLLED
    for (int row = 0; row < height; row++) {
        a_rows[row] = at.a[row];
        GEMM_UNROLLED
        for (int v = 0; v < width; v++) {
            sums[row][v] = vec_splat(0);
            __builtin_prefetch(at.c[row] + v * VEC_WIDTH, 1);
        }
    }
    for (int64_t outer = 0; outer < depth[2].count; outer++) {
        int64_t a_offset = outer * depth[2].a_step;
        int64_t b_offset = outer * depth[2].step;
        int64_t left = depth[1].count;
        do {
            add_run(a_rows, height, width, depth[0], a_offset, block->b + b_offset,
                    block->b_line_step, upcoming, sums);
            a_offset += depth[1].a_step;
            b_offset += depth[1].step;
        } while (--left > 0);
    }
    int last = (int)block->columns - (width - 1) * VEC_WIDTH;
    if (last >= VEC_WIDTH) {
        finish_tile(block, at, height, width, VEC_WIDTH, sums);
    } else {
        finish_tile(block, at, height, width, last, sums);
    }
}

VEC_INLINE void multiply_tiles(const gemm_block *block, tile at, int count, int height, int width) {
    for (int i = 0; i < count; i++) {
        multiply_tile(block, (tile){at.a + i * height, at.c + i * height}, height, width, NULL);
    }
}

/* One function for each height and width of a tile. */
#if VEC_REGISTERS == 32
#define EACH_WIDTH(action) action(1) action(2) action(3) action(4)
#else
#define EACH_WIDTH(action) action(1) action(2)
#endif
#define EACH_HEIGHT(action, width)                                                                 \
    action(1, width) action(2, width) action(3, width) action(4, width) action(5, width)           \
        action(6, width)

#define DEFINE_TILE(height, width)                                                                 \
    static void multiply_##height##x##width(const gemm_block *block, tile at, int count) {         \
        multiply_tiles(block, at, count, height, width);                                           \
    }
#define DEFINE_TILES(width) EACH_HEIGHT(DEFINE_TILE, width)
EACH_WIDTH(DEFINE_TILES)

/* Does whole tiles, up to `count`, for as long as there is something to fetch; returns how many. */
static __attribute__((noinline)) int multiply_and_fetch(const gemm_block *block, tile at,
                                                        int count) {
    gemm_upcoming *upcoming = block->upcoming;
    int done = 0;
    for (; upcoming && upcoming->queue[0].rows > 0 && done < count; done++) {
        tile next = {at.a + done * GEMM_TILE_ROWS, at.c + done * GEMM_TILE_ROWS};
        multiply_tile(block, next, GEMM_TILE_ROWS, GEMM_TILE_VECTORS, upcoming);
    }
    return done;
}

typedef void (*tile_kernel)(const gemm_block *block, tile at, int count);

#define LIST_TILE(height, width) multiply_##height##x##width,
#define LIST_TILES(width) {EACH_HEIGHT(LIST_TILE, width)},
static const tile_kernel tile_kernels[GEMM_TILE_VECTORS][GEMM_TILE_ROWS] = {EACH_WIDTH(LIST_TILES)};

/* The same nest with the longest inner loops: single passes are dropped, a loop that carries on
 * where the one inside it ends is merged with it, and the nest is filled up with single passes. */
static void simplify(const gemm_loop *loops, gemm_loop *out_loops) {
    int kept = 0;
    for (int i = 0; i < GEMM_LOOPS; i++) {
        out_loops[i] = (gemm_loop){.count = 1};
        if (loops[i].count <= 1) {
            continue;
        }
        gemm_loop *inner = &out_loops[kept > 0 ? kept - 1 : 0];
        if (kept > 0 && loops[i].a_step == inner->count * inner->a_step &&
            loops[i].step == inner->count * inner->step) {
            inner->count *= loops[i].count;
        } else {
            out_loops[kept++] = loops[i];
        }
    }
}

/* Rows whose addresses have been worked out, a batch at a time. */
typedef struct row_list {
    int count;
    const float *a[BATCH_ROWS];
    float *c[BATCH_ROWS];
} row_list;

static tile tile_at(const row_list *rows, int row) {
    return (tile){rows->a + row, rows->c + row};
}

/* The tiles that do not fetch as they go are preceded by a burst. */
static void fetch_for_tile(const gemm_block *block) {
    const gemm_loop *depth = block->depth;
    if (block->upcoming) {
        gemm_fetch(block->upcoming,
                   kit_min(depth[0].count * depth[1].count * depth[2].count / 2, MOST_BURST_LINES));
    }
}

static void multiply_rows(const gemm_block *block, const row_list *rows) {
    /* A very low tile cannot keep the multipliers busy, so the last two share what is left. */
    int rest = rows->count % GEMM_TILE_ROWS;
    if (rest > 0 && rows->count > GEMM_TILE_ROWS) {
        rest += GEMM_TILE_ROWS;
    }
    int whole = (rows->count - rest) / GEMM_TILE_ROWS;
    int done =
        block->columns == GEMM_PANEL ? multiply_and_fetch(block, tile_at(rows, 0), whole) : 0;
    const tile_kernel *kernels = tile_kernels[(block->columns - 1) / VEC_WIDTH];
    for (; done < whole && block->upcoming && block->upcoming->queue[0].rows > 0; done++) {
        fetch_for_tile(block);
        kernels[GEMM_TILE_ROWS - 1](block, tile_at(rows, done * GEMM_TILE_ROWS), 1);
    }
    if (done < whole) {
        kernels[GEMM_TILE_ROWS - 1](block, tile_at(rows, done * GEMM_TILE_ROWS), whole - done);
    }
    while (rest > 0) {
        int height = rest > GEMM_TILE_ROWS ? (rest + 1) / 2 : rest;
        fetch_for_tile(block);
        kernels[height - 1](block, tile_at(rows, rows->count - rest), 1);
        rest -= height;
    }
}

void gemm_multiply(const gemm_block *block) {
    gemm_block simple = *block;
    simple.b_line_step = block->b_line_step != 0 ? block->b_line_step : GEMM_LINE;
    simplify(block->rows, simple.rows);
    simplify(block->depth, simple.depth);
    if (block->depth[0].count == 0) {
        simple.depth[2].count = 0;
    }
    const gemm_loop *loops = simple.rows;
    gemm_loop run = loops[0];
    row_list rows;
    int count = 0;
    for (int64_t outer = 0; outer < loops[2].count; outer++) {
        for (int64_t middle = 0; middle < loops[1].count; middle++) {
            const float *a = block->a + outer * loops[2].a_step + middle * loops[1].a_step;
            float *c = block->c + outer * loops[2].step + middle * loops[1].step;
            for (int64_t inner = 0; inner < run.count; inner++) {
                rows.a[count] = a + inner * run.a_step;
                rows.c[count] = c + inner * run.step;
                if (++count == BATCH_ROWS) {
                    rows.count = count;
                    multiply_rows(&simple, &rows);
                    count = 0;
                }
            }
        }
    }
    rows.count = count;
    multiply_rows(&simple, &rows);
}
