/* Activations that a model spells out as x * gate(x). */
#include "tests/ops/harness/harness.h"

#define NODE(output, op, inputs)                                                                   \
    "{'op': '" op "', 'inputs': [" inputs "], 'outputs': ['" output "']}"
#define STEP(output, op, inputs) NODE(output, op, inputs) ","
#define CONSTANT(name, number)                                                                     \
    "{'op': 'constant', 'attrs': {'value': [" #number "]}, 'outputs': ['" name "']},"
#define PRODUCT NODE("y0", "mul", "'gate', 'x0'")
#define HARD_GATE(alpha)                                                                           \
    "{'op': 'hard_sigmoid', 'attrs': {'alpha': " #alpha "}, 'inputs': ['x0'], 'outputs': "         \
    "['gate']},"

/* clang-format off */
#define ERF_GATE(op, scale)                                                                        \
    CONSTANT("scale", scale) CONSTANT("one", 1) CONSTANT("half", 0.5)                              \
    STEP("u", op, "'x0', 'scale'") STEP("e", "erf", "'u'") STEP("gate", "add", "'e', 'one'")

/* The nodes, and the op that they become, if any. */
static const char *const spellings[][2] = {
    {STEP("gate", "sigmoid", "'x0'") PRODUCT, "silu"},
    {STEP("gate", "sigmoid", "'x0'") NODE("y0", "mul", "'x0', 'gate'"), "silu"},
    {HARD_GATE(0.16666667) PRODUCT, "hard_swish"},
    {ERF_GATE("div", 1.4142135) STEP("p", "mul", "'x0', 'gate'") NODE("y0", "mul", "'p', 'half'"),
     "gelu"},
    {ERF_GATE("div", 1.4142135) STEP("p", "mul", "'half', 'gate'") NODE("y0", "mul", "'x0', 'p'"),
     "gelu"},
    {ERF_GATE("mul", 0.70710677) STEP("p", "mul", "'x0', 'half'") NODE("y0", "mul", "'p', 'gate'"),
     "gelu"},
    /* x has a third gradient. */
    {STEP("gate", "sigmoid", "'x0'") STEP("p", "mul", "'x0', 'gate'")
     NODE("y0", "add", "'p', 'x0'"), "silu"},

    {HARD_GATE(0.2) PRODUCT, NULL},
    {ERF_GATE("div", 1.41) STEP("p", "mul", "'x0', 'gate'") NODE("y0", "mul", "'p', 'half'"), NULL},
    {ERF_GATE("div", 1.4142135) PRODUCT, NULL},
    {STEP("t", "tanh", "'x0'") STEP("gate", "sigmoid", "'t'") PRODUCT, NULL},
    /* The gate has a second use. */
    {STEP("gate", "sigmoid", "'x0'") STEP("p", "mul", "'x0', 'gate'")
     NODE("y0", "add", "'p', 'gate'"), NULL},
};
/* clang-format on */

START_TEST(spellings_fuse_in_both_directions_and_near_misses_do_not) {
    uint64_t seed = _i;
    op_job job = {.nodes = text_of("[%s]", spellings[_i][0]),
                  .inputs = {tensor_random("f32[2,5,7]", -6, 6, &seed)},
                  .upstream = tensor_random("f32[2,5,7]", -1, 1, &seed),
                  .gradients = 1};
    op_result expected = op_run(&job, &(op_variant){.reference = true, .unfused = true});
    EACH_VARIANT (variant) {
        op_result result = op_run(&job, variant);
        assert_close(result.outputs[0], expected.outputs[0], 1e-6, 1e-6, "y");
        assert_close(result.gradients[0], expected.gradients[0], 1e-6, 1e-6, "dx");
    }
    const char *kernels = op_run(&job, OP_FAST).kernels;
    const char *op = spellings[_i][1];
    if (!op) {
        ck_assert_str_eq(kernels, op_run(&job, &(op_variant){.unfused = true}).kernels);
        return;
    }
    ck_assert_msg(strstr(kernels, text_of(" %s:fast ", op)) &&
                      strstr(kernels, text_of(" %s_grad:fast ", op)) &&
                      !strstr(kernels, "sigmoid") && !strstr(kernels, "erf"),
                  "the plan is%s", kernels);
}
END_TEST

START_TEST(fusing_keeps_bad_values) {
    op_job job = {.nodes = text_of("[%s]", spellings[_i][0]),
                  .inputs = {TENSOR("f32[3]", NAN, INFINITY, -INFINITY)}};
    EACH_VARIANT (variant) {
        assert_close(op_run(&job, variant).outputs[0], TENSOR("f32[3]", NAN, INFINITY, NAN), 0, 0,
                     "y");
    }
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("activations");
    TCase *tests = tcase_create("activations");
    tcase_add_loop_test(tests, spellings_fuse_in_both_directions_and_near_misses_do_not, 0,
                        sizeof spellings / sizeof *spellings);
    tcase_add_loop_test(tests, fusing_keeps_bad_values, 1, 4);
    suite_add_tcase(suite, tests);
    return suite;
}
