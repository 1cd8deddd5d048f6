/* logistic_loss, mse_loss and the ranking metrics: extremes, refusals and large shapes. */
#include "tests/ops/harness/harness.h"

static const char *const losses[] = {"logistic_loss", "mse_loss"};

static void assert_measure(op_job job, double value, double count) {
    job.outputs = 3;
    EACH_VARIANT (variant) {
        op_result result = op_run(&job, variant);
        assert_close(result.outputs[0], TENSOR("f32[]", value), 1e-6, 0, job.op);
        assert_same_bits(result.outputs[1], TENSOR("f64[]", count), "count");
    }
}

START_TEST(loss_kernels_agree_on_large_shapes) {
    const char *const reductions[] = {"mean", "sum", "none"};
    const char *shape = _i % 4 < 2 ? "f32[3,11,23,27]" : "f32[4099,6]";
    uint64_t seed = (uint64_t)_i;
    op_job job = {.op = losses[_i % 2],
                  .attrs = text_of("{'reduction': '%s'}", reductions[_i % 3]),
                  .inputs = {tensor_random(shape, -9, 9, &seed), tensor_random(shape, 0, 1, &seed)},
                  .outputs = 3,
                  .gradients = _i % 3 + 1};
    assert_variants_agree(&job, 1e-6);
    ASSERT_CONTAINS(op_run(&job, OP_FAST).kernels, "_loss_grad:fast ");
}
END_TEST

START_TEST(a_mean_loss_is_finite_whenever_it_can_be) {
    const oprun_tensor *zeros = TENSOR("f32[100]", 0);
    assert_measure((op_job){.op = losses[0], .inputs = {TENSOR("f32[100]", 3e38), zeros}}, 3e38,
                   100);
    assert_measure((op_job){.op = losses[1], .inputs = {TENSOR("f32[100]", 1e19), zeros}}, 1e38,
                   100);
    for (int op = 0; op < 2; op++) {
        const oprun_tensor *empty = tensor_new("f32[0,2]");
        assert_measure((op_job){.op = losses[op], .inputs = {empty, empty}, .gradients = 3}, 0, 0);
        assert_measure((op_job){.op = losses[op], .inputs = {TENSOR("f32[100]", NAN), zeros}}, NAN,
                       100);
    }
}
END_TEST

START_TEST(a_gradient_divides_by_the_count_that_it_is_given) {
    op_job job = {.op = text_of("%s_grad", losses[_i]),
                  .inputs = {TENSOR("f32[2]", 0), TENSOR("f32[2]", 0, 1), TENSOR("f32[]", 1),
                             TENSOR("f64[]", 8)}};
    const oprun_tensor *expected =
        _i == 0 ? TENSOR("f32[2]", 1.0 / 16, -1.0 / 16) : TENSOR("f32[2]", 0, -0.25);
    EACH_VARIANT (variant) {
        assert_close(op_run(&job, variant).outputs[0], expected, 1e-6, 0, "gradient");
    }
}
END_TEST

START_TEST(nan_is_never_right) {
    assert_measure((op_job){.op = "top_k_accuracy",
                            .attrs = "{'k': 2}",
                            .inputs = {TENSOR("f32[3,2]", NAN, 0, 1, NAN, -INFINITY, INFINITY),
                                       TENSOR("i64[3]", 0)}},
                   1.0 / 3, 3);
    assert_measure((op_job){.op = "pair_accuracy",
                            .inputs = {TENSOR("f32[4]", 0, 1, NAN, 1),
                                       TENSOR("f32[4]", NAN, NAN, 1, 1), TENSOR("f32[4]", 0)}},
                   0.25, 4);
    assert_measure(
        (op_job){.op = "mrr",
                 .inputs = {TENSOR("f32[3]", NAN, 5, 5), TENSOR("f32[3,2]", 0, 0, NAN, 0, 0, 6)}},
        0.5 / 3, 3);
    /* The second query's NaN is only in its padding. */
    assert_measure(
        (op_job){.op = "ndcg",
                 .inputs = {TENSOR("f32[2,2]", 1, NAN, 1, NAN), TENSOR("f32[2,2]", 1, 0, 1, -1)}},
        0.5, 2);
    assert_measure(
        (op_job){.op = "ndcg", .inputs = {TENSOR("f32[1,2]", 1), TENSOR("f32[1,2]", 1, NAN)}}, NAN,
        1);
}
END_TEST

START_TEST(a_constant_scorer_gains_nothing_from_the_order_of_the_data) {
    const double constants[] = {0, INFINITY, -INFINITY};
    const oprun_tensor *scores = TENSOR("f32[1,4]", constants[_i]);
    assert_measure((op_job){.op = "ndcg",
                            .attrs = "{'k': 1}",
                            .inputs = {scores, TENSOR("i64[1,4]", 5000, 0, 0, 0)}},
                   0.25, 1);
    assert_measure((op_job){.op = "mrr", .inputs = {TENSOR("f32[1]", constants[_i]), scores}}, 0.2,
                   1);
    assert_measure(
        (op_job){.op = "pair_accuracy", .inputs = {TENSOR("f32[1,4]", 0, 1, 0, 1), scores, scores}},
        0, 4);
}
END_TEST

static const struct {
    const char *op;
    const char *shapes[3];
    const char *attrs;
    const char *message;
} refusals[] = {
    {"logistic_loss", {"f32[4,1]", "f32[4]"}, NULL, "target is f32[4] but logits is f32[4,1]"},
    {"mse_loss", {"f32[4]", "f32[4,1]"}, NULL, "target is f32[4,1] but x is f32[4]"},
    {"mse_loss", {"f32[4]", "f64[4]"}, NULL, "target is f64[4]"},
    {"top_k_accuracy", {"f32[4,3]", "i64[4]"}, "{'k': 0}", "k is 0"},
    {"top_k_accuracy", {"f32[4,3]", "i64[4]"}, "{'k': 5}", "k is 5; it must be from 1 to the"},
    {"pair_accuracy",
     {"f32[4]", "f32[4,1]", "f32[4,1]"},
     NULL,
     "label is f32[4], left is f32[4,1]"},
    {"ndcg", {"f32[4,3]", "f32[4,2]"}, NULL, "relevance is f32[4,2]"},
    {"ndcg", {"f32[4]", "f32[4]"}, NULL, "[queries,documents]"},
    {"ndcg", {"f32[4,3]", "f32[4,3]"}, "{'k': -1}", "k is -1"},
    {"mrr", {"f32[4,2]", "f32[4,3]"}, NULL, "positive is f32[4,2]"},
    {"mrr", {"f32[4]", "f32[3,4]"}, NULL, "negatives is f32[3,4]"},
};

START_TEST(bad_shapes_and_attributes_are_refused) {
    op_job job = {.op = refusals[_i].op, .attrs = refusals[_i].attrs};
    for (int index = 0; index < 3 && refusals[_i].shapes[index]; index++) {
        job.inputs[index] = tensor_new(refusals[_i].shapes[index]);
    }
    assert_refused(&job, refusals[_i].message);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("measures");
    TCase *tests = tcase_create("measures");
    tcase_add_loop_test(tests, loss_kernels_agree_on_large_shapes, 0, 6);
    tcase_add_test(tests, a_mean_loss_is_finite_whenever_it_can_be);
    tcase_add_loop_test(tests, a_gradient_divides_by_the_count_that_it_is_given, 0, 2);
    tcase_add_test(tests, nan_is_never_right);
    tcase_add_loop_test(tests, a_constant_scorer_gains_nothing_from_the_order_of_the_data, 0, 3);
    tcase_add_loop_test(tests, bad_shapes_and_attributes_are_refused, 0,
                        sizeof refusals / sizeof *refusals);
    suite_add_tcase(suite, tests);
    return suite;
}
