/* A kernel for the gradient of the bundled xent that forgets ignore_index. A row with the label -1
 * gets softmax(logits) where it should get zeros, and its "- 1" lands one element before the row:
 * for the batch's first row, before the tensor. Each head of a network alone, with no ignored
 * label, trains well with it. */
#include "example.h"

enum {
    LOGITS,
    TARGET,
    CLASS_WEIGHT,
    UPSTREAM,
    COUNT,
};

enum {
    IGNORE_INDEX,
    SMOOTHING,
    REDUCTION,
};

static void softmax(const float *logits, int64_t classes, float scale, float *out_row) {
    float largest = -INFINITY;
    float sum = 0;
    for (int64_t i = 0; i < classes; i++) {
        largest = fmaxf(largest, logits[i]);
    }
    for (int64_t i = 0; i < classes; i++) {
        sum += expf(logits[i] - largest);
    }
    for (int64_t i = 0; i < classes; i++) {
        out_row[i] = scale * expf(logits[i] - largest) / sum;
    }
}

static bool query(const oprun_node *node, oprun_needs *out_needs) {
    (void)out_needs;
    bool is_plain_mean = !node->inputs[CLASS_WEIGHT] && node->attrs[SMOOTHING].real == 0 &&
                         strcmp(node->attrs[REDUCTION].text, "mean") == 0;
    return is_plain_mean && node->inputs[LOGITS]->type == OPRUN_F32 &&
           node->inputs[LOGITS]->rank == 2 && !oprun_is_float(node->inputs[TARGET]->type);
}

static oprun_status run(const oprun_call *call, oprun_error *error) {
    (void)error;
    const oprun_tensor *logits = call->inputs[LOGITS];
    float *gradient = call->outputs[0]->data;
    int64_t classes = logits->dims[1];
    float scale = (float)(oprun_load(call->inputs[UPSTREAM], 0) /
                          fmax(oprun_load(call->inputs[COUNT], 0), 1));
    for (int64_t row = 0; row < logits->dims[0]; row++) {
        int64_t label = oprun_load_integer(call->inputs[TARGET], row);
        softmax((const float *)logits->data + row * classes, classes, scale,
                gradient + row * classes);
        gradient[row * classes + label] -= scale; /* the fault: the label may be -1 */
    }
    return OPRUN_OK;
}

/* Its priority puts it ahead of the bundled kernels. */
static const oprun_kernel kernel = {
    .size = sizeof(oprun_kernel),
    .priority = 100,
    .op = "xent_grad",
    .name = "forgetful",
    .query = query,
    .run = run,
};

EXAMPLE_PLUGIN_WITH("wrong_xent", .kernels = (const oprun_kernel *const[]){&kernel, NULL})
