/* The product as plain sums: floats in double, and integers exactly, wrapping on overflow. */
#include "matmul.h"

#include "kit/split.h"

typedef struct product {
    matmul_operand a;
    matmul_operand b;
    kit_walk walk;
} product;

static int64_t locate(const matmul_operand *operand, int64_t matrix, int64_t row, int64_t column) {
    return matrix * operand->rows * operand->columns + (operand->is_transposed
                                                            ? column * operand->rows + row
                                                            : row * operand->columns + column);
}

static void multiply_element(const oprun_call *call, const product *job, int64_t index) {
    const oprun_tensor *y = call->outputs[0];
    int64_t column = index % job->b.columns;
    int64_t row = index / job->b.columns % job->a.rows;
    int64_t matrix = index / job->b.columns / job->a.rows;
    int64_t a_matrix = kit_walk_offset(&job->walk, MATMUL_A, matrix);
    int64_t b_matrix = kit_walk_offset(&job->walk, MATMUL_B, matrix);
    double sum = 0;
    uint64_t exact = 0;
    for (int64_t level = 0; level < job->a.columns; level++) {
        int64_t in_a = locate(&job->a, a_matrix, row, level);
        int64_t in_b = locate(&job->b, b_matrix, level, column);
        if (oprun_is_float(y->type)) {
            sum +=
                oprun_load(call->inputs[MATMUL_A], in_a) * oprun_load(call->inputs[MATMUL_B], in_b);
        } else {
            exact += (uint64_t)oprun_load_integer(call->inputs[MATMUL_A], in_a) *
                     (uint64_t)oprun_load_integer(call->inputs[MATMUL_B], in_b);
        }
    }
    if (y->type == OPRUN_I64) {
        ((int64_t *)y->data)[index] = (int64_t)exact;
    } else {
        oprun_store(y, index, y->type == OPRUN_I32 ? (int32_t)exact : sum);
    }
}

static void multiply_range(const oprun_call *call, int64_t first, int64_t end, void *context) {
    for (int64_t index = first; index < end; index++) {
        multiply_element(call, context, index);
    }
}

static oprun_status run(const oprun_call *call, oprun_error *error) {
    (void)error;
    product job = {.a = matmul_operand_of(call->node, MATMUL_A),
                   .b = matmul_operand_of(call->node, MATMUL_B)};
    job.walk = matmul_walk(&job.a, &job.b);
    kit_for_ranges(call, oprun_count(call->outputs[0]), kit_divide_up(KIT_GRAIN, job.a.columns + 1),
                   multiply_range, &job);
    return OPRUN_OK;
}

const oprun_kernel matmul_reference = {KIT_REFERENCE_KERNEL("matmul"), .run = run};
