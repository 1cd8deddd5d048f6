/* A fusion: a * b + c in one pass over memory. Fusions run after differentiation, so the fused op
 * needs no gradient, and without `help` it stays out of users' sight. */
#include <oprun/helpers.h>

static oprun_status run_reference(const oprun_call *call, oprun_error *error) {
    (void)error;
    for (int64_t i = 0, count = oprun_count(call->outputs[0]); i < count; i++) {
        double product = oprun_load(call->inputs[0], i) * oprun_load(call->inputs[1], i);
        oprun_store(call->outputs[0], i, product + oprun_load(call->inputs[2], i));
    }
    return OPRUN_OK;
}

static oprun_status run_fast(const oprun_call *call, oprun_error *error) {
    (void)error;
    const float *a = call->inputs[0]->data;
    const float *b = call->inputs[1]->data;
    const float *c = call->inputs[2]->data;
    float *y = call->outputs[0]->data;
    for (int64_t i = 0, count = oprun_count(call->outputs[0]); i < count; i++) {
        y[i] = a[i] * b[i] + c[i];
    }
    return OPRUN_OK;
}

/* Each element is read before its place is written, so y may take the memory of any input. */
static bool query(const oprun_node *node, oprun_needs *out_needs) {
    (void)node;
    out_needs->may_overwrite = 1u << 0 | 1u << 1 | 1u << 2;
    return true;
}

static bool nothing_broadcasts(const oprun_node *node) {
    return oprun_same_shape(node->inputs[0], node->inputs[1]);
}

static oprun_status fuse(oprun_builder *builder, const oprun_node *add, oprun_error *error) {
    (void)error;
    if (add->outputs[0]->type != OPRUN_F32 || !nothing_broadcasts(add)) {
        return OPRUN_OK;
    }
    for (int side = 0; side < 2; side++) {
        /* A product that something else reads would have to be computed anyway. */
        const oprun_node *mul = builder->producer(builder, add->inputs[side]);
        if (oprun_is_op(mul, "mul") && nothing_broadcasts(mul) &&
            builder->reader_count(builder, add->inputs[side]) == 1) {
            builder->replace(builder, add->outputs[0],
                             OPRUN_EMIT(builder, "mul_add", add, mul->inputs[0], mul->inputs[1],
                                        add->inputs[1 - side]));
            break;
        }
    }
    return OPRUN_OK;
}

static const oprun_op op = {
    .size = sizeof op,
    .name = "mul_add",
    .inputs = OPRUN_PORTS(OPRUN_FLOAT_PORT("a"), OPRUN_FLOAT_PORT("b"), OPRUN_FLOAT_PORT("c")),
    .outputs = OPRUN_PORTS({.name = "y"}),
    .shape = oprun_shape_like_inputs,
};

static const oprun_kernel fast = {
    .size = sizeof fast,
    .priority = 10,
    .float_types = OPRUN_TYPE(OPRUN_F32),
    .op = "mul_add",
    .name = "fast",
    .query = query,
    .run = run_fast,
};

static const oprun_fusion fusion = {
    .size = sizeof fusion,
    .name = "mul_add",
    .op = "add",
    .apply = fuse,
};

/* `oprun verify` compares these fused and unfused. The last must be left alone. */
static const char *const examples[] = {
    "add(mul(f32[n,c], f32[n,c]), f32[n,c])",
    "add(f32[n], mul(f32[n], f32[n]))",
    "add(mul(f32[n,c], f32[c]), f32[n,c])",
    NULL,
};

OPRUN_PLUGIN(.name = "mul_add", .help = "an example of a fusion", .ops = OPRUN_OPS(&op),
             .kernels = OPRUN_KERNELS(OPRUN_REFERENCE("mul_add", run_reference), &fast),
             .fusions = OPRUN_FUSIONS(&fusion), .examples = examples)
