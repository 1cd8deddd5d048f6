/* A kernel for another plugin's op: fc on OpenBLAS. Its priority is above the bundled kernels', so
 * it takes every node that query() accepts, and the others stay as they were. */
#include <oprun/helpers.h>

#include <cblas.h>
#include <limits.h>

enum {
    X,
    WEIGHT,
    BIAS,
};

enum {
    ROWS_PER_TASK = 128,
};

/* OpenBLAS's own threads would compete with oprun's, and their number would decide the rounding.
 * This holds for the whole process. OPENBLAS_NUM_THREADS=1 also keeps them from being started. */
static oprun_status init(const oprun_host *host, const char *options, void **out_instance,
                         oprun_error *error) {
    (void)host;
    if (*options) {
        return oprun_fail(error, OPRUN_INVALID, "it takes no options, but was given '%s'", options);
    }
    openblas_set_num_threads(1);
    *out_instance = NULL;
    return OPRUN_OK;
}

/* CBLAS counts in int, and refuses a leading dimension of 0. */
static bool query(const oprun_node *node, oprun_needs *out_needs) {
    (void)out_needs;
    int64_t weights = oprun_count(node->inputs[WEIGHT]);
    return weights > 0 && weights <= INT_MAX;
}

static int64_t row_count(const oprun_call *call) {
    return oprun_span(call->inputs[X], 0, call->inputs[X]->rank - 1);
}

/* The rows are cut by shape alone, so the number of threads changes no bit. */
static void multiply_rows(void *context, int64_t task, void *scratch) {
    (void)scratch;
    const oprun_call *call = context;
    const oprun_tensor *weight = call->inputs[WEIGHT];
    int width = (int)weight->dims[0];
    int depth = (int)weight->dims[1];
    int64_t first = task * ROWS_PER_TASK;
    int64_t rest = row_count(call) - first;
    int64_t rows = rest < ROWS_PER_TASK ? rest : ROWS_PER_TASK;
    const float *x = (const float *)call->inputs[X]->data + first * depth;
    float *y = (float *)call->outputs[0]->data + first * width;

    /* With beta = 0, BLAS does not read y, which is dirty. */
    cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasTrans, (int)rows, width, depth, 1, x, depth,
                weight->data, depth, 0, y, width);
    const float *bias = call->inputs[BIAS] ? call->inputs[BIAS]->data : NULL;
    bool has_relu = oprun_is_op(call->node, "fc_relu");
    for (int64_t row = 0; row < rows; row++, y += width) {
        for (int column = 0; column < width; column++) {
            float sum = bias ? y[column] + bias[column] : y[column];
            y[column] = has_relu && sum < 0 ? 0 : sum;
        }
    }
}

static oprun_status run(const oprun_call *call, oprun_error *error) {
    (void)error;
    int64_t tasks = (row_count(call) + ROWS_PER_TASK - 1) / ROWS_PER_TASK;
    call->parallel_for(call, tasks, multiply_rows, (void *)call);
    return OPRUN_OK;
}

#define KERNEL_FOR(op_name)                                                                        \
    (&(const oprun_kernel){.size = sizeof(oprun_kernel),                                           \
                           .priority = 100,                                                        \
                           .float_types = OPRUN_TYPE(OPRUN_F32),                                   \
                           .op = (op_name),                                                        \
                           .name = "sgemm",                                                        \
                           .query = query,                                                         \
                           .run = run})

/* Fusions come before kernels are chosen, and a bundled one turns relu(fc(...)) into fc_relu. */
OPRUN_PLUGIN(.name = "cblas_fc", .help = "an example of a replaced kernel", .init = init,
             .kernels = OPRUN_KERNELS(KERNEL_FOR("fc"), KERNEL_FOR("fc_relu")))
