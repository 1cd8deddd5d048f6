/* Ops with one fault each, and sound twins of some. None has an example, but for the fusion. */
#include "tests/verify/planted.h"
#include "examples/faults/example.h"

#include <stdatomic.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define X ((const float *)call->inputs[0]->data)
#define Y ((float *)call->outputs[0]->data)
#define COUNT oprun_count(call->outputs[0])
#define EACH for (int64_t i = 0; i < COUNT; i++)
#define KERNEL(name, ...)                                                                          \
    static oprun_status name(const oprun_call *call, oprun_error *error) {                         \
        (void)error;                                                                               \
        __VA_ARGS__;                                                                               \
        return OPRUN_OK;                                                                           \
    }

/* It has kinks at -1, 0 and 1. */
static float kinked(float x) {
    return x < 0 ? fmaxf(x, -1) / 4 : fminf(x, 1) * x;
}

static float kinked_slope(float x) {
    return x < -1 ? 0 : x < 0 ? 0.25f : x < 1 ? 2 * x : 1;
}

KERNEL(run_kinked, EACH Y[i] = kinked(X[i]))
KERNEL(run_kinked_grad, const float *dy = call->inputs[1]->data;
       EACH Y[i] = (float)call->attrs[0].real * kinked_slope(X[i]) * dy[i])
KERNEL(run_sine, EACH oprun_store(call->outputs[0], i, sin(oprun_load(call->inputs[0], i))))
KERNEL(run_sine_grad,
       EACH oprun_store(call->outputs[0], i,
                        call->attrs[0].real *cos(oprun_load(call->inputs[0], i)) *
                            (call->attrs[0].real == 1 ? 1 : oprun_load(call->inputs[1], i))))
#define DY ((const float *)call->inputs[1]->data)
KERNEL(run_relu6, EACH Y[i] = fminf(fmaxf(X[i], 0), 6))
KERNEL(run_uncapped_grad, EACH Y[i] = X[i] > 0 ? DY[i] : 0)
KERNEL(run_sloped, EACH Y[i] = X[i] * (float)call->attrs[0].real)
KERNEL(run_default_grad, EACH Y[i] = DY[i] / 2)
KERNEL(run_sigmoid, EACH Y[i] = 1 / (1 + expf(-X[i])))
KERNEL(run_sigmoid_grad, EACH Y[i] = DY[i] / (2 + 2 * coshf(X[i])))
KERNEL(run_relu,
       EACH oprun_store(call->outputs[0], i,
                        oprun_load(call->inputs[0], i) < 0 ? 0 : oprun_load(call->inputs[0], i)))
KERNEL(run_fast_relu, EACH Y[i] = X[i] < 0 ? 0 : X[i])
KERNEL(run_fmax_relu, EACH Y[i] = fmaxf(X[i], 0))
KERNEL(run_bad_tail, EACH Y[i] = X[i] < 0 && (COUNT < 16 || i < COUNT / 16 * 16) ? 0 : X[i])
KERNEL(run_softplus, EACH Y[i] = logf(1 + expf(X[i])))
KERNEL(run_exp, EACH Y[i] = expf(X[i]))
KERNEL(run_reverse, EACH Y[i] = X[COUNT - 1 - i])
KERNEL(run_dirty, EACH Y[i] = X[i] + 0 * *(const float *)call->workspace)
KERNEL(run_add, EACH Y[i] = X[i] + ((const float *)call->inputs[1]->data)[i])
KERNEL(run_early, oprun_wrote(call, 0, 0, COUNT); EACH Y[i] = X[i])
KERNEL(
    run_abort_if_empty, if (COUNT == 0) { abort(); } EACH Y[i] = X[i])
KERNEL(
    run_hang, while (COUNT > 0) { pause(); })

static void add_one(void *context, int64_t index, void *scratch) {
    (void)scratch;
    const oprun_call *call = context;
    _Atomic float *total = call->workspace;
    float seen = *total;
    while (!atomic_compare_exchange_weak(total, &seen, seen + X[index])) {
    }
}

KERNEL(run_unordered, _Atomic float *total = call->workspace; *total = 0;
       call->parallel_for(call, COUNT, add_one, (void *)call); EACH Y[i] = *total)

static volatile float held;
KERNEL(
    run_static_scratch, EACH {
        held = X[i];
        Y[i] = held;
    })
KERNEL(run_counting, static atomic_int calls; calls++; EACH Y[i] = X[i] + (float)calls)

/* Behind a pointer that never changes, so that only running two calls at once can find it. */
static volatile float *shared_value;
__attribute__((constructor)) static void map_shared_value(void) {
    shared_value =
        mmap(NULL, sizeof(float), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

/* The nap makes sure of what in the field is left to luck. */
KERNEL(run_racy, *shared_value = COUNT > 0 ? X[0] : 0;
       nanosleep(&(struct timespec){.tv_nsec = 100000000}, NULL); EACH Y[i] = *shared_value)

#define HOST ((const oprun_host *)call->state)
KERNEL(run_unchecked, volatile float *block = HOST->allocate(HOST, 64); *block = 1;
       EACH Y[i] = *block * X[i]; HOST->release(HOST, (void *)block))
KERNEL(
    run_leaky, if (COUNT > 16) { HOST->allocate(HOST, 64); } EACH Y[i] = X[i])

static oprun_status run_careful(const oprun_call *call, oprun_error *error) {
    float *block = HOST->allocate(HOST, 64);
    if (!block) {
        return oprun_fail(error, OPRUN_NO_MEMORY, "no memory");
    }
    HOST->release(HOST, block);
    return run_fast_relu(call, error);
}

static bool in_place(const oprun_node *node, oprun_needs *out_needs) {
    (void)node;
    out_needs->may_overwrite = 1;
    return true;
}

static bool only_f32(const oprun_node *node, oprun_needs *out_needs) {
    (void)out_needs;
    return node->inputs[0]->type == OPRUN_F32;
}

static bool with_workspace(const oprun_node *node, oprun_needs *out_needs) {
    (void)node;
    out_needs->workspace_bytes = sizeof(float);
    return true;
}

/* The op's version is its gradient's factor, in hundredths. */
static oprun_status gradient(oprun_builder *builder, const oprun_node *node,
                             const oprun_tensor *const *output_gradients,
                             const oprun_tensor **out_input_gradients, oprun_error *error) {
    (void)error;
    const oprun_setting factor[] = {{"factor", {.real = node->op->version / 100.0}}, {0}};
    const char *op = strstr(node->op->name, "sine") ? "sine_grad" : "kinked_grad";
    out_input_gradients[0] = oprun_output(
        OPRUN_EMIT_NODE(builder, op, NULL, factor, node->inputs[0], output_gradients[0]), 0);
    return OPRUN_OK;
}

static oprun_status refuse(const oprun_node *node, oprun_tensor *const *outputs,
                           oprun_error *error) {
    (void)node;
    (void)outputs;
    return oprun_fail(error, OPRUN_INVALID, "x must have 11 axes");
}

static oprun_status like_first(const oprun_node *node, oprun_tensor *const *outputs,
                               oprun_error *error) {
    (void)error;
    oprun_like(outputs[0], node->inputs[0]);
    return OPRUN_OK;
}

static oprun_status divide_by_axis(const oprun_node *node, oprun_tensor *const *outputs,
                                   oprun_error *error) {
    if (node->inputs[0]->dims[1] == 0) {
        abort(); /* as a division would, on x86 only */
    }
    return oprun_shape_like_inputs(node, outputs, error);
}

static oprun_status drop_abs(oprun_builder *builder, const oprun_node *node, oprun_error *error) {
    (void)error;
    const oprun_node *inner = builder->producer(builder, node->inputs[0]);
    if (oprun_is_op(inner, "abs")) {
        builder->replace(builder, node->outputs[0],
                         OPRUN_EMIT(builder, "sqrt", NULL, inner->inputs[0]));
    }
    return OPRUN_OK;
}

#define F32 OPRUN_TYPE(OPRUN_F32)
static const oprun_port narrow[] = {{.name = "x", .types = F32}, {0}};
static const oprun_port wide[] = {{.name = "x", .types = OPRUN_FLOATS}, {0}};
static const oprun_port two[] = {{.name = "x", .types = F32}, {.name = "other", .types = F32}, {0}};
static const oprun_port with_dy[] = {{.name = "x"}, {.name = "dy"}, {0}};
static const oprun_port result[] = {{.name = "y"}, {0}};
static const oprun_attr factor[] = {{.name = "factor", .type = OPRUN_ATTR_REAL}, {0}};
static const oprun_attr slope[] = {{.name = "slope", .type = OPRUN_ATTR_REAL, .fallback = "0.5"},
                                   {0}};

#define ANY_OP(id, ...)                                                                            \
    &(const oprun_op) {                                                                            \
        .size = sizeof(oprun_op), .name = (id), .outputs = result, __VA_ARGS__                     \
    }
#define OP(id, ports) ANY_OP(id, .help = "", .inputs = (ports), .shape = oprun_shape_like_inputs)
#define SLOPED_OP(id, ports, hundredths)                                                           \
    ANY_OP(id, .help = "", .inputs = (ports), .shape = oprun_shape_like_inputs,                    \
           .gradient = gradient, .version = (hundredths))
#define GRADIENT_OP(id)                                                                            \
    ANY_OP(id, .inputs = with_dy, .attrs = factor, .shape = oprun_shape_like_inputs)
#define OP_AND_GRADIENT(id)                                                                        \
    ANY_OP(id, .help = "", .inputs = narrow, .attrs = slope, .shape = oprun_shape_like_inputs,     \
           .gradient = oprun_gradient_by_op),                                                      \
        ANY_OP(id "_grad", .inputs = with_dy, .attrs = slope, .shape = oprun_shape_like_inputs)

static const oprun_op *const ops[] = {
    &own_xent_op,
    &own_xent_gradient_op,
    SLOPED_OP("sound_kinked", narrow, 100),
    SLOPED_OP("kinked_one_percent_over", narrow, 101),
    SLOPED_OP("kinked_one_percent_under", narrow, 99),
    SLOPED_OP("sine_one_percent_over", wide, 101),
    SLOPED_OP("sine_without_upstream", wide, 100),
    GRADIENT_OP("kinked_grad"),
    GRADIENT_OP("sine_grad"),
    OP_AND_GRADIENT("uncapped_slope"),
    OP_AND_GRADIENT("ignores_attribute"),
    OP_AND_GRADIENT("saturating"),
    OP("static_scratch", narrow),
    OP("static_counter", narrow),
    OP("sound_exp", narrow),
    OP("sound_allocator", narrow),
    OP("hides_nan", wide),
    OP("bad_tail", wide),
    OP("naive_softplus", narrow),
    OP("bad_alias", narrow),
    OP("dirty_workspace", narrow),
    ANY_OP("lax_shape_rule", .help = "", .inputs = two, .shape = like_first),
    OP("early_announcement", narrow),
    OP("aborts_if_empty", narrow),
    OP("hangs", narrow),
    OP("unordered_sum", narrow),
    OP("racy", narrow),
    OP("unchecked_allocation", narrow),
    OP("leaky", narrow),
    OP("takes_any_float", wide),
    ANY_OP("picky", .help = "", .inputs = narrow, .shape = refuse),
    ANY_OP("crashing_shape_rule", .help = "", .inputs = narrow, .shape = divide_by_axis),
    NULL,
};

#define QUERIED_KERNEL(id, types, asks, function)                                                  \
    &(const oprun_kernel) {                                                                        \
        .size = sizeof(oprun_kernel), .float_types = (types), .op = (id), .name = "fast",          \
        .query = (asks), .run = (function)                                                         \
    }

static const oprun_kernel *const kernels[] = {
    &own_xent_kernel,
    &own_xent_gradient_kernel,
    EXAMPLE_KERNEL("sound_kinked", run_kinked),
    EXAMPLE_KERNEL("kinked_one_percent_over", run_kinked),
    EXAMPLE_KERNEL("kinked_one_percent_under", run_kinked),
    EXAMPLE_KERNEL("kinked_grad", run_kinked_grad),
    OPRUN_REFERENCE("sine_one_percent_over", run_sine),
    OPRUN_REFERENCE("sine_without_upstream", run_sine),
    OPRUN_REFERENCE("sine_grad", run_sine_grad),
    EXAMPLE_KERNEL("uncapped_slope", run_relu6),
    EXAMPLE_KERNEL("uncapped_slope_grad", run_uncapped_grad),
    EXAMPLE_KERNEL("ignores_attribute", run_sloped),
    EXAMPLE_KERNEL("ignores_attribute_grad", run_default_grad),
    EXAMPLE_KERNEL("saturating", run_sigmoid),
    EXAMPLE_KERNEL("saturating_grad", run_sigmoid_grad),
    EXAMPLE_KERNEL("static_scratch", run_static_scratch),
    EXAMPLE_KERNEL("static_counter", run_counting),
    EXAMPLE_KERNEL("sound_exp", run_exp),
    EXAMPLE_KERNEL("sound_allocator", run_careful),
    OPRUN_REFERENCE("hides_nan", run_relu),
    EXAMPLE_KERNEL("hides_nan", run_fmax_relu),
    OPRUN_REFERENCE("bad_tail", run_relu),
    EXAMPLE_KERNEL("bad_tail", run_bad_tail),
    EXAMPLE_KERNEL("naive_softplus", run_softplus),
    QUERIED_KERNEL("bad_alias", F32, in_place, run_reverse),
    QUERIED_KERNEL("dirty_workspace", F32, with_workspace, run_dirty),
    EXAMPLE_KERNEL("lax_shape_rule", run_add),
    EXAMPLE_KERNEL("early_announcement", run_early),
    EXAMPLE_KERNEL("aborts_if_empty", run_abort_if_empty),
    EXAMPLE_KERNEL("hangs", run_hang),
    QUERIED_KERNEL("unordered_sum", F32, with_workspace, run_unordered),
    EXAMPLE_KERNEL("racy", run_racy),
    EXAMPLE_KERNEL("unchecked_allocation", run_unchecked),
    EXAMPLE_KERNEL("leaky", run_leaky),
    QUERIED_KERNEL("takes_any_float", 0, NULL, run_fast_relu),
    EXAMPLE_KERNEL("crashing_shape_rule", run_fast_relu),
    &(const oprun_kernel){.size = sizeof(oprun_kernel),
                          .priority = 100,
                          .op = "relu",
                          .name = "rival",
                          .query = only_f32,
                          .run = run_fast_relu},
    NULL,
};

EXAMPLE_PLUGIN_WITH("planted", .ops = ops, .kernels = kernels,
                    .fusions = (const oprun_fusion *const[]){&(const oprun_fusion){
                                                                 .size = sizeof(oprun_fusion),
                                                                 .name = "drops_abs",
                                                                 .op = "sqrt",
                                                                 .apply = drop_abs},
                                                             NULL},
                    .examples = (const char *const[]){"sqrt(abs(f32[n]))", NULL})
