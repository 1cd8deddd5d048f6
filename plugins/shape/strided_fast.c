/* The fast kernel of the strided ops. If x and y are contiguous along different axes, those span
 * matrices, which are transposed in registers. Otherwise y is written row by row. */
#include "kit/vec_zip.h"
#include "strided.h"

enum {
    PANEL_EDGE = 128, /* a panel of this many rows and columns is one grain */
    LONG_ROW = 64,    /* from here on, doubling fills a row faster than single stores do */
};

/* Rows and columns are y's: element (row, column) comes from x[column * x_step + row]. */
typedef struct matrices {
    int64_t start;
    kit_walk others; /* from one matrix to the next */
    int64_t rows;
    int64_t columns;
    int64_t x_step;
    int64_t y_step;
    int64_t panel_rows;
    int64_t panel_columns;
} matrices;

VEC_INLINE void transpose_tile(const float *x, int64_t x_step, float *y, int64_t y_step,
                               int64_t rows, int64_t columns) {
    vec tile[VEC_WIDTH];
#pragma GCC unroll 16
    for (int column = 0; column < VEC_WIDTH; column++) {
        tile[column] = column < columns ? vec_load_upto(x + column * x_step, rows) : vec_splat(0);
    }
    vec_interleave(tile, VEC_WIDTH);
#pragma GCC unroll 16
    for (int row = 0; row < VEC_WIDTH; row++) {
        if (row < rows) {
            vec_store_upto(y + row * y_step, tile[row], columns);
        }
    }
}

/* Up to four columns that fill y's rows, as an image's colors do, need a quarter of a tile. Each
 * store runs over into the next one's place, so the last rows are left; returns how many are not.
 */
static int64_t interleave_rows(const float *x, int64_t x_step, float *y, int64_t rows,
                               int columns) {
    ivec squeeze = {0};
    for (int lane = 0; lane < columns * VEC_WIDTH / 4; lane++) {
        squeeze[lane] = lane / columns * 4 + lane % columns;
    }
    int64_t row = 0;
    for (; row + 2 * VEC_WIDTH <= rows; row += VEC_WIDTH) {
        vec tile[4];
#pragma GCC unroll 4
        for (int column = 0; column < 4; column++) {
            tile[column] = vec_load(x + kit_min(column, columns - 1) * x_step + row);
        }
        vec_interleave(tile, 4);
#pragma GCC unroll 4
        for (int part = 0; part < 4; part++) {
            vec_store(y + (row + part * VEC_WIDTH / 4) * columns, vec_permute(tile[part], squeeze));
        }
    }
    return row;
}

static void transpose_panel(const float *x, int64_t x_step, float *y, int64_t y_step, int64_t rows,
                            int64_t columns) {
    bool is_thin = columns <= 4 && columns == y_step;
    int64_t done = is_thin ? interleave_rows(x, x_step, y, rows, (int)columns) : 0;
    for (int64_t row = done; row < rows; row += VEC_WIDTH) {
        for (int64_t column = 0; column < columns; column += VEC_WIDTH) {
            const float *source = x + column * x_step + row;
            float *target = y + row * y_step + column;
            if (row + VEC_WIDTH <= rows && column + VEC_WIDTH <= columns) {
                transpose_tile(source, x_step, target, y_step, VEC_WIDTH, VEC_WIDTH);
            } else {
                transpose_tile(source, x_step, target, y_step, rows - row, columns - column);
            }
        }
    }
}

static void transpose_half_panel(const uint16_t *x, int64_t x_step, uint16_t *y, int64_t y_step,
                                 int64_t rows, int64_t columns) {
    for (int64_t row = 0; row < rows; row++) {
        for (int64_t column = 0; column < columns; column++) {
            y[row * y_step + column] = x[column * x_step + row];
        }
    }
}

static void transpose_panels(const oprun_call *call, int64_t first, int64_t end, void *context) {
    const matrices *all = context;
    const void *x = call->inputs[0]->data;
    void *y = call->outputs[0]->data;
    int64_t across = kit_divide_up(all->columns, all->panel_columns);
    int64_t down = kit_divide_up(all->rows, all->panel_rows);
    for (int64_t panel = first; panel < end; panel++) {
        int64_t matrix = panel / across / down;
        int64_t row = panel / across % down * all->panel_rows;
        int64_t column = panel % across * all->panel_columns;
        int64_t rows = kit_min(all->panel_rows, all->rows - row);
        int64_t columns = kit_min(all->panel_columns, all->columns - column);
        int64_t in_x =
            all->start + kit_walk_offset(&all->others, 0, matrix) + column * all->x_step + row;
        int64_t in_y = kit_walk_offset(&all->others, 1, matrix) + row * all->y_step + column;
        if (oprun_is_half(call->inputs[0]->type)) {
            transpose_half_panel((const uint16_t *)x + in_x, all->x_step, (uint16_t *)y + in_y,
                                 all->y_step, rows, columns);
        } else {
            transpose_panel((const float *)x + in_x, all->x_step, (float *)y + in_y, all->y_step,
                            rows, columns);
        }
        if (columns == all->y_step) {
            oprun_wrote(call, 0, in_y, rows * columns);
        } else {
            oprun_wrote_rows(call, 0, in_y, columns, rows, all->y_step);
        }
    }
}

/* A narrow matrix gets long panels, so that each is still about a grain. */
static int64_t panel_edge(int64_t length, int64_t other_length) {
    return kit_min(length, kit_round_up(KIT_GRAIN / kit_min(other_length, PANEL_EDGE), VEC_WIDTH));
}

/* `loop` is the one that runs along x's memory. */
static void transpose_all(const oprun_call *call, const strided *source, int32_t loop) {
    const kit_walk *walk = &source->walk;
    matrices all = {
        .start = source->start,
        .others = *walk,
        .rows = walk->counts[loop],
        .columns = walk->counts[0],
        .x_step = walk->steps[0][0],
        .y_step = walk->steps[1][loop],
        .panel_rows = panel_edge(walk->counts[loop], walk->counts[0]),
        .panel_columns = panel_edge(walk->counts[0], walk->counts[loop]),
    };
    all.others.counts[0] = 1;
    all.others.counts[loop] = 1;
    int64_t panels = oprun_count(call->outputs[0]) / (all.rows * all.columns) *
                     kit_divide_up(all.rows, all.panel_rows) *
                     kit_divide_up(all.columns, all.panel_columns);
    int64_t grain = kit_divide_up(KIT_GRAIN, all.panel_rows * all.panel_columns);
    kit_for_ranges(call, panels, grain, transpose_panels, &all);
}

VEC_INLINE void pick_elements(char *y, const char *x, int64_t step, int64_t count, int64_t bytes) {
    for (int64_t index = 0; index < count; index++) {
        memcpy(y + index * bytes, x + index * step * bytes, (size_t)bytes);
    }
}

static void copy_row(char *y, const char *x, int64_t step, int64_t count, int64_t bytes) {
    if (step == 1) {
        memcpy(y, x, (size_t)(count * bytes));
    } else if (step == 0 && count > LONG_ROW) {
        repeat_element(y, x, count, bytes);
    } else if (bytes == 4) {
        pick_elements(y, x, step, count, 4);
    } else if (bytes == 8) {
        pick_elements(y, x, step, count, 8);
    } else if (bytes == 2) {
        pick_elements(y, x, step, count, 2);
    } else {
        pick_elements(y, x, step, count, 1);
    }
}

static void copy_rows(const oprun_call *call, int64_t first, int64_t end, void *context) {
    const strided *source = context;
    const kit_walk *walk = &source->walk;
    const int64_t *steps = walk->steps[0];
    const char *x = call->inputs[0]->data;
    char *y = call->outputs[0]->data;
    int64_t bytes = (int64_t)oprun_type_bytes(call->outputs[0]->type);
    /* The two inner loops are counted, so that only the outer ones cost divisions. */
    for (int64_t index = first; index < end;) {
        int64_t column = index % walk->counts[0];
        int64_t from = source->start + kit_walk_offset(walk, 0, index - column);
        int64_t row = index / walk->counts[0] % walk->counts[1];
        for (; row < walk->counts[1] && index < end; row++, column = 0, from += steps[1]) {
            int64_t count = kit_min(walk->counts[0] - column, end - index);
            copy_row(y + index * bytes, x + (from + column * steps[0]) * bytes, steps[0], count,
                     bytes);
            index += count;
        }
    }
    oprun_wrote(call, 0, first, end - first);
}

/* The loop that runs along x's memory if tiles can be transposed over it; else 0. */
static int32_t loop_across(const kit_walk *walk, int32_t type) {
    bool has_tiles = oprun_type_bytes(type) == sizeof(float) || oprun_is_half(type);
    for (int32_t loop = 1; has_tiles && walk->steps[0][0] != 0 && loop < walk->depth; loop++) {
        if (walk->steps[0][loop] == 1) {
            return loop;
        }
    }
    return 0;
}

static oprun_status run(const oprun_call *call, oprun_error *error) {
    (void)error;
    const oprun_tensor *y = call->outputs[0];
    if (oprun_count(y) == 0 || y->data == call->inputs[0]->data) {
        return OPRUN_OK;
    }
    strided source = strided_of(call->node);
    int32_t loop = loop_across(&source.walk, y->type);
    if (loop > 0) {
        transpose_all(call, &source, loop);
    } else {
        kit_for_ranges(call, oprun_count(y), KIT_GRAIN, copy_rows, &source);
    }
    return OPRUN_OK;
}

#define FAST(op)                                                                                   \
    const oprun_kernel KIT_NAME(op##_fast) = {KIT_FAST_KERNEL_FOR(#op, 0), .query = strided_query, \
                                              .run = run}

FAST(transpose);
FAST(copy);
FAST(expand);
FAST(slice);
FAST(strided_slice);
FAST(split);
