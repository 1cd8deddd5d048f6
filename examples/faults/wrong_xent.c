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

static oprun_status run(const oprun_call *call, oprun_error *error) {
    const oprun_tensor *logits = call->inputs[LOGITS];
    if (logits->rank != 2 || oprun_is_float(call->inputs[TARGET]->type)) {
        return oprun_fail(error, OPRUN_INVALID, "this kernel takes logits [N,C] and class ids");
    }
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

EXAMPLE_PLUGIN_WITH("wrong_xent", .kernels = (const oprun_kernel *const[]){
                                      EXAMPLE_KERNEL("xent_grad", run), NULL})
