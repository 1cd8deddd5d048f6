#include "tests/ops/harness/shapes.h"

START_TEST(transposes_agree_with_the_reference) {
    uint64_t seed = 200 + _i;
    for (int trial = 0; trial < 4; trial++) {
        test_shape shape = shape_random(2 + (trial + _i) % 4, trial == 0 ? 40000 : 1500, &seed);
        int64_t axes[OPRUN_MAX_RANK] = {0};
        for (int32_t axis = 0; axis < shape.rank; axis++) {
            int64_t place = random_between(&seed, 0, axis);
            axes[axis] = axes[place];
            axes[place] = axis;
        }
        op_job job = {.op = "transpose",
                      .attrs = text_of("{'axes': %s}", list_text(axes, shape.rank)),
                      .inputs = {shape_filled(shape, -1, 1, &seed)}};
        assert_variants_agree(&job, 0);
    }
}
END_TEST

/* The harness makes x channels-last by its own arithmetic, and results come back plain. */
START_TEST(changes_of_layout_keep_every_bit) {
    static const char *const shapes[] = {"f32[2,3,75,77]",  "i32[1,150,13,11]", "f32[9,1,50,41]",
                                         "f32[4,7,1,1]",    "u8[2,3,5,7]",      "f64[2,17,9]",
                                         "bf16[1,2,3,4,5]", "f32[2,0,3]"};
    uint64_t seed = _i;
    oprun_tensor *x = tensor_new(shapes[_i]);
    for (size_t index = 0; index < oprun_bytes(x); index++) {
        ((uint8_t *)x->data)[index] = (uint8_t)random_next(&seed);
    }
    op_job job = {.op = _i % 2 ? "identity" : "copy", .inputs = {x}};
    EACH_VARIANT (variant) {
        assert_same_bits(op_run(&job, variant).outputs[0], x, "y");
    }
    op_variant reference = {.reference = true, .staged = true};
    assert_same_bits(op_run(&job, &reference).outputs[0], x, "y");
}
END_TEST

START_TEST(joins_agree_with_the_reference) {
    uint64_t seed = 300 + _i;
    test_shape shape = {4, {7, 9, 11, 13}};
    op_job job = {.op = "concat", .attrs = text_of("{'axis': %d}", _i), .gradients = 7};
    static const int64_t sizes[] = {1, 25, 6, 32};
    for (int part = 0; part < 4; part++) {
        shape.dims[_i] = sizes[part];
        *(part < 3 ? &job.inputs[part] : &job.upstream) = shape_filled(shape, -1, 1, &seed);
    }
    assert_variants_agree(&job, 0);
}
END_TEST

START_TEST(slices_agree_with_the_reference) {
    uint64_t seed = 400 + _i;
    op_job job = {.op = "slice",
                  .attrs = text_of("{'axis': %d, 'start': 2, 'end': -1}", _i),
                  .inputs = {shape_filled((test_shape){3, {29, 31, 33}}, -1, 1, &seed)},
                  .gradients = 1};
    assert_variants_agree(&job, 0);
}
END_TEST

START_TEST(an_image_becomes_a_sequence_without_a_copy) {
    uint64_t seed = 5;
    op_job job = {.nodes = "[{'op': 'flatten', 'inputs': ['x0'], 'outputs': ['pixels'],"
                           "  'attrs': {'axis': 2}},"
                           " {'op': 'transpose', 'inputs': ['pixels'], 'outputs': ['y0'],"
                           "  'attrs': {'axes': [0, 2, 1]}}]",
                  .inputs = {tensor_random("f32[2,3,4,5]", -1, 1, &seed)}};
    ck_assert_ptr_null(strstr(op_run(&job, &(op_variant){.staged = true}).kernels, "copy"));
    assert_variants_agree(&job, 0);
}
END_TEST

START_TEST(detach_stops_the_gradient) {
    op_job job = {.nodes = "[{'op': 'detach', 'inputs': ['x0'], 'outputs': ['fixed']},"
                           " {'op': 'mul', 'inputs': ['x0', 'fixed'], 'outputs': ['y0']}]",
                  .inputs = {TENSOR("f32[2]", 3, -5)},
                  .gradients = 1};
    EACH_VARIANT (variant) {
        assert_same_bits(op_run(&job, variant).gradients[0], job.inputs[0], "dx");
    }
}
END_TEST

START_TEST(the_batch_axis_is_followed) {
    static const struct {
        const char *op;
        const char *attrs;
        int32_t batch_axis;
    } cases[] = {
        {"flatten", NULL, 0},
        {"flatten", "{'axis': 0}", OPRUN_NO_AXIS},
        {"reshape", "{'shape': [1, 4, -1]}", 1},
        {"reshape", "{'shape': [6, 4]}", OPRUN_NO_AXIS},
        {"transpose", "{'axes': [1, 2, 0]}", 2},
    };
    oprun_tensor *x = tensor_new("f32[4,3,2]");
    x->batch_axis = 0;
    op_job job = {.op = cases[_i].op, .attrs = cases[_i].attrs, .inputs = {x}};
    ck_assert_int_eq(op_run(&job, OP_FAST).outputs[0]->batch_axis, cases[_i].batch_axis);
}
END_TEST

START_TEST(bad_attributes_are_refused) {
    static const char *const cases[][3] = {
        {"reshape", "{'shape': [4, 2]}", "cannot reshape f32[2,3], with 6 elements, to f32[4,2]"},
        {"reshape", "{'shape': [4, -1]}", "to f32[4,-1]"},
        {"reshape", "{'shape': [-1, -1]}", "only one can be inferred"},
        {"reshape", "{'shape': [-2, -3]}", "-2 at axis 0, which is negative"},
        {"reshape", "{'shape': [0, 0, 0]}", "no such axis"},
        {"reshape", "{'shape': [4611686018427387904, 4, -1]}", "more than 2^48"},
        {"reshape", "{'shape': [1, 1, 1, 1, 1, 1, 1, 1, 6]}", "9 axes"},
        {"flatten", "{'axis': 2}", "axis 2 is out of range"},
        {"transpose", "{'axes': [0]}", "has rank 2"},
        {"transpose", "{'axes': [1, -1]}", "axis 1 twice"},
        {"transpose", "{'axes': [0, 4294967297]}", "axis 4294967297 is out of range"},
        {"concat", "{'axis': -3}", "axis -3 is out of range"},
    };
    const oprun_tensor *x = tensor_new("f32[2,3]");
    for (size_t index = 0; index < sizeof cases / sizeof *cases; index++) {
        assert_refused(&(op_job){.op = cases[index][0], .attrs = cases[index][1], .inputs = {x}},
                       cases[index][2]);
    }
    op_job join = {.op = "concat", .attrs = "{'axis': 0}", .inputs = {x, tensor_new("f32[2,4]")}};
    assert_refused(&join, "f32[2,3] and f32[2,4] may differ only along axis 0");
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("shape");
    TCase *tests = tcase_create("shape");
    tcase_add_loop_test(tests, transposes_agree_with_the_reference, 0, 8);
    tcase_add_loop_test(tests, changes_of_layout_keep_every_bit, 0, 8);
    tcase_add_loop_test(tests, joins_agree_with_the_reference, 0, 4);
    tcase_add_loop_test(tests, slices_agree_with_the_reference, 0, 3);
    tcase_add_test(tests, an_image_becomes_a_sequence_without_a_copy);
    tcase_add_test(tests, detach_stops_the_gradient);
    tcase_add_loop_test(tests, the_batch_axis_is_followed, 0, 5);
    tcase_add_test(tests, bad_attributes_are_refused);
    suite_add_tcase(suite, tests);
    return suite;
}
