/* Clipping, and the norm that it goes by. */
#include "tests/ops/harness/harness.h"

static op_job clip_job(const char *limit, const oprun_tensor *gradient) {
    return (op_job){.nodes =
                        text_of("[{'op': 'norm', 'inputs': ['x0'], 'outputs': ['y1']},"
                                " {'op': 'clip_norm', 'inputs': ['x0', 'y1'], 'outputs': ['y0'],"
                                "  'attrs': {'limit': %s}}]",
                                limit),
                    .inputs = {gradient},
                    .outputs = 3};
}

START_TEST(clipping_survives_squares_beyond_f32) {
    op_job job = clip_job("1", TENSOR("f32[2]", 3e19, 4e19));
    EACH_VARIANT (variant) {
        op_result result = op_run(&job, variant);
        assert_close(result.outputs[0], TENSOR("f32[2]", 0.6, 0.8), 2e-7, 0, "clipped");
        assert_close(result.outputs[1], TENSOR("f64[]", 5e19), 1e-7, 0, "norm");
    }
    job = clip_job("-1", job.inputs[0]);
    assert_refused(&job, "limit is -1");
    job = (op_job){.op = "clip_value", .attrs = "{'limit': -1}", .inputs = {job.inputs[0]}};
    assert_refused(&job, "limit is -1");
}
END_TEST

START_TEST(clipping_kernels_agree_across_tasks) {
    uint64_t seed = 7;
    op_job job = clip_job(_i == 0 ? "1" : "1000", tensor_random("f32[7,3,1001]", -1, 1, &seed));
    if (_i == 2) {
        job = (op_job){.op = "clip_value", .attrs = "{'limit': 0.5}", .inputs = {job.inputs[0]}};
    }
    assert_variants_agree(&job, 2e-7);
}
END_TEST

START_TEST(the_norm_covers_every_input) {
    const double last[] = {12, INFINITY, NAN};
    op_job job = {.op = "norm",
                  .inputs = {TENSOR("f32[300,300]", 0.01), tensor_new("f32[0]"),
                             TENSOR("f32[200,2,100]", -0.02), TENSOR("f32[]", last[_i]),
                             TENSOR("f32[]", _i == 2 ? INFINITY : 0)}};
    EACH_VARIANT (variant) {
        assert_close(op_run(&job, variant).outputs[0], TENSOR("f64[]", _i == 0 ? 13 : last[_i]),
                     1e-7, 0, "norm");
    }
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("clip");
    TCase *tests = tcase_create("clip");
    tcase_add_test(tests, clipping_survives_squares_beyond_f32);
    tcase_add_loop_test(tests, clipping_kernels_agree_across_tasks, 0, 3);
    tcase_add_loop_test(tests, the_norm_covers_every_input, 0, 3);
    suite_add_tcase(suite, tests);
    return suite;
}
