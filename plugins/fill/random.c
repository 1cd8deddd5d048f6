/* uniform and normal: ops and reference kernels. */
#include "fill.h"

static const oprun_port result[] = {{.name = "y"}, {0}};

static oprun_status random_shape(const oprun_node *node, oprun_tensor *y, oprun_error *error) {
    OPRUN_TRY(fill_shape(&node->attrs[2], y, error));
    if (!oprun_is_float(y->type)) {
        return oprun_fail(error, OPRUN_INVALID, "type is '%s'; it must be f32, f64, f16 or bf16",
                          oprun_type_name(y->type));
    }
    return OPRUN_OK;
}

static oprun_status uniform_shape(const oprun_node *node, oprun_tensor *const *outputs,
                                  oprun_error *error) {
    double low = node->attrs[0].real;
    double high = node->attrs[1].real;
    if (low > high || !isfinite(high - low)) {
        return oprun_fail(error, OPRUN_INVALID,
                          "low is %g and high is %g; they must be finite, with low <= high", low,
                          high);
    }
    return random_shape(node, outputs[0], error);
}

static oprun_status normal_shape(const oprun_node *node, oprun_tensor *const *outputs,
                                 oprun_error *error) {
    double mean = node->attrs[0].real;
    double deviation = node->attrs[1].real;
    if (deviation < 0 || !isfinite(deviation) || !isfinite(mean)) {
        return oprun_fail(error, OPRUN_INVALID,
                          "mean is %g and std is %g; they must be finite, with std >= 0", mean,
                          deviation);
    }
    OPRUN_TRY(random_shape(node, outputs[0], error));
    int64_t zero_row = node->attrs[NORMAL_ZERO_ROW].integer;
    if (zero_row < -1 || zero_row >= (outputs[0]->rank > 0 ? outputs[0]->dims[0] : 0)) {
        return oprun_fail(error, OPRUN_INVALID,
                          "zero_row is %lld; it must be a row of %s, or -1 for none",
                          (long long)zero_row, oprun_shape(outputs[0]).text);
    }
    return OPRUN_OK;
}

#define PARAMETER(word, default_value, text)                                                       \
    {                                                                                              \
        .name = (word), .type = OPRUN_ATTR_REAL, .flags = OPRUN_ATTR_TUNABLE,                      \
        .fallback = (default_value), .help = (text)                                                \
    }

const oprun_op uniform_op = {
    .size = sizeof(oprun_op),
    .name = "uniform",
    .help = "Uniform random numbers, fixed by the seed, the node's name and the step.",
    .outputs = result,
    .attrs =
        OPRUN_ATTRS(PARAMETER("low", "0", "the lower end, which is included"),
                    PARAMETER("high", "1", "the upper end, which is not"), FILL_SHAPE_AND_TYPE),
    .shape = uniform_shape,
};

const oprun_op normal_op = {
    .size = sizeof(oprun_op),
    .name = "normal",
    .help = "Normal random numbers, fixed by the seed, the node's name and the step.",
    .outputs = result,
    .attrs = OPRUN_ATTRS(PARAMETER("mean", "0", "the centre"),
                         PARAMETER("std", "1", "the standard deviation"), FILL_SHAPE_AND_TYPE,
                         {.name = "zero_row",
                          .type = OPRUN_ATTR_INT,
                          .fallback = "-1",
                          .help = "a row to leave at 0, such as an embedding's padding"}),
    .shape = normal_shape,
};

static void uniform_range(const oprun_call *call, int64_t first, int64_t end, void *context) {
    (void)context;
    const oprun_tensor *y = call->outputs[0];
    double low = call->attrs[0].real;
    double high = call->attrs[1].real;
    oprun_store(y, first, high);
    double rounded_high = oprun_load(y, first);
    for (int64_t index = first; index < end; index++) {
        kit_random block = kit_random_block(fill_stream(call), (uint64_t)index / 4);
        oprun_store(y, index, low + (high - low) * kit_unit(block.words[index % 4]));
        /* Rounding may reach the end that is left out. */
        if (oprun_load(y, index) == rounded_high) {
            oprun_store(y, index, low);
        }
    }
}

/* Two words give two numbers: a radius times the cosine of an angle, and times its sine. */
static void normal_range(const oprun_call *call, int64_t first, int64_t end, void *context) {
    (void)context;
    for (int64_t index = first; index < end; index++) {
        kit_random block = kit_random_block(fill_stream(call), (uint64_t)index / 4);
        const uint32_t *pair = &block.words[index & 2];
        uint32_t quarter_turn = index % 2 ? 1u << 30 : 0;
        double standard = kit_normal(pair[0], pair[1] - quarter_turn);
        oprun_store(call->outputs[0], index, call->attrs[0].real + call->attrs[1].real * standard);
    }
    clear_zero_row(call, first, end);
}

FILL_RUN(uniform_run, uniform_range)
FILL_RUN(normal_run, normal_range)

const oprun_kernel uniform_reference = {KIT_REFERENCE_KERNEL("uniform"), .run = uniform_run};
const oprun_kernel normal_reference = {KIT_REFERENCE_KERNEL("normal"), .run = normal_run};
