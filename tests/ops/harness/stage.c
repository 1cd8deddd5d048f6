/* An op that copies a tensor into the arena, channels-last where it can, so that the kernel under
 * test meets it as it would inside a network. */
#include "tests/ops/harness/internal.h"

#include "plugins/kit/isa.h"

static oprun_status shape(const oprun_node *node, oprun_tensor *const *outputs,
                          oprun_error *error) {
    (void)error;
    oprun_like(outputs[0], node->inputs[0]);
    return OPRUN_OK;
}

static oprun_status gradient(oprun_builder *builder, const oprun_node *node,
                             const oprun_tensor *const *output_gradients,
                             const oprun_tensor **out_input_gradients, oprun_error *error) {
    (void)builder;
    (void)node;
    (void)error;
    out_input_gradients[0] = output_gradients[0];
    return OPRUN_OK;
}

const oprun_op stage_op = {
    .size = sizeof(oprun_op),
    .name = "stage",
    .help = "A copy of x, channels-last from rank 3",
    .inputs = (const oprun_port[]){{.name = "x"}, {0}},
    .outputs = (const oprun_port[]){{.name = "y"}, {0}},
    .shape = shape,
    .gradient = gradient,
};

static bool query(const oprun_node *node, oprun_needs *out_needs) {
    out_needs->output_layouts[0] = node->inputs[0]->rank >= 3 ? OPRUN_CHANNELS_LAST : OPRUN_PLAIN;
    return true;
}

static oprun_status run(const oprun_call *call, oprun_error *error) {
    (void)error;
    const oprun_tensor *x = call->inputs[0];
    int64_t channels = x->rank >= 3 ? x->dims[1] : 1;
    int64_t places = x->rank >= 3 ? oprun_span(x, 2, x->rank) : 1;
    int64_t size = (int64_t)oprun_type_bytes(x->type);
    for (int64_t from = 0, count = oprun_count(x); from < count; from++) {
        int64_t within = from % (channels * places);
        int64_t to = from - within + within % places * channels + within / places;
        memcpy((char *)call->outputs[0]->data + to * size, (char *)x->data + from * size, size);
    }
    return OPRUN_OK;
}

const oprun_kernel stage_kernel = {KIT_REFERENCE_KERNEL("stage"), .query = query, .run = run};
