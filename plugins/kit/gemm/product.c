/* A task multiplies a block of rows by a strip of columns over one part of the depth. It packs what
 * it needs of B into its own scratch, so the whole product is one parallel_for, or two if the depth
 * is split. */
#include "product.h"

#include "pack.h"
#include "sums.h"

enum {
    /* The rows of B in one pass, over which a tile stays in its registers. */
    PASS_DEPTH = 256,
    /* Rows share the cost of packing B, so blocks shrink only for want of tasks. */
    MOST_ROWS = 384,
    LEAST_ROWS = 48,
    FEW_TASKS = 4,
    /* The depth is split toward this many tasks, while adding up the parts stays cheap. */
    MANY_TASKS = 64,
    LEAST_PART_DEPTH = 384,
    /* Multiply-adds that are worth handing to another thread. */
    LEAST_TASK_WORK = 1 << 17,
    /* Up to here, transposing B costs more than dot products with its stored rows lose. */
    MOST_DOT_ROWS = 4,
    DOT_COLUMNS = 4,
};

typedef struct product {
    gemm_shape shape;
    int64_t block_rows;
    int64_t row_blocks;
    int64_t strips;
    int64_t part_depth;
    int64_t parts;

    const oprun_call *call;
    const float *a;
    const float *b;
    gemm_ending ending;
} product;

/* One task's share; `c` is its corner of the output, or of its part in the workspace. */
typedef struct share {
    int64_t row, rows;
    int64_t column, columns;
    int64_t level, depth;
    const float *bias;
    float *c;
} share;

static product product_of(const gemm_shape *shape) {
    product work = {.shape = *shape, .strips = kit_divide_up(shape->columns, GEMM_STRIP)};
    work.row_blocks = kit_divide_up(shape->rows, MOST_ROWS);
    int64_t parts =
        kit_min(MANY_TASKS / (work.row_blocks * work.strips), shape->depth / LEAST_PART_DEPTH);
    work.part_depth = gemm_padded(kit_divide_up(shape->depth, kit_max(parts, 1)));
    work.parts = kit_divide_up(shape->depth, work.part_depth);

    int64_t row_work = gemm_padded(kit_min(shape->columns, GEMM_STRIP)) * work.part_depth;
    int64_t least_rows = kit_max(LEAST_ROWS, LEAST_TASK_WORK / row_work);
    int64_t blocks = kit_min(FEW_TASKS / (work.strips * work.parts), shape->rows / least_rows);
    work.block_rows = kit_divide_up(shape->rows, kit_max(blocks, work.row_blocks));
    work.row_blocks = kit_divide_up(shape->rows, work.block_rows);
    return work;
}

void gemm_product_needs(const gemm_shape *shape, oprun_needs *out_needs) {
    int64_t parts = product_of(shape).parts;
    out_needs->workspace_bytes =
        parts > 1 ? parts * shape->rows * shape->columns * sizeof(float) : 0;
    out_needs->scratch_bytes = sizeof(float) * PASS_DEPTH * GEMM_PANEL;
}

/* What a share reads of A and of B, as they are stored. */
static gemm_matrix a_of(const product *work, const share *pass) {
    const gemm_shape *shape = &work->shape;
    if (shape->a_transposed) {
        const float *a = work->a + pass->level * shape->rows + pass->row;
        return (gemm_matrix){a, pass->depth, pass->rows, shape->rows};
    }
    const float *a = work->a + pass->row * shape->depth + pass->level;
    return (gemm_matrix){a, pass->rows, pass->depth, shape->depth};
}

static gemm_matrix b_of(const product *work, const share *pass) {
    const gemm_shape *shape = &work->shape;
    if (shape->b_transposed) {
        const float *b = work->b + pass->column * shape->depth + pass->level;
        return (gemm_matrix){b, pass->columns, pass->depth, shape->depth};
    }
    const float *b = work->b + pass->level * shape->columns + pass->column;
    return (gemm_matrix){b, pass->depth, pass->columns, shape->columns};
}

/* Points the block at B, packed if that is needed or pays. */
static void provide_b(const product *work, const share *pass, float *panel, gemm_block *block) {
    gemm_matrix b = b_of(work, pass);
    if (work->shape.b_transposed) {
        gemm_pack_transposed(b, panel);
        block->b = panel;
        block->depth[0].step = gemm_padded(pass->columns);
    } else {
        block->b = gemm_provide_panel(b, pass->rows, panel, &block->depth[0].step);
    }
}

/* The same rows and columns, for at most one pass of the depth after `done`. */
static share pass_of(const share *own, int64_t done) {
    share pass = *own;
    pass.level += done;
    pass.depth = kit_min(PASS_DEPTH, own->depth - done);
    return pass;
}

static void multiply_by_panels(const product *work, const share *own, float *panel) {
    const gemm_shape *shape = &work->shape;
    for (int64_t done = 0; done < own->depth; done += PASS_DEPTH) {
        gemm_upcoming upcoming = {0};
        if (done + PASS_DEPTH < own->depth) {
            share next = pass_of(own, done + PASS_DEPTH);
            gemm_expect(&upcoming, b_of(work, &next));
            gemm_expect(&upcoming, a_of(work, &next));
        }
        for (int64_t column = 0; column < own->columns; column += GEMM_PANEL) {
            share pass = pass_of(own, done);
            pass.column += column;
            pass.columns = kit_min(GEMM_PANEL, own->columns - column);
            gemm_block block = {
                .a = a_of(work, &pass).data,
                .c = own->c + column,
                .columns = pass.columns,
                .rows = {{pass.rows, shape->a_transposed ? 1 : shape->depth, shape->columns}},
                .depth = {{pass.depth, shape->a_transposed ? shape->rows : 1, 0}},
                .accumulate = done > 0,
                .bias = own->bias ? own->bias + column : NULL,
                .upcoming = &upcoming,
            };
            provide_b(work, &pass, panel, &block);
            gemm_multiply(&block);
        }
    }
}

static void dot_products(const float *a, const float *const *b, int64_t depth, float *out_sums) {
    vec sums[DOT_COLUMNS] = {{0}};
    for (int64_t level = 0; level < depth; level += VEC_WIDTH) {
        vec factor = vec_load_upto(a + level, depth - level);
        GEMM_UNROLLED
        for (int i = 0; i < DOT_COLUMNS; i++) {
            sums[i] = vec_fma(factor, vec_load_upto(b[i] + level, depth - level), sums[i]);
        }
    }
    GEMM_UNROLLED
    for (int i = 0; i < DOT_COLUMNS; i++) {
        out_sums[i] = vec_sum(sums[i]);
    }
}

static void multiply_by_dots(const product *work, const share *own) {
    const gemm_shape *shape = &work->shape;
    for (int64_t column = 0; column < own->columns; column += DOT_COLUMNS) {
        int64_t count = kit_min(DOT_COLUMNS, own->columns - column);
        const float *b[DOT_COLUMNS];
        for (int i = 0; i < DOT_COLUMNS; i++) {
            int64_t stored_row = own->column + column + kit_min(i, count - 1);
            b[i] = work->b + stored_row * shape->depth + own->level;
        }
        for (int64_t row = 0; row < own->rows; row++) {
            float sums[DOT_COLUMNS];
            dot_products(work->a + (own->row + row) * shape->depth + own->level, b, own->depth,
                         sums);
            for (int64_t i = 0; i < count; i++) {
                own->c[row * shape->columns + column + i] =
                    sums[i] + (own->bias ? own->bias[column + i] : 0);
            }
        }
    }
}

/* Applies the ending's cuts to `rows` runs of `count` elements of C, and announces them. */
static void finish(const product *work, int64_t first, int64_t count, int64_t rows) {
    const float *gate = work->ending.gate;
    bool relu = work->ending.relu;
    float *c = work->call->outputs[0]->data;
    int64_t stride = work->shape.columns;
    ivec infinite = {0};
    for (int64_t row = 0; row < rows && (relu || gate); row++) {
        int64_t end = first + row * stride + count;
        for (int64_t at = end - count; at < end; at += VEC_WIDTH) {
            vec value = vec_load_upto(c + at, end - at);
            /* Even an infinity that arrived as such must raise a flag, for the checker to see. */
            infinite |= (ivec)(value * 0);
            value = relu ? vec_relu(value) : value;
            if (gate) {
                value = vec_select(vec_load_upto(gate + at, end - at) <= 0, vec_splat(0), value);
            }
            vec_store_upto(c + at, value, end - at);
        }
    }
    volatile ivec kept = infinite;
    (void)kept;
    oprun_wrote_rows(work->call, 0, first, count, rows, rows > 1 ? stride : count);
}

static void finish_range(const oprun_call *call, int64_t first, int64_t end, void *context) {
    (void)call;
    finish(context, first, end - first, 1);
}

static void multiply_share(void *context, int64_t index, void *scratch) {
    const product *work = context;
    const gemm_shape *shape = &work->shape;
    int64_t part = index / work->strips / work->row_blocks;
    share own = {
        .row = index / work->strips % work->row_blocks * work->block_rows,
        .column = index % work->strips * GEMM_STRIP,
        .level = part * work->part_depth,
    };
    own.rows = kit_min(work->block_rows, shape->rows - own.row);
    own.columns = kit_min(GEMM_STRIP, shape->columns - own.column);
    own.depth = kit_min(work->part_depth, shape->depth - own.level);
    own.bias = work->ending.bias && part == 0 ? work->ending.bias + own.column : NULL;
    int64_t corner = (part * shape->rows + own.row) * shape->columns + own.column;
    float *parts = work->parts > 1 ? work->call->workspace : work->call->outputs[0]->data;
    own.c = parts + corner;

    if (shape->rows <= MOST_DOT_ROWS && shape->b_transposed && !shape->a_transposed) {
        multiply_by_dots(work, &own);
    } else {
        multiply_by_panels(work, &own, scratch);
    }
    if (work->parts == 1) {
        finish(work, corner, own.columns, own.rows);
    }
}

void gemm_product(const oprun_call *call, const gemm_shape *shape, const float *a, const float *b,
                  const gemm_ending *ending) {
    product work = product_of(shape);
    work.call = call;
    work.a = a;
    work.b = b;
    work.ending = ending ? *ending : (gemm_ending){0};
    call->parallel_for(call, work.parts * work.row_blocks * work.strips, multiply_share, &work);
    if (work.parts > 1) {
        gemm_add_parts_then(call, work.parts, finish_range, &work);
    }
}
