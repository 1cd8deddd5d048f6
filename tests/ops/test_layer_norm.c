#include "tests/ops/harness/harness.h"

/* Several tasks of short rows, rows of whole vectors, and one row longer than a task. */
START_TEST(long_inputs_agree_with_the_reference) {
    static const int shapes[][2] = {{900, 19}, {70, 256}, {2, 17001}};
    uint64_t seed = _i;
    const char *shape = text_of("f32[%d,%d]", shapes[_i][0], shapes[_i][1]);
    const char *row = text_of("f32[%d]", shapes[_i][1]);
    op_job job = {.op = "layer_norm",
                  .inputs = {tensor_random(shape, 99999, 100001, &seed),
                             tensor_random(row, -1, 1, &seed), tensor_random(row, -1, 1, &seed)},
                  .upstream = tensor_random(shape, -1, 1, &seed),
                  .outputs = 7,
                  .gradients = _i == 1 ? 1 : 7};
    assert_variants_agree(&job, 3e-7);
}
END_TEST

START_TEST(bad_input_is_refused) {
    const oprun_tensor *x = tensor_new("f32[4,2,3]");
    op_job job = {.op = "layer_norm", .inputs = {x, tensor_new("f32[2]")}};
    assert_refused(&job, "weight is f32[2], but x, f32[4,2,3], from axis 2 on needs f32[3]");
    job = (op_job){
        .op = "layer_norm", .attrs = "{'axis': 1}", .inputs = {x, NULL, tensor_new("f32[3,2]")}};
    assert_refused(&job, "bias is f32[3,2]");
    assert_refused(&(op_job){.op = "layer_norm", .attrs = "{'axis': 3}", .inputs = {x}}, "axis 3");
    assert_refused(&(op_job){.op = "layer_norm", .attrs = "{'eps': -1}", .inputs = {x}},
                   "eps is -1");
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("layer_norm");
    TCase *tests = tcase_create("layer_norm");
    tcase_add_loop_test(tests, long_inputs_agree_with_the_reference, 0, 3);
    tcase_add_test(tests, bad_input_is_refused);
    suite_add_tcase(suite, tests);
    return suite;
}
