#include "sums.h"

#include "block.h"

enum {
    /* Vectors summed side by side, to hide the latency of an addition. */
    STRIP_VECTORS = 4,
    STRIP = STRIP_VECTORS * VEC_WIDTH,
    /* Keeps the parts of a column sum small beside its input. */
    LEAST_ROWS_PER_PART = 128,
};

static void sum_rows(const float *matrix, int64_t rows, int64_t columns, int64_t stride,
                     float *out_sums) {
    int64_t column = 0;
    for (; column + STRIP <= columns; column += STRIP) {
        vec sums[STRIP_VECTORS] = {{0}};
        for (int64_t row = 0; row < rows; row++) {
            GEMM_UNROLLED
            for (int v = 0; v < STRIP_VECTORS; v++) {
                sums[v] += vec_load(matrix + row * stride + column + v * VEC_WIDTH);
            }
        }
        GEMM_UNROLLED
        for (int v = 0; v < STRIP_VECTORS; v++) {
            vec_store(out_sums + column + v * VEC_WIDTH, sums[v]);
        }
    }
    for (; column < columns; column += VEC_WIDTH) {
        vec sum = vec_splat(0);
        for (int64_t row = 0; row < rows; row++) {
            sum += vec_load_upto(matrix + row * stride + column, columns - column);
        }
        vec_store_upto(out_sums + column, sum, columns - column);
    }
}

typedef struct adding {
    int64_t parts;
    kit_range_task finish;
    void *context;
} adding;

static void add_parts_range(const oprun_call *call, int64_t first, int64_t end, void *context) {
    const adding *job = context;
    const oprun_tensor *total = call->outputs[0];
    sum_rows((const float *)call->workspace + first, job->parts, end - first, oprun_count(total),
             (float *)total->data + first);
    job->finish(call, first, end, job->context);
}

void gemm_add_parts_then(const oprun_call *call, int64_t parts, kit_range_task finish,
                         void *context) {
    int64_t grain = kit_round_up(kit_divide_up(2 * KIT_GRAIN, parts), STRIP);
    adding job = {parts, finish, context};
    kit_for_ranges(call, oprun_count(call->outputs[0]), grain, add_parts_range, &job);
}

static void announce(const oprun_call *call, int64_t first, int64_t end, void *context) {
    (void)context;
    oprun_wrote(call, 0, first, end - first);
}

void gemm_add_parts(const oprun_call *call, int64_t parts) {
    gemm_add_parts_then(call, parts, announce, NULL);
}

typedef struct column_sums {
    int64_t rows;
    int64_t columns;
    int64_t rows_per_part;
    int64_t parts;
} column_sums;

static column_sums column_sums_of(const oprun_node *node) {
    column_sums sums = {.columns = oprun_count(node->outputs[0])};
    sums.rows = oprun_count(node->inputs[0]) / sums.columns;
    sums.rows_per_part = kit_max(LEAST_ROWS_PER_PART, KIT_GRAIN / gemm_padded(sums.columns));
    sums.parts = kit_divide_up(sums.rows, sums.rows_per_part);
    return sums;
}

bool gemm_column_sums_query(const oprun_node *node, oprun_needs *out_needs) {
    if (oprun_count(node->inputs[0]) == 0) {
        return false;
    }
    column_sums sums = column_sums_of(node);
    out_needs->workspace_bytes = sums.parts > 1 ? sums.parts * oprun_bytes(node->outputs[0]) : 0;
    return true;
}

static void sum_part(const oprun_call *call, int64_t first, int64_t end, void *context) {
    const column_sums *sums = context;
    float *parts = sums->parts > 1 ? call->workspace : call->outputs[0]->data;
    sum_rows((const float *)call->inputs[0]->data + first * sums->columns, end - first,
             sums->columns, sums->columns, parts + first / sums->rows_per_part * sums->columns);
}

oprun_status gemm_column_sums_run(const oprun_call *call, oprun_error *error) {
    (void)error;
    column_sums sums = column_sums_of(call->node);
    kit_for_ranges(call, sums.rows, sums.rows_per_part, sum_part, &sums);
    if (sums.parts > 1) {
        gemm_add_parts(call, sums.parts);
    }
    return OPRUN_OK;
}
