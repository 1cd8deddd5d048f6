/* RankNet's loss as the paper writes it. exp(gap) overflows f32 from gap = 88.7, while the gradient
 * stays finite, so the loss is inf in some steps and normal again in the next. */
#include "example.h"

enum {
    LABEL,
    LEFT,
    RIGHT,
};

static oprun_status run_reference(const oprun_call *call, oprun_error *error) {
    (void)error;
    for (int64_t i = 0, count = oprun_count(call->outputs[0]); i < count; i++) {
        double gap = oprun_load(call->inputs[LEFT], i) - oprun_load(call->inputs[RIGHT], i);
        double label = oprun_load(call->inputs[LABEL], i);
        oprun_store(call->outputs[0], i, log(1 + exp(gap)) - label * gap);
    }
    return OPRUN_OK;
}

static oprun_status run_fast(const oprun_call *call, oprun_error *error) {
    (void)error;
    const float *label = call->inputs[LABEL]->data;
    const float *left = call->inputs[LEFT]->data;
    const float *right = call->inputs[RIGHT]->data;
    float *loss = call->outputs[0]->data;
    for (int64_t i = 0, count = oprun_count(call->outputs[0]); i < count; i++) {
        float gap = left[i] - right[i];
        loss[i] = logf(1 + expf(gap)) - label[i] * gap; /* the fault */
    }
    return OPRUN_OK;
}

static oprun_status shape(const oprun_node *node, oprun_tensor *const *outputs,
                          oprun_error *error) {
    if (!oprun_same_shape(node->inputs[LABEL], node->inputs[LEFT]) ||
        !oprun_same_shape(node->inputs[RIGHT], node->inputs[LEFT])) {
        return oprun_fail(error, OPRUN_INVALID, "label, left and right must have one shape");
    }
    oprun_like(outputs[0], node->inputs[LEFT]);
    return OPRUN_OK;
}

/* Borrowed from the bundled rank_loss. */
static oprun_status gradient(oprun_builder *builder, const oprun_node *node,
                             const oprun_tensor *const *output_gradients,
                             const oprun_tensor **out_input_gradients, oprun_error *error) {
    (void)error;
    const oprun_node *backward =
        OPRUN_EMIT_NODE(builder, "rank_loss_grad", node, NULL, node->inputs[LABEL],
                        node->inputs[LEFT], node->inputs[RIGHT], output_gradients[0]);
    out_input_gradients[LABEL] = oprun_output(backward, LABEL);
    out_input_gradients[LEFT] = oprun_output(backward, LEFT);
    out_input_gradients[RIGHT] = oprun_output(backward, RIGHT);
    return OPRUN_OK;
}

static const oprun_op op = {
    .size = sizeof(oprun_op),
    .name = "naive_rank_loss",
    .help = "For each pair, log(1 + exp(left - right)) - label * (left - right)",
    .inputs = (const oprun_port[]){{.name = "label", .types = OPRUN_FLOATS},
                                   {.name = "left", .types = OPRUN_FLOATS},
                                   {.name = "right", .types = OPRUN_FLOATS},
                                   {0}},
    .outputs = (const oprun_port[]){{.name = "loss"}, {0}},
    .shape = shape,
    .gradient = gradient,
};

EXAMPLE_PLUGIN_WITH("naive_rank_loss", .ops = (const oprun_op *const[]){&op, NULL},
                    .kernels = (const oprun_kernel *const[]){
                        OPRUN_REFERENCE("naive_rank_loss", run_reference),
                        EXAMPLE_KERNEL("naive_rank_loss", run_fast), NULL})
