#include "block.h"

/* The tile's arrays become registers only if every loop over them is unrolled. */
#define UNROLLED _Pragma("GCC unroll 8")

typedef struct tile {
    const float *a[GEMM_TILE_ROWS];
    float *c[GEMM_TILE_ROWS];
} tile;

typedef vec tile_sums[GEMM_TILE_ROWS][GEMM_TILE_VECTORS];

VEC_INLINE void add_run(const tile *at, int height, int width, gemm_loop run, int64_t a_offset,
                        const float *b, tile_sums sums) {
    int64_t b_offset = 0;
    int64_t left = run.count;
    do {
        vec b_row[GEMM_TILE_VECTORS];
        UNROLLED for (int v = 0; v < width; v++) {
            b_row[v] = vec_load(b + b_offset + v * VEC_WIDTH);
        }
        UNROLLED for (int row = 0; row < height; row++) {
            vec a = vec_splat(at->a[row][a_offset]);
            UNROLLED for (int v = 0; v < width; v++) {
                sums[row][v] = vec_fma(a, b_row[v], sums[row][v]);
            }
        }
        a_offset += run.a_step;
        b_offset += run.step;
    } while (--left > 0);
}

/* `last` is the number of columns in a row's last vector. */
VEC_INLINE void finish_tile(const gemm_block *block, const tile *at, int height, int width,
                            int last, tile_sums sums) {
    bool accumulate = block->accumulate;
    const float *bias = block->bias;
    UNROLLED for (int row = 0; row < height; row++) {
        float *c = at->c[row];
        const float *addend = accumulate ? c : bias;
        if (addend) {
            UNROLLED for (int v = 0; v < width; v++) {
                sums[row][v] +=
                    vec_load_upto(addend + v * VEC_WIDTH, v < width - 1 ? VEC_WIDTH : last);
            }
        }
        UNROLLED for (int v = 0; v < width; v++) {
            vec_store_upto(c + v * VEC_WIDTH, sums[row][v], v < width - 1 ? VEC_WIDTH : last);
        }
    }
}

VEC_INLINE void multiply_tile(const gemm_block *block, const tile *at, int height, int width) {
    const gemm_loop *depth = block->depth;
    tile_sums sums;
    UNROLLED for (int row = 0; row < height; row++) {
        UNROLLED for (int v = 0; v < width; v++) {
            sums[row][v] = vec_splat(0);
            __builtin_prefetch(at->c[row] + v * VEC_WIDTH, 1);
        }
    }
    for (int64_t outer = 0; outer < depth[2].count; outer++) {
        int64_t a_offset = outer * depth[2].a_step;
        int64_t b_offset = outer * depth[2].step;
        int64_t left = depth[1].count;
        do {
            add_run(at, height, width, depth[0], a_offset, block->b + b_offset, sums);
            a_offset += depth[1].a_step;
            b_offset += depth[1].step;
        } while (--left > 0);
    }
    finish_tile(block, at, height, width, (int)block->columns - (width - 1) * VEC_WIDTH, sums);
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
    static void multiply_##height##x##width(const gemm_block *block, const tile *at) {             \
        multiply_tile(block, at, height, width);                                                   \
    }
#define DEFINE_TILES(width) EACH_HEIGHT(DEFINE_TILE, width)
EACH_WIDTH(DEFINE_TILES)

typedef void (*tile_kernel)(const gemm_block *block, const tile *at);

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

/* The last two tiles share what is left, since a very low tile cannot keep the multipliers busy. */
static int next_height(int64_t rows_left) {
    if (rows_left >= 2 * GEMM_TILE_ROWS) {
        return GEMM_TILE_ROWS;
    }
    return (int)(rows_left > GEMM_TILE_ROWS ? (rows_left + 1) / 2 : rows_left);
}

void gemm_multiply(const gemm_block *block) {
    gemm_block simple = *block;
    simplify(block->rows, simple.rows);
    simplify(block->depth, simple.depth);
    if (block->depth[0].count == 0) {
        simple.depth[2].count = 0;
    }
    const tile_kernel *kernels = tile_kernels[(block->columns - 1) / VEC_WIDTH];
    const gemm_loop *rows = simple.rows;
    int64_t rows_left = rows[0].count * rows[1].count * rows[2].count;
    int height = next_height(rows_left);
    int filled = 0;
    tile at;
    for (int64_t outer = 0; outer < rows[2].count; outer++) {
        for (int64_t middle = 0; middle < rows[1].count; middle++) {
            const float *a = block->a + outer * rows[2].a_step + middle * rows[1].a_step;
            float *c = block->c + outer * rows[2].step + middle * rows[1].step;
            for (int64_t inner = 0; inner < rows[0].count; inner++) {
                at.a[filled] = a + inner * rows[0].a_step;
                at.c[filled] = c + inner * rows[0].step;
                if (++filled == height) {
                    kernels[height - 1](&simple, &at);
                    rows_left -= height;
                    height = next_height(rows_left);
                    filled = 0;
                }
            }
        }
    }
}
