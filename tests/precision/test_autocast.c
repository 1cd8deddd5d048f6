/* Which values are rounded to half precision, and where they overflow. */
#include "tests/precision/suite.h"

#include <stdlib.h>

static const char *const halves[] = {"f16", "bf16"};

/* PyTorch's f32 step lies 7e-6 to 3e-2 from its half steps in the weights, so one missing or extra
 * rounding shows. */
START_TEST(a_step_follows_torch_autocast) {
    const char *prefix = text_of("%s/", halves[_i]);
    tensor_set expected = tensors_in(source_path("tests/precision/expected.safetensors"));
    const oprun_tensor *image = tensor_named(&expected, "data/image");
    const oprun_tensor *label = tensor_named(&expected, "data/label");
    write_npy("x.npy", "<f4", "(8, 3, 6, 6)", image->data, oprun_bytes(image));
    write_npy("y.npy", "<i8", "(8,)", label->data, oprun_bytes(label));
    scratch_text("step.graph", text_of("include \"%s\"\n"
                                       "data train(image, label) = npy([\"x.npy\", \"y.npy\"])\n"
                                       "train loss, batch=8, shuffle=false, precision=\"%s\"\n"
                                       "optimizer sgd(1)\n",
                                       source_path("tests/precision/net.graph"), halves[_i]));
    ASSERT_RUNS("oprun step.graph --out run");

    ck_assert_double_eq_tol(strtod(train_column("run", "loss"), NULL),
                            oprun_load(tensor_named(&expected, text_of("%sloss", prefix)), 0),
                            1e-6);
    tensor_set found = tensors_in(scratch_path("run/checkpoint.bin"));
    int compared = 0;
    LIST_EACH (oprun_tensor, wanted, &expected.tensors) {
        if (strncmp(wanted->name, prefix, strlen(prefix)) != 0 || !strchr(wanted->name, '.')) {
            continue;
        }
        const oprun_tensor *tensor = tensor_named(&found, wanted->name + strlen(prefix));
        ck_assert_str_eq(oprun_shape(tensor).text, oprun_shape(wanted).text);
        for (int64_t i = 0; i < oprun_count(wanted); i++) {
            ck_assert_msg(fabs(oprun_load(tensor, i) - oprun_load(wanted, i)) < 1e-6,
                          "%s[%lld] is %.8g; PyTorch has %.8g", wanted->name, (long long)i,
                          oprun_load(tensor, i), oprun_load(wanted, i));
        }
        compared++;
    }
    ck_assert_int_eq(compared, 16);
    tensor_set_clear(&found);
    tensor_set_clear(&expected);
}
END_TEST

/* In these, h(v) is the number v as the result of a matrix product, and so in half precision. */
static const struct {
    const char *formula;
    const char *in_f16;
    const char *in_bf16;
} formulas[] = {
    {"fc(c(700), c(100))", "inf", "70144"},
    {"h(65519)", "65504", "65536"},
    {"h(2049)", "2048", "2048"},
    {"h(2051)", "2052", "2048"},
    {"h(1e-8)", "0", "1.001172e-08"},
    {"h(40000) + h(40000)", "inf", "79872"},
    {"h(40000) + c(40000)", "80000", "79936"},
    {"c(40000) + c(40001)", "80001", "80001"},
    {"h(700) * 100", "inf", "70144"},
    {"h(0.5) * 1e5", "49984", "49920"},
    {"exp(h(12))", "162754.8", "162754.8"},
    {"reduce_sum(concat(h(40000), h(40000), axis=0), keep_dims=true)", "80000", "79872"},
    {"flatten(relu(h(40000))) * h(2)", "inf", "79872"},
    /* bn's output overflows although the sum would not. */
    {"relu(bn(h(700), v(100), v(0), v(0), v(1)) + h(-10000))", "inf", "60160"},
};

START_TEST(values_round_and_overflow_as_declared) {
    scratch_text("f.graph",
                 text_of("block v(value) {\n return constant(value=value, shape=[1])\n}\n"
                         "block c(value) {\n return constant(value=value, shape=[1, 1])\n}\n"
                         "block h(value) {\n return fc(c(value), c(1))\n}\n"
                         "y = %s\noutput y\n",
                         formulas[_i].formula));
    for (int half = 0; half < 2; half++) {
        outcome ended = run_command("oprun f.graph --precision %s", halves[half]);
        ck_assert_msg(ended.status == 0, "%s", ended.errors);
        ck_assert_str_eq(ended.output, text_of("y f32[1,1] %s\n",
                                               half ? formulas[_i].in_bf16 : formulas[_i].in_f16));
    }
}
END_TEST

START_TEST(a_weight_gradient_passes_through_half) {
    scratch_text("g.graph", "param w f32[1, 1] = 0.001\n"
                            "hidden = fc(constant(value=40000, shape=[2, 1]), w)\n"
                            "y = reduce_sum(hidden)\noutput y\n");
    ASSERT_CONTAINS(run_command("oprun g.graph --grad w --precision f16").output,
                    "w.grad f32[1,1] inf");
    ASSERT_CONTAINS(run_command("oprun g.graph --grad w --precision bf16").output,
                    "w.grad f32[1,1] 79872");
    ASSERT_EXITS(2, "'hidden' is computed in half precision",
                 "oprun g.graph --grad hidden --precision f16");
    ASSERT_EXITS(2, "--precision needs f32, f16 or bf16, not 'f64'",
                 "oprun g.graph --precision f64");
}
END_TEST

/* Two gradients of 40000 meet: from windows that overlap, or from two readers. */
START_TEST(no_fusion_hides_an_overflow_in_a_gradient) {
    static const char *const endings[] = {
        "y = max_pool(relu(norm), kernel=[1, 2], stride=1) * 40000",
        "r = relu(norm + x)\ny = r * 40000 + r * 40000",
    };
    scratch_text("g.graph",
                 text_of("include \"layers.graph\"\nparam w f32[1, 1, 1, 1] = 1\n"
                         "x = conv(constant(value=[0, 0.25, 0], shape=[1, 1, 1, 3]), w)\n"
                         "norm = batch_norm(x)\n%s\noutput y\n",
                         endings[_i]));
    ASSERT_CONTAINS(run_command("oprun g.graph --grad norm.bias --precision f16").output,
                    "norm.bias.grad f32[1] inf");
    ASSERT_CONTAINS(run_command("oprun g.graph --grad norm.bias --precision bf16").output,
                    "norm.bias.grad f32[1] 79872");
}
END_TEST

START_TEST(types_that_the_graph_chose_are_kept) {
    scratch_text("t.graph", "param a f64[1, 1] = 700\nparam b bf16[1, 1] = 700\n"
                            "y = fc(a, a)\nz = fc(b, b)\noutput y, z\n");
    ck_assert_str_eq(run_command("oprun t.graph --precision f16").output,
                     "y f64[1,1] 490000\nz bf16[1,1] 489472\n");
}
END_TEST

START_TEST(no_reference_kernel_computes_on_halves) {
    outcome ended =
        run_command("oprun dump --plan \"$GRAPHS/bench/multitask.graph\" --precision %s "
                    "| awk '/ \\[reference/ { print $5 }' | sort -u | xargs",
                    halves[_i]);
    ck_assert_str_eq(ended.output, "flatten gate lookup norm reshape_grad\n");
}
END_TEST

START_TEST(an_embedding_table_is_never_cast) {
    scratch_text("e.graph",
                 "input ids i64[batch]\nparam table f32[1000, 4] = normal()\n"
                 "param w f32[1, 4] = 1\nloss = reduce_sum(fc(embedding(table, ids), w))\n"
                 "data train(ids) = synthetic(rows=8, classes=[1000])\n"
                 "train loss, batch=8, precision=\"f16\"\noptimizer sgd(0.1)\n");
    const char *plan_text = run_command("oprun dump --plan e.graph").output;
    ASSERT_CONTAINS(plan_text, "f16[8,4]");
    ck_assert_ptr_null(strstr(plan_text, "f16[1000,4]"));
}
END_TEST

START_TEST(the_checker_blames_the_op_that_overflowed) {
    scratch_text("c.graph",
                 "param x f32[1, 1] = 700\nlarge = fc(x, x)\ny = relu(large)\noutput y\n");
    ASSERT_RUNS("oprun c.graph --check=numerics --precision bf16 --out a");
    ASSERT_EXITS(3, "c.graph:2", "oprun c.graph --check=numerics --precision f16 --out b");
    json_t *finding = json_load_file(scratch_path("b/finding.json"), 0, NULL);
    ck_assert_str_eq(json_text_at(finding, "node"), "large");
    ck_assert_str_eq(json_text_at(finding, "op"), "fc");
    ck_assert_str_eq(json_text_at(finding, "plugin"), "fc");
    json_decref(finding);
}
END_TEST

TCase *autocast_tests(void) {
    TCase *tests = tcase_create("autocast");
    tcase_add_loop_test(tests, a_step_follows_torch_autocast, 0, 2);
    tcase_add_loop_test(tests, values_round_and_overflow_as_declared, 0,
                        sizeof formulas / sizeof *formulas);
    tcase_add_test(tests, a_weight_gradient_passes_through_half);
    tcase_add_loop_test(tests, no_fusion_hides_an_overflow_in_a_gradient, 0, 2);
    tcase_add_test(tests, types_that_the_graph_chose_are_kept);
    tcase_add_loop_test(tests, no_reference_kernel_computes_on_halves, 0, 2);
    tcase_add_test(tests, an_embedding_table_is_never_cast);
    tcase_add_test(tests, the_checker_blames_the_op_that_overflowed);
    return tests;
}
