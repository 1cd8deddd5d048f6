#include "tests/ops/harness/harness.h"

static const oprun_tensor *made_by(const char *op, const char *attrs) {
    return op_run(&(op_job){.op = op, .attrs = attrs}, OP_FAST).outputs[0];
}

START_TEST(constants_hold_their_values) {
    const struct {
        op_job job;
        const oprun_tensor *expected;
    } cases[] = {
        {{.op = "constant", .attrs = "{'value': -2.5}"}, TENSOR("f32[]", -2.5)},
        {{.op = "constant", .attrs = "{'value': 3, 'shape': [3, 7001]}"}, TENSOR("f32[3,7001]", 3)},
        {{.op = "constant", .attrs = "{'value': 3, 'shape': [0]}"}, tensor_new("f32[0]")},
        {{.op = "constant", .attrs = "{'value': [1, 2], 'shape': [2, 1]}"},
         TENSOR("f32[2,1]", 1, 2)},
        {{.op = "constant", .attrs = "{'value': -7, 'type': 'i32'}"}, TENSOR("i32[]", -7)},
        {{.op = "ones_like", .inputs = {tensor_new("f32[2,3,5]")}}, TENSOR("f32[2,3,5]", 1)},
        {{.op = "ones_like", .inputs = {tensor_new("i64[2]")}}, TENSOR("i64[2]", 1)},
    };
    EACH_VARIANT (variant) {
        for (size_t index = 0; index < sizeof cases / sizeof *cases; index++) {
            assert_same_bits(op_run(&cases[index].job, variant).outputs[0], cases[index].expected,
                             "y");
        }
    }
}
END_TEST

START_TEST(constants_keep_integers_that_a_double_cannot) {
    const int64_t expected[] = {INT64_MAX - 1, INT64_MIN + 1, 9007199254740993};
    const oprun_tensor *y =
        made_by("constant", "{'value': [9223372036854775806, -9223372036854775807, "
                            "9007199254740993], 'shape': [3], 'type': 'i64'}");
    ck_assert_mem_eq(y->data, expected, sizeof expected);
}
END_TEST

START_TEST(every_kernel_draws_the_same_numbers) {
    int count = _i ? 35001 : 7;
    op_job job = {.op = "uniform",
                  .attrs = text_of("{'low': -0.3, 'high': 0.7, 'shape': [%d]}", count)};
    assert_variants_agree(&job, 0);
    job =
        (op_job){.op = "normal", .attrs = text_of("{'mean': 0.1, 'std': 2, 'shape': [%d]}", count)};
    assert_variants_agree(&job, 5e-7);
}
END_TEST

/* The mean of z[i]^power * z[i + lag]^power, or of z[i]^power alone if `lag` is 0. */
static double moment(const oprun_tensor *y, double mean, double scale, int power, int lag) {
    double total = 0;
    int64_t count = oprun_count(y) - lag;
    for (int64_t index = 0; index < count; index++) {
        double z = (oprun_load(y, index) - mean) / scale;
        total += pow(lag ? z * (oprun_load(y, index + lag) - mean) / scale : z, power);
    }
    return total / (double)count;
}

/* Each bound is about five standard errors of 250,000 draws. */
START_TEST(moments_are_those_of_the_distribution) {
    bool is_normal = _i == 1;
    const oprun_tensor *y = is_normal
                                ? made_by("normal", "{'mean': 2, 'std': 3, 'shape': [250000]}")
                                : made_by("uniform", "{'low': -1, 'high': 5, 'shape': [250000]}");
    double deviation = is_normal ? 3 : sqrt(3);
    ck_assert_double_eq_tol(moment(y, 2, deviation, 1, 0), 0, 0.01);
    ck_assert_double_eq_tol(moment(y, 2, deviation, 2, 0), 1, 0.015);
    ck_assert_double_eq_tol(moment(y, 2, deviation, 3, 0), 0, 0.04);
    ck_assert_double_eq_tol(moment(y, 2, deviation, 4, 0), is_normal ? 3 : 1.8, 0.1);
    for (int lag = 1; lag <= 4; lag++) {
        ck_assert_double_eq_tol(moment(y, 2, deviation, 1, lag), 0, 0.01);
        ck_assert_double_eq_tol(moment(y, 2, deviation, 2, lag), 1, 0.04);
    }
}
END_TEST

/* Only one f32 lies in this range, and half of the draws round up to its end. */
START_TEST(uniform_leaves_out_its_upper_end) {
    op_job job = {.op = "uniform", .attrs = "{'low': 16777216, 'high': 16777218, 'shape': [99]}"};
    EACH_VARIANT (variant) {
        assert_same_bits(op_run(&job, variant).outputs[0], TENSOR("f32[99]", 16777216), "y");
    }
}
END_TEST

START_TEST(a_number_depends_on_its_node_and_index) {
    op_job job = {.nodes = "[{'op': 'normal', 'outputs': ['y0'], 'attrs': {'shape': [2, 50]}},"
                           " {'op': 'normal', 'outputs': ['y1'], 'attrs': {'shape': [2, 50]}}]",
                  .outputs = 3};
    op_result pair = op_run(&job, OP_FAST);
    const oprun_tensor *longer = made_by("normal", "{'shape': [1000]}");
    for (int index = 0; index < 100; index++) {
        ck_assert(oprun_load(pair.outputs[0], index) != oprun_load(pair.outputs[1], index));
        ck_assert(oprun_load(pair.outputs[0], index) == oprun_load(longer, index));
    }
}
END_TEST

/* Both halves of the seed and of the step must reach every kernel's generator. */
START_TEST(a_number_depends_on_the_clock) {
    static const int64_t clocks[][2] = {{0, 0}, {1, 0}, {1L << 40, 0}, {0, 1}, {0, 1L << 40}};
    oprun_error error;
    test_runtime *runtime = test_runtime_start((test_runtime_options){0});
    model *source = model_from_json("{'nodes': [{'op': 'uniform', 'outputs': ['y']}]}");
    session_request request = {.outputs = (const char *const[]){"y"}, .output_count = 1};
    double drawn[2][5];
    for (int fast = 0; fast < 2; fast++) {
        session *run;
        plan *work;
        ASSERT_OK(session_create(source, runtime->plugins, runtime->runner,
                                 fast ? 0 : PLAN_REFERENCE, &run, &error));
        ASSERT_OK(session_plan(run, &request, &work, &error));
        for (int index = 0; index < 5; index++) {
            run->clock.seed = (uint64_t)clocks[index][0];
            run->clock.step = clocks[index][1];
            ASSERT_OK(session_run(run, work, NULL, &error));
            drawn[fast][index] = oprun_load(plan_result(work, 0), 0);
            ck_assert(drawn[fast][index] == drawn[0][index]);
            ck_assert(index == 0 || drawn[fast][index] != drawn[fast][0]);
        }
        session_destroy(run);
    }
    model_destroy(source);
    test_runtime_stop(runtime);
}
END_TEST

START_TEST(bad_attributes_are_refused) {
    static const char *const cases[][3] = {
        {"constant", "{'value': [1, 2], 'shape': [3]}", "value has 2 numbers; f32[3]"},
        {"constant", "{'value': 256, 'type': 'u8'}", "256, which u8 cannot hold"},
        {"constant", "{'value': 0.5, 'type': 'i64'}", "0.5, which i64 cannot hold"},
        {"constant", "{'value': 1, 'type': 'int'}", "type is 'int'"},
        {"constant", "{'value': 1, 'shape': [2, -1]}", "-1 at axis 1, which is negative"},
        {"normal", "{'shape': [4294967296, 0, 4294967296]}", "more than 2^48"},
        {"normal", "{'std': -1}", "std is -1"},
        {"normal", "{'type': 'i32'}", "type is 'i32'"},
        {"uniform", "{'low': 2, 'high': 1}", "low is 2 and high is 1"},
    };
    for (size_t index = 0; index < sizeof cases / sizeof *cases; index++) {
        assert_refused(&(op_job){.op = cases[index][0], .attrs = cases[index][1]}, cases[index][2]);
    }
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("fill");
    TCase *tests = tcase_create("fill");
    tcase_add_test(tests, constants_hold_their_values);
    tcase_add_test(tests, constants_keep_integers_that_a_double_cannot);
    tcase_add_loop_test(tests, every_kernel_draws_the_same_numbers, 0, 2);
    tcase_add_loop_test(tests, moments_are_those_of_the_distribution, 0, 2);
    tcase_add_test(tests, uniform_leaves_out_its_upper_end);
    tcase_add_test(tests, a_number_depends_on_its_node_and_index);
    tcase_add_test(tests, a_number_depends_on_the_clock);
    tcase_add_test(tests, bad_attributes_are_refused);
    suite_add_tcase(suite, tests);
    return suite;
}
