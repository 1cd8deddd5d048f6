#include "tests/ops/harness/shapes.h"

static void check_reduction(const char *op, const oprun_tensor *x, const char *axes, bool keep,
                            uint64_t *seed) {
    op_job job = {.op = op,
                  .attrs = text_of("{'axes': %s, 'keep_dims': %s}", axes, keep ? "true" : "false"),
                  .inputs = {x}};
    const oprun_tensor *y = op_run(&job, OP_FAST).outputs[0];
    job.upstream = tensor_random(oprun_shape(y).text, -1000, 1000, seed);
    job.gradients = 1;
    assert_variants_agree(&job, 1e-6);
}

/* Every subset of four axes, with and without keep_dims. */
START_TEST(any_axes_agree_with_the_reference) {
    uint64_t seed = 400 + _i;
    int64_t axes[4];
    int32_t count = 0;
    for (int axis = 0; axis < 4; axis++) {
        if (_i >> axis & 1) {
            axes[count++] = axis;
        }
    }
    for (int keep = 0; keep < 2; keep++) {
        const oprun_tensor *x = shape_filled(shape_random(4, 600, &seed), 0, 1, &seed);
        check_reduction(keep == _i % 2 ? "reduce_sum" : "reduce_mean", x, list_text(axes, count),
                        keep, &seed);
    }
}
END_TEST

START_TEST(chunks_and_strips_agree_with_the_reference) {
    static const char *const cases[][2] = {
        {"f32[2,17001]", "[1]"},      {"f32[130,1030]", "[0]"},       {"f32[9001,5]", "[1]"},
        {"f32[2,19,31,33]", "[2,3]"}, {"f32[5,19,17,23]", "[0,2,3]"},
    };
    uint64_t seed = _i;
    check_reduction("reduce_mean", tensor_random(cases[_i][0], 0, 1, &seed), cases[_i][1], true,
                    &seed);
}
END_TEST

static const char *const long_cases[][2] = {
    {"f32[2,17001]", "1"},
    {"f32[130,1030]", "0"},
    {"f32[3,19,7,5]", "1"},
    {"f32[3,19,7,5]", "2"},
};

/* Negative, so that a lane padded with 0 would win; whole, so that there are ties; and one NaN. */
START_TEST(maxima_agree_with_the_reference) {
    uint64_t seed = 600 + _i;
    oprun_tensor *x = tensor_as(
        tensor_as(tensor_random(long_cases[_i][0], -900, -1, &seed), OPRUN_I32), OPRUN_F32);
    oprun_store(x, oprun_count(x) - 1, NAN);
    const char *axis = long_cases[_i][1];
    op_job job = {.op = "reduce_max",
                  .attrs = text_of("{'axes': [%s]}", axis),
                  .inputs = {x},
                  .gradients = _i >= 2};
    assert_variants_agree(&job, 0);
    const char *flag = _i % 2 ? "true" : "false";
    job = (op_job){.op = "argmax",
                   .attrs = text_of("{'axis': %s, 'last': %s, 'keep_dims': %s}", axis, flag, flag),
                   .inputs = {x}};
    assert_variants_agree(&job, 0);
}
END_TEST

/* Squeeze-and-excite, a scale for each channel, one over the last axis, and a scalar. */
START_TEST(a_broadcast_factor_gets_its_gradient_in_one_pass) {
    static const char *const factors[] = {"f32[3,19,1,1]", "f32[19,1,1]", "f32[23]", "f32[]"};
    const char *shape = "f32[3,19,17,23]";
    uint64_t seed = _i;
    op_job job = {
        .op = "mul",
        .inputs = {tensor_random(shape, 0, 1, &seed), tensor_random(factors[_i], 0, 1, &seed)},
        .upstream = tensor_random(shape, 0, 1, &seed),
        .gradients = 2};
    assert_variants_agree(&job, 1e-6);
    ck_assert_ptr_nonnull(
        strstr(op_run(&job, &(op_variant){.staged = true}).kernels, " reduce_dot:fast "));
}
END_TEST

/* A running sum in f32 is off by about 1% here. */
START_TEST(long_means_stay_accurate) {
    op_job job = {.op = "reduce_mean",
                  .attrs = "{'axes': [0]}",
                  .inputs = {TENSOR(_i ? "f32[500000,2]" : "f32[1000000,1]", 0.1)}};
    assert_close(op_run(&job, OP_FAST).outputs[0], TENSOR(_i ? "f32[2]" : "f32[1]", 0.1), 2e-7, 0,
                 "mean");
}
END_TEST

START_TEST(softmax_agrees_with_the_reference) {
    uint64_t seed = 500 + _i;
    test_shape shape = shape_random(1 + _i % 4, _i < 4 ? 34000 : 900, &seed);
    op_job job = {.op = "softmax",
                  .attrs = text_of("{'axis': %d}", (int)random_between(&seed, 0, shape.rank - 1)),
                  .inputs = {shape_filled(shape, -8, 8, &seed)},
                  .upstream = shape_filled(shape, -1, 1, &seed),
                  .gradients = 1};
    assert_variants_agree(&job, 5e-7);
    if (_i >= 4) {
        job.op = "log_softmax";
        assert_variants_agree(&job, 3e-6);
    }
}
END_TEST

/* The staged variants let it overwrite its inputs. */
START_TEST(softmax_backward_in_place_or_not) {
    op_job job = {.op = "softmax_grad",
                  .inputs = {TENSOR("f32[2]", 1, 0), TENSOR("f32[2]", 0.25, 0.75)}};
    EACH_VARIANT (variant) {
        assert_same_bits(op_run(&job, variant).outputs[0], TENSOR("f32[2]", 0.1875, -0.1875), "dx");
    }
}
END_TEST

static void assert_magnitude(const oprun_tensor *x, double expected) {
    op_job job = {.op = "magnitude", .inputs = {x}};
    EACH_VARIANT (variant) {
        op_result result = op_run(&job, variant);
        assert_close(result.outputs[0], TENSOR("f64[]", expected), 0, 0, "magnitude");
        ck_assert_ptr_null(strstr(result.kernels, "copy"));
    }
}

START_TEST(magnitude_finds_the_worst_element) {
    static const char *const shapes[] = {"f32[3]", "f32[2,3,29]", "f32[1,7,10007]", "f16[70]"};
    static const double ever_worse[] = {-2.5, 7, -INFINITY, -NAN};
    uint64_t seed = _i;
    oprun_tensor *x = tensor_random(shapes[_i], -1, 1, &seed);
    int64_t last = oprun_count(x) - 1;
    const int64_t places[] = {last, 0, last / 2, last};
    for (int index = 0; index < 4; index++) {
        oprun_store(x, places[index], ever_worse[index]);
        assert_magnitude(x, fabs(ever_worse[index]));
    }
}
END_TEST

START_TEST(magnitude_of_odd_inputs) {
    assert_magnitude(tensor_new("f32[0]"), 0);
    assert_magnitude(TENSOR("i64[2]", 5, -9), 0);
    assert_magnitude(TENSOR("f32[2]", 0, -0x1p-149), 0x1p-149);
    assert_magnitude(TENSOR("f64[3]", 1, -1e300, 2), 1e300);
    assert_magnitude(TENSOR("f32[3]", NAN, INFINITY, 2), NAN);
}
END_TEST

START_TEST(bad_axes_are_refused) {
    const oprun_tensor *x = tensor_new("f32[2,3]");
    assert_refused(&(op_job){.op = "reduce_sum", .attrs = "{'axes': [2]}", .inputs = {x}},
                   "axis 2 is out of range: f32[2,3] has rank 2");
    assert_refused(&(op_job){.op = "reduce_mean", .attrs = "{'axes': [0, -2]}", .inputs = {x}},
                   "axis 0 twice");
    assert_refused(&(op_job){.op = "argmax", .inputs = {tensor_new("f32[0,3]")}},
                   "axis 0 of f32[0,3] is empty");
    assert_refused(
        &(op_job){.op = "softmax", .attrs = "{'axis': -4611686018427387904}", .inputs = {x}},
        "axis -4611686018427387904 is out of range");
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("reduce");
    TCase *tests = tcase_create("reduce");
    tcase_add_loop_test(tests, any_axes_agree_with_the_reference, 0, 16);
    tcase_add_loop_test(tests, chunks_and_strips_agree_with_the_reference, 0, 5);
    tcase_add_loop_test(tests, maxima_agree_with_the_reference, 0, 4);
    tcase_add_loop_test(tests, a_broadcast_factor_gets_its_gradient_in_one_pass, 0, 4);
    tcase_add_loop_test(tests, long_means_stay_accurate, 0, 2);
    tcase_add_loop_test(tests, softmax_agrees_with_the_reference, 0, 12);
    tcase_add_test(tests, softmax_backward_in_place_or_not);
    tcase_add_loop_test(tests, magnitude_finds_the_worst_element, 0, 4);
    tcase_add_test(tests, magnitude_of_odd_inputs);
    tcase_add_test(tests, bad_axes_are_refused);
    suite_add_tcase(suite, tests);
    return suite;
}
