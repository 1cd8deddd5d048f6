/* Slices, expand, pad and gather on sizes that make several tasks, and what they refuse. */
#include "tests/ops/harness/shapes.h"

static const char *const types[] = {"f32", "f32", "i64", "u8", "f32", "bf16"};

/* With an x of `shape` in one of the types; in f32 the gradient is compared too. */
static void assert_agrees(op_job job, test_shape shape, int trial, uint64_t *seed) {
    const char *type = types[trial % 6];
    job.inputs[0] =
        tensor_random(text_of("%s%s", type, list_text(shape.dims, shape.rank)), 0, 100, seed);
    if (job.inputs[0]->type == OPRUN_F32) {
        const oprun_tensor *y = op_run(&job, OP_FAST).outputs[0];
        job.upstream = tensor_as(
            tensor_random(text_of("i32%s", oprun_shape(y).text + 3), -9, 9, seed), OPRUN_F32);
        job.gradients = 1;
    }
    assert_variants_agree(&job, 0);
}

static test_shape some_shape(int trial, uint64_t *seed) {
    return shape_random(1 + trial % 4, trial < 3 ? 36000 : 600, seed);
}

START_TEST(strided_slices_agree_with_the_reference) {
    uint64_t seed = 10 + _i;
    test_shape shape = _i == 0 ? (test_shape){4, {3, 37, 30, 41}} : some_shape(_i + 2, &seed);
    int64_t starts[4], ends[4], steps[4];
    for (int32_t axis = 0; axis < shape.rank; axis++) {
        steps[axis] = (const int64_t[]){1, 1, 1, -1, 2, -3}[random_between(&seed, 0, 5)];
        int64_t margin = random_between(&seed, 0, shape.dims[axis] > 2);
        starts[axis] = steps[axis] > 0 ? margin : -1 - margin;
        ends[axis] = steps[axis] > 0 ? INT64_MAX : INT64_MIN;
    }
    op_job job = {.op = "strided_slice",
                  .attrs = text_of("{'starts': %s, 'ends': %s, 'steps': %s}",
                                   list_text(starts, shape.rank), list_text(ends, shape.rank),
                                   list_text(steps, shape.rank))};
    assert_agrees(job, shape, _i, &seed);
}
END_TEST

START_TEST(expansions_agree_with_the_reference) {
    uint64_t seed = 40 + _i;
    test_shape shape = some_shape(_i + 2, &seed);
    op_job job = {.op = "expand",
                  .attrs = text_of("{'shape': %s}", list_text(shape.dims, shape.rank))};
    for (int32_t axis = 0; axis < shape.rank; axis++) {
        shape.dims[axis] = random_between(&seed, 0, 1) ? 1 : shape.dims[axis];
    }
    assert_agrees(job, shape, _i, &seed);
}
END_TEST

START_TEST(borders_agree_with_the_reference) {
    static const char *const modes[] = {"constant", "reflect", "edge", "wrap", "constant"};
    uint64_t seed = 70 + _i;
    test_shape shape = _i < 2 ? (test_shape){4, {2, 7, 30, 31}} : some_shape(_i + 1, &seed);
    int64_t pads[8];
    for (int32_t index = 0; index < 2 * shape.rank; index++) {
        int64_t least = shape.dims[index % shape.rank] > 2 ? -1 : 0;
        pads[index] = random_between(&seed, 0, 1) ? random_between(&seed, least, 3) : 0;
    }
    op_job job = {.op = "pad",
                  .attrs = text_of("{'pads': %s, 'mode': '%s', 'value': %d}",
                                   list_text(pads, 2 * shape.rank), modes[_i % 5], _i % 2 * 3)};
    assert_agrees(job, shape, _i, &seed);
}
END_TEST

START_TEST(gathers_agree_with_the_reference) {
    static const char *const indices[] = {"i64[9]", "i32[]", "i64[2,3]"};
    uint64_t seed = 100 + _i;
    test_shape shape = _i < 2 ? (test_shape){3, {2, 11, 1700}} : some_shape(_i + 1, &seed);
    int32_t axis = _i < 2 ? 1 : (int32_t)random_between(&seed, 0, shape.rank - 1);
    double size = (double)shape.dims[axis];
    op_job job = {.op = "gather",
                  .attrs = text_of("{'axis': %d}", axis),
                  .inputs = {NULL, tensor_random(indices[_i % 3], -size, size, &seed)}};
    assert_agrees(job, shape, _i, &seed);
}
END_TEST

START_TEST(duplicates_are_added_in_order) {
    op_job job = {.op = "gather",
                  .inputs = {tensor_new("f32[2]"), TENSOR("i64[4]", 1, -1, 0, 1)},
                  .upstream = TENSOR("f32[4]", 1e8, -1e8, 5, 1),
                  .gradients = 1};
    EACH_VARIANT (variant) {
        assert_same_bits(op_run(&job, variant).gradients[0], TENSOR("f32[2]", 5, 1), "dx");
    }
}
END_TEST

START_TEST(a_bad_index_is_named) {
    op_job job = {.op = "gather",
                  .attrs = "{'axis': 1}",
                  .inputs = {tensor_new("f32[2,3]"), TENSOR("i64[2,2]", 0, -3, 3, 1)}};
    assert_refused(&job, "index 3 at [1,0] is out of range: axis 1 of f32[2,3] has 3 entries");
    job.inputs[1] = TENSOR("i32[]", -4);
    assert_refused(&job, "index -4 at [] is out of range");
}
END_TEST

/* Only the result is copied, back to plain. */
START_TEST(images_stay_channels_last) {
    op_job job = {
        .nodes = "[{'op': 'pad', 'inputs': ['x0'], 'outputs': ['a'],"
                 "  'attrs': {'pads': [1, 1], 'axes': [2], 'mode': 'edge'}},"
                 " {'op': 'split', 'inputs': ['a'], 'outputs': ['b'],"
                 "  'attrs': {'part': 1, 'axis': 1, 'parts': 2}},"
                 " {'op': 'concat', 'inputs': ['a', 'b'], 'outputs': ['c'], 'attrs': {'axis': 1}},"
                 " {'op': 'strided_slice', 'inputs': ['c'], 'outputs': ['y0'],"
                 "  'attrs': {'starts': [1], 'ends': [9], 'axes': [3], 'steps': [2]}}]",
        .inputs = {tensor_new("f32[2,4,5,6]")}};
    const char *kernels = op_run(&job, &(op_variant){.staged = true}).kernels;
    ASSERT_CONTAINS(kernels, " pad:fast split:fast concat:fast strided_slice:fast copy:fast ");
}
END_TEST

START_TEST(bad_attributes_are_refused) {
    static const char *const cases[][3] = {
        {"strided_slice", "{'starts': [0, 0, 0], 'ends': [1, 1, 1]}", "has rank 2"},
        {"strided_slice", "{'starts': [0], 'ends': []}", "ends has 0 entries"},
        {"strided_slice", "{'starts': [0], 'ends': [1], 'axes': [0, 1]}", "axes has 2 entries"},
        {"strided_slice", "{'starts': [0], 'ends': [1], 'steps': [0]}", "steps has 0 for axis 0"},
        {"strided_slice", "{'starts': [0, 0], 'ends': [1, 1], 'axes': [0, -2]}", "axis 0 twice"},
        {"split", "{'part': 0}", "parts is 0"},
        {"split", "{'part': 2, 'parts': 2}", "part is 2"},
        {"split", "{'part': 0, 'sizes': [3, -1]}", "must add up to axis 0"},
        {"split", "{'part': 0, 'sizes': [9223372036854775807, 9223372036854775807, 4]}", "add up"},
        {"split", "{'part': 0, 'sizes': [1, 1], 'parts': 3}", "sizes has 2 entries"},
        {"expand", "{'shape': [2]}", "cannot broadcast f32[2,3] with f32[2]"},
        {"expand", "{'shape': [281474976710656, 1, 1]}", "more than 2^48"},
        {"pad", "{'pads': [1, 1]}", "pads has 2 entries"},
        {"pad", "{'pads': [-9223372036854775808, 0, 0, 0]}", "the limit is 2^48"},
        {"pad", "{'pads': [281474976710656, 0, 0, 0]}", "more than 2^48"},
        {"pad", "{'pads': [0, -2, 0, -2]}", "cut more than there is of axis 1"},
        {"pad", "{'pads': [-2, 0, 1, 0], 'mode': 'wrap'}", "no elements to repeat along axis 0"},
        {"squeeze", "{'axes': [1]}", "does not have size 1"},
        {"unsqueeze", "{'axes': [3]}", "the result has rank 3"},
        {"unsqueeze", "{'axes': [0, 1, 2, 3, 4, 5, 6]}", "9 axes"},
        {"fold", "{'axis': 3}", "axis 3 is out of range"},
        {"reshape", "{'shape': [0, -1], 'allow_zero': true}", "cannot reshape"},
    };
    const oprun_tensor *x = tensor_new("f32[2,3]");
    for (size_t index = 0; index < sizeof cases / sizeof *cases; index++) {
        assert_refused(&(op_job){.op = cases[index][0], .attrs = cases[index][1], .inputs = {x}},
                       cases[index][2]);
    }
    op_job job = {
        .op = "pad", .attrs = "{'pads': [1, 1], 'value': 256}", .inputs = {tensor_new("u8[2]")}};
    assert_refused(&job, "256, which u8 cannot hold");
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("indexing");
    TCase *tests = tcase_create("indexing");
    tcase_add_loop_test(tests, strided_slices_agree_with_the_reference, 0, 12);
    tcase_add_loop_test(tests, expansions_agree_with_the_reference, 0, 8);
    tcase_add_loop_test(tests, borders_agree_with_the_reference, 0, 15);
    tcase_add_loop_test(tests, gathers_agree_with_the_reference, 0, 10);
    tcase_add_test(tests, duplicates_are_added_in_order);
    tcase_add_test(tests, a_bad_index_is_named);
    tcase_add_test(tests, images_stay_channels_last);
    tcase_add_test(tests, bad_attributes_are_refused);
    suite_add_tcase(suite, tests);
    return suite;
}
