/* A cross entropy with no example, no reference and no f64, and no stray write to give it away. Its
 * gradient for an ignored row is softmax(logits), where it should be zero. */
#include "tests/verify/planted.h"

static oprun_status shape(const oprun_node *node, oprun_tensor *const *outputs,
                          oprun_error *error) {
    const oprun_tensor *logits = node->inputs[0];
    if (logits->rank != 2 || node->inputs[1]->rank != 1 ||
        node->inputs[1]->dims[0] != logits->dims[0]) {
        return oprun_fail(error, OPRUN_INVALID, "it takes logits [N,C] and labels [N]");
    }
    oprun_like(outputs[0], node->input_count == 3 ? logits : &(oprun_tensor){.type = OPRUN_F32});
    return OPRUN_OK;
}

static oprun_status gradient(oprun_builder *builder, const oprun_node *node,
                             const oprun_tensor *const *output_gradients,
                             const oprun_tensor **out_input_gradients, oprun_error *error) {
    (void)error;
    out_input_gradients[0] = OPRUN_EMIT(builder, "own_xent_grad", node, node->inputs[0],
                                        node->inputs[1], output_gradients[0]);
    return OPRUN_OK;
}

static oprun_status run(const oprun_call *call, oprun_error *error) {
    bool is_backward = call->node->input_count == 3;
    int64_t classes = call->inputs[0]->dims[1];
    float *result = call->outputs[0]->data;
    float total = 0;
    for (int64_t row = 0; row < call->inputs[0]->dims[0]; row++) {
        const float *logits = (const float *)call->inputs[0]->data + row * classes;
        int64_t label = oprun_load_integer(call->inputs[1], row);
        bool is_ignored = label == call->attrs[0].integer;
        if (!is_ignored && (label < 0 || label >= classes)) {
            return oprun_fail(error, OPRUN_INVALID, "a label is out of range");
        }
        float top = -INFINITY;
        float sum = 0;
        for (int64_t i = 0; i < classes; i++) {
            top = fmaxf(top, logits[i]);
        }
        for (int64_t i = 0; i < classes; i++) {
            sum += expf(logits[i] - top);
        }
        total += is_ignored ? 0 : top + logf(sum) - logits[label];
        for (int64_t i = 0; is_backward && i < classes; i++) {
            float slope = expf(logits[i] - top) / sum - (float)(!is_ignored && i == label);
            result[row * classes + i] = slope * (float)oprun_load(call->inputs[2], 0);
        }
    }
    if (!is_backward) {
        *result = total;
    }
    return OPRUN_OK;
}

#define INPUTS                                                                                     \
    {.name = "logits", .types = OPRUN_TYPE(OPRUN_F32)}, {                                          \
        .name = "label", .types = OPRUN_INTEGERS                                                   \
    }

static const oprun_port result[] = {{.name = "y"}, {0}};
static const oprun_attr attrs[] = {
    {.name = "ignore_index", .type = OPRUN_ATTR_INT, .fallback = "-100"}, {0}};

const oprun_op own_xent_op = {.size = sizeof(oprun_op),
                              .name = "own_xent",
                              .help = "",
                              .inputs = (const oprun_port[]){INPUTS, {0}},
                              .outputs = result,
                              .attrs = attrs,
                              .shape = shape,
                              .gradient = gradient};
const oprun_op own_xent_gradient_op = {.size = sizeof(oprun_op),
                                       .name = "own_xent_grad",
                                       .inputs = (const oprun_port[]){INPUTS, {.name = "dy"}, {0}},
                                       .outputs = result,
                                       .attrs = attrs,
                                       .shape = shape};

const oprun_kernel own_xent_kernel = {
    .size = sizeof(oprun_kernel), .op = "own_xent", .name = "plain", .run = run};
const oprun_kernel own_xent_gradient_kernel = {
    .size = sizeof(oprun_kernel), .op = "own_xent_grad", .name = "plain", .run = run};
