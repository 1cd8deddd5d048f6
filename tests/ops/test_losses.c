/* xent, rank_loss and accuracy: known answers, refusals, and shapes too large for a fixture. */
#include "tests/ops/harness/harness.h"

START_TEST(an_ignored_row_has_no_loss_and_exactly_no_gradient) {
    const double fillers[] = {3, -INFINITY, INFINITY, NAN};
    double filler = fillers[_i];
    op_job job = {
        .op = "xent",
        .attrs = "{'ignore_index': -1}",
        .inputs = {TENSOR("f32[2,3]", filler, filler, filler, 1, 2, 3), TENSOR("i64[2]", -1, 2)},
        .outputs = 3,
        .gradients = 1};
    EACH_VARIANT (variant) {
        op_result result = op_run(&job, variant);
        assert_close(result.outputs[0], TENSOR("f32[]", 0.407606), 2e-6, 0, "loss");
        assert_same_bits(result.outputs[1], TENSOR("f64[]", 1), "count");
        assert_close(result.gradients[0],
                     TENSOR("f32[2,3]", 0, 0, 0, 0.090031, 0.244728, -0.334759), 1e-5, 0,
                     "gradient");
        ck_assert_str_eq(result.notices, "");
    }
}
END_TEST

START_TEST(a_batch_that_counts_for_nothing_gives_zeros_and_a_notice) {
    const oprun_tensor *logits = TENSOR("f32[2,2]", 1, 2, 3, 4);
    const op_job jobs[] = {
        {.inputs = {logits, TENSOR("i64[2]", -100)}},
        {.inputs = {logits, TENSOR("i64[2]", 1), TENSOR("f32[2]", 1, 0)}},
        {.inputs = {tensor_new("f32[0,2]"), tensor_new("i64[0]")}},
    };
    op_job job = jobs[_i];
    job.op = "xent";
    job.gradients = 1;
    EACH_VARIANT (variant) {
        op_result result = op_run(&job, variant);
        assert_same_bits(result.outputs[0], TENSOR("f32[]", 0), "loss");
        assert_close(result.gradients[0], tensor_new(oprun_shape(job.inputs[0]).text), 0, 0,
                     "gradient");
        ASSERT_CONTAINS(result.notices, "every label of a batch is ignored");
    }
}
END_TEST

START_TEST(micro_batches_under_a_total_count_equal_the_whole_batch) {
    const char *nodes =
        "[{'op': 'xent_grad', 'inputs': ['x0', 'x1', null, 'x2', 'x3'], 'outputs': ['y0']},"
        " {'op': 'xent', 'inputs': ['x0', 'x1'], 'outputs': ['y1', 'y2']}]";
    const oprun_tensor *one = TENSOR("f32[]", 1);
    const oprun_tensor *total = TENSOR("f64[]", 4);
    op_job small = {
        .nodes = nodes,
        .outputs = 7,
        .inputs = {TENSOR("f32[1,4]", log(3), 0, 0, 0), TENSOR("i64[1]", 0), one, total}};
    op_job large = {.nodes = nodes,
                    .outputs = 7,
                    .inputs = {TENSOR("f32[3,4]", 0), TENSOR("i64[3]", 0), one, total}};
    EACH_VARIANT (variant) {
        op_result parts[] = {op_run(&small, variant), op_run(&large, variant)};
        double sum = 0;
        for (int part = 0; part < 2; part++) {
            sum += oprun_load(parts[part].outputs[1], 0) * oprun_load(parts[part].outputs[2], 0);
        }
        ck_assert_double_eq_tol(sum / 4, 1.213008, 1e-6);
        assert_close(parts[0].outputs[0],
                     TENSOR("f32[1,4]", -1.0 / 8, 1.0 / 24, 1.0 / 24, 1.0 / 24), 1e-6, 0,
                     "gradient");
        ck_assert_double_eq_tol(oprun_load(parts[1].outputs[0], 0), -3.0 / 16, 1e-7);
    }
}
END_TEST

START_TEST(a_confident_row_keeps_the_digits_of_its_tiny_loss) {
    double rest = exp(-40) + exp(-60);
    op_job job = {.op = "xent",
                  .inputs = {TENSOR("f32[1,3]", -30, 10, -50),
                             _i == 0 ? TENSOR("i64[1]", 1) : TENSOR("f32[1,3]", 0, 1, 0)},
                  .gradients = 1};
    EACH_VARIANT (variant) {
        op_result result = op_run(&job, variant);
        assert_close(result.outputs[0], TENSOR("f32[]", rest), 1e-6, 0, "loss");
        assert_close(result.gradients[0], TENSOR("f32[1,3]", exp(-40), -rest, exp(-60)), 1e-6, 0,
                     "gradient");
    }
}
END_TEST

START_TEST(the_first_bad_label_is_named) {
    op_job job = {.op = _i == 0 ? "xent" : "accuracy",
                  .inputs = {tensor_new("f32[4,2]"), TENSOR("i64[4]", -100, 1, 2, -4)}};
    assert_refused(&job, "the label in row 2 is 2; it must be in the range 0 to 1");
    job.inputs[1] = TENSOR("i64[4]", 0, -4, 2, 0);
    assert_refused(&job, "row 1 is -4");
    job.inputs[1] = TENSOR("i64[4]", 0, 0, 0, 0x1p62);
    assert_refused(&job, "row 3 is 4611686018427387904");
    job.inputs[0] = tensor_new("f32[2,5,3]");
    job.inputs[1] = TENSOR("u8[2,3]", 0, 1, 2, 3, 4, 255);
    assert_refused(&job, "row 1, position 2, is 255");
}
END_TEST

static const struct {
    const char *op;
    const char *shapes[3];
    const char *attrs;
    const char *message;
} refusals[] = {
    {"xent", {"f32[4,3]", "i64[4,1]"}, NULL, "target is i64[4,1], but logits f32[4,3] need"},
    {"xent", {"f32[4,1]", "f32[4]"}, NULL, "class ids, i64[4], or probabilities, f32[4,1]"},
    {"xent", {"f32[4,3]", "i64[5]"}, NULL, "target is i64[5]"},
    {"xent", {"f32[4,3]", "f64[4,3]"}, NULL, "target is f64[4,3]"},
    {"xent", {"f32[]", "i64[]"}, NULL, "logits is f32[]"},
    {"xent", {"f32[4,0]", "i64[4]"}, NULL, "at least one class"},
    {"xent", {"f32[4,3]", "i64[4]", "f32[4]"}, NULL, "class_weight is f32[4]"},
    {"xent", {"f32[4,3]", "i64[4]"}, "{'label_smoothing': 1.5}", "label_smoothing is 1.5"},
    {"xent", {"f32[4,3]", "i64[4]"}, "{'label_smoothing': 'nan'}", "label_smoothing is nan"},
    {"xent", {"f32[4,3]", "i64[4]"}, "{'reduction': 'max'}", "max"},
    {"xent", {"f32[4,3]", "f32[4,3]"}, "{'ignore_index': 0}", "holds probabilities"},
    {"accuracy", {"f32[4,3]", "i64[4,1]"}, NULL, "target is i64[4,1]"},
    {"rank_loss", {"f32[4]", "f32[4,1]", "f32[4,1]"}, NULL, "label is f32[4] but left is f32[4,1]"},
    {"rank_loss", {"f32[4]", "f32[4]", "f32[1]"}, NULL, "right is f32[1]"},
    {"rank_loss", {"f32[4]", "f32[4]", "f64[4]"}, NULL, "right is f64[4]"},
};

START_TEST(bad_shapes_and_attributes_are_refused) {
    op_job job = {.op = refusals[_i].op, .attrs = refusals[_i].attrs};
    for (int index = 0; index < 3 && refusals[_i].shapes[index]; index++) {
        job.inputs[index] = tensor_new(refusals[_i].shapes[index]);
    }
    assert_refused(&job, refusals[_i].message);
}
END_TEST

START_TEST(a_loss_for_each_row_keeps_the_batch_axis) {
    oprun_tensor *logits = tensor_new("f32[4,3,2]");
    logits->batch_axis = 0;
    op_job job = {
        .op = "xent", .attrs = "{'reduction': 'none'}", .inputs = {logits, tensor_new("i64[4,2]")}};
    ck_assert_int_eq(op_run(&job, OP_FAST).outputs[0]->batch_axis, 0);
    job.attrs = NULL;
    ck_assert_int_eq(op_run(&job, OP_FAST).outputs[0]->batch_axis, OPRUN_NO_AXIS);
}
END_TEST

START_TEST(kernels_agree_on_random_classifications) {
    uint64_t seed = (uint64_t)_i;
    int classes = (int)random_between(&seed, 1, _i % 4 == 0 ? 600 : 40);
    int rows = (int)random_between(&seed, 1, 12000 / (classes + 10));
    const char *places = _i % 5 < 2 ? ",3" : "";
    const char *shape = text_of("f32[%d,%d%s]", rows, classes, places);
    const char *ids = text_of("i64[%d%s]", rows, places);
    const char *const reductions[] = {"mean", "sum", "none"};
    op_job job = {
        .op = "xent",
        .attrs = text_of("{'ignore_index': -1, 'reduction': '%s', 'label_smoothing': %g}",
                         reductions[_i % 3], random_between(&seed, 0, 1) * 0.3),
        .inputs = {tensor_random(shape, -8, 8, &seed),
                   _i % 2 ? tensor_random(shape, 0, 2.0 / classes, &seed)
                          : tensor_random(ids, -1, classes, &seed),
                   _i % 4 < 2 ? tensor_random(text_of("f32[%d]", classes), 0, 2, &seed) : NULL},
        .outputs = 3,
        .gradients = 1};
    assert_variants_agree(&job, 1e-5);
    ASSERT_CONTAINS(op_run(&job, OP_FAST).kernels, " xent_grad:fast ");

    op_job metric = {
        .op = "accuracy",
        .attrs = "{'ignore_index': -1}",
        .inputs = {tensor_as(tensor_random(text_of("i64%s", shape + 3), 0, 3, &seed), OPRUN_F32),
                   job.inputs[1]},
        .outputs = 3};
    assert_variants_agree(&metric, 0);
}
END_TEST

START_TEST(accuracy_counts_nan_as_wrong_and_ties_for_the_first) {
    op_job job = {.op = "accuracy",
                  .inputs = {TENSOR("f32[7,2]", NAN, 0, 1, NAN, 5, 5, 5, 5, -INFINITY, -INFINITY, 0,
                                    INFINITY, NAN, NAN),
                             TENSOR("i64[7]", 0, 0, 0, 1, 0, 1, -100)},
                  .outputs = 3};
    op_job ignored = job;
    ignored.inputs[1] = TENSOR("i64[7]", -100);
    EACH_VARIANT (variant) {
        op_result result = op_run(&job, variant);
        assert_same_bits(result.outputs[0], TENSOR("f32[]", 0.5), "accuracy");
        assert_same_bits(result.outputs[1], TENSOR("f64[]", 6), "count");
        result = op_run(&ignored, variant);
        assert_same_bits(result.outputs[0], TENSOR("f32[]", 0), "accuracy");
        assert_same_bits(result.outputs[1], TENSOR("f64[]", 0), "count");
    }
}
END_TEST

START_TEST(rank_loss_gives_known_answers) {
    op_job job = {.op = "rank_loss",
                  .inputs = {TENSOR("f32[5]", 0, 1, 0.5, 0, 0),
                             TENSOR("f32[5]", 100, 0, 4e-20, NAN, INFINITY), TENSOR("f32[5]", 0)},
                  .gradients = 6};
    EACH_VARIANT (variant) {
        op_result result = op_run(&job, variant);
        assert_close(result.outputs[0], TENSOR("f32[5]", 100, log(2), log(2), NAN, INFINITY), 1e-6,
                     0, "loss");
        assert_close(result.gradients[1], TENSOR("f32[5]", 1, -0.5, 1e-20, NAN, 1), 1e-6, 0,
                     "d_left");
        assert_close(result.gradients[2], TENSOR("f32[5]", -1, 0.5, -1e-20, NAN, -1), 1e-6, 0,
                     "d_right");
    }
}
END_TEST

START_TEST(rank_loss_is_accurate_relative_to_each_result) {
    uint64_t seed = 7;
    op_job job = {.op = "rank_loss",
                  .inputs = {tensor_as(tensor_random("i64[20001]", 0, 2, &seed), OPRUN_F32),
                             tensor_random("f32[20001]", -60, 60, &seed),
                             tensor_random("f32[20001]", -20, 20, &seed)},
                  .gradients = 7};
    assert_variants_agree(&job, 1e-6);
    op_job wide = op_widened(&job);
    op_result expected = op_run(&wide, OP_REFERENCE);
    EACH_VARIANT (variant) {
        op_result result = op_run(&job, variant);
        assert_close(result.outputs[0], expected.outputs[0], 6e-7, 0, "loss");
        assert_close(result.gradients[1], expected.gradients[1], 6e-7, 0, "d_left");
    }
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("losses");
    TCase *tests = tcase_create("losses");
    tcase_add_loop_test(tests, an_ignored_row_has_no_loss_and_exactly_no_gradient, 0, 4);
    tcase_add_loop_test(tests, a_batch_that_counts_for_nothing_gives_zeros_and_a_notice, 0, 3);
    tcase_add_test(tests, micro_batches_under_a_total_count_equal_the_whole_batch);
    tcase_add_loop_test(tests, a_confident_row_keeps_the_digits_of_its_tiny_loss, 0, 2);
    tcase_add_loop_test(tests, the_first_bad_label_is_named, 0, 2);
    tcase_add_loop_test(tests, bad_shapes_and_attributes_are_refused, 0,
                        sizeof refusals / sizeof *refusals);
    tcase_add_test(tests, a_loss_for_each_row_keeps_the_batch_axis);
    tcase_add_loop_test(tests, kernels_agree_on_random_classifications, 0, 12);
    tcase_add_test(tests, accuracy_counts_nan_as_wrong_and_ties_for_the_first);
    tcase_add_test(tests, rank_loss_gives_known_answers);
    tcase_add_test(tests, rank_loss_is_accurate_relative_to_each_result);
    suite_add_tcase(suite, tests);
    return suite;
}
