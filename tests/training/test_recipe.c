/* Groups, clipping, measures, and what a recipe is refused or warned for. */
#include "tests/training/fixture.h"

#define NET "include \"net.graph\"\n"
#define TRAIN "train loss, batch=8\n"
#define SGD "optimizer sgd(0.1)\n"

static const char *const refusals[][2] = {
    {TRAIN SGD "freeze \"trunc.weight\"",
     "run.graph:4: the pattern 'trunc.weight' matches no weight; did you mean 'trunk.weight'?"},
    {TRAIN SGD "freeze \"bn.running_*\"", "matches no weight"},
    {TRAIN SGD "freeze 3", "a pattern of names"},
    {TRAIN SGD "freeze \"*\"", "depends on no weight that is trained"},
    {TRAIN "optimizer sgd(1) for \"fine.*\", \"head.*\"\n" SGD, "'head.*' matches no weight"},
    {TRAIN "optimizer sgd(1) for \"*\"\noptimizer sgd(1) for \"bn.*\"",
     "an earlier optimizer takes"},
    {TRAIN SGD SGD, "it takes every weight"},
    {TRAIN "optimizer sgd(1) for \"[fct]*\"", "no optimizer takes the weight 'bn.weight'"},
    {TRAIN SGD "clip clip_norm(limit=-1)", "limit is -1"},
    {TRAIN SGD "clip relu()", "not a clipper"},
    {TRAIN "optimizer sgd(-0.5)", "is -0.5; it must not be negative"},
    {SGD "train loss, batch=8, accumulate=0", "accumulate is 0"},
    {SGD "m = reduce_mean(fine); train m + reduce_mean((fine - m) * fine), batch=8, accumulate=2",
     "both a part of the loss, or a metric, and applied to rows"},
    {TRAIN SGD "average swa(), buffers=\"keep\"", "keep"},
    {TRAIN SGD "metric rate = loss", "cannot be called 'rate'"},
    {TRAIN SGD "input z f32[batch]; metric m = reduce_mean(z)",
     "the metric 'm' needs the input 'z', which the train data does not fill"},
    {SGD "input z f32[batch]; train loss + reduce_mean(z), batch=8", "needs the input 'z'"},
};

START_TEST(a_wrong_recipe_is_refused_with_its_cause) {
    tensor_set expected = write_net();
    outcome ended = try_training("run", text_of(NET "%s", refusals[_i][0]), "");
    ASSERT_CONTAINS(ended.errors, refusals[_i][1]);
    ck_assert_int_eq(ended.status, 2);
    tensor_set_clear(&expected);
}
END_TEST

static const char *const warnings[][2] = {
    {"train clamp(loss, high=1), batch=8", "it clips the loss itself"},
    {"each = xent(fine, fine_label, ignore_index=-1, reduction=\"none\")\n"
     "train loss + reduce_mean(clamp(each, high=5)), batch=8",
     "it clips the loss itself"},
    {"train xent(fine, fine_label, ignore_index=-1), batch=8",
     "no gradient reaches the weights 'coarse.weight', 'coarse.bias'"},
    {"train xent(fine, fine_label, ignore_index=-1), batch=8; freeze \"coarse.*\"", NULL},
    {"train loss + reduce_mean(clamp(1 - fine, low=0)), batch=8", NULL},
};

START_TEST(a_doubtful_recipe_gets_one_warning) {
    tensor_set expected = write_net();
    const char *printed = train("run", text_of(NET SGD "%s", warnings[_i][0]), "");
    const char *warning = strstr(printed, "warning");
    if (warnings[_i][1]) {
        ASSERT_CONTAINS(printed, warnings[_i][1]);
        warning = strstr(warning + 1, "warning");
        ASSERT_EXITS(0, warnings[_i][1], "oprun build run.graph -o run.bin");
    }
    ck_assert_ptr_null(warning);
    tensor_set_clear(&expected);
}
END_TEST

/* The weight's gradient is x. */
static const char *pushing(float first, float second, const char *loss, const char *more) {
    const float x[] = {first, second};
    write_npy("x.npy", "<f4", "(1, 2)", x, sizeof x);
    return text_of("input x f32[batch, 2]; data train(x) = npy([\"x.npy\"]); param w f32[2] = 0\n"
                   "train reduce_sum(%s), batch=1; optimizer sgd(1)\n%s",
                   loss, more);
}

START_TEST(clipping_comes_between_the_tests_of_finiteness_and_size) {
    train("run", pushing(3e19f, 4e19f, "x * w", "clip clip_norm(limit=1)"), "");
    assert_near("w[0]", saved_value("run", "w", 0), -0.6, 1e-6);
    assert_near("w[1]", saved_value("run", "w", 1), -0.8, 1e-6);
    assert_near("the norm", reported("run", "train", 0, "gradient_norm"), 5e19, 1e-6);

    outcome ended =
        try_training("a", pushing(3e19f, 0, "x * w", "clip clip_value(limit=1e30)"), "");
    ASSERT_CONTAINS(ended.errors, "the clipped gradient of 'w' reaches 3e+19");
    ended = try_training("b", pushing(3e30f, 0, "w * x * x", "clip clip_value(limit=1)"), "");
    ASSERT_CONTAINS(ended.errors, "inf at step 1, backward pass");
}
END_TEST

START_TEST(clamp_passes_gradients_within_its_bounds_alone) {
    train("run", pushing(2, 3, "clamp(w + x, low=-1, high=2) + clamp(w - x, low=-2.5)", ""), "");
    assert_near("the loss", reported("run", "train", 0, "loss"), 2 + 2 - 2 - 2.5, 0);
    assert_near("w[0]", saved_value("run", "w", 0), -2, 0);
    assert_near("w[1]", saved_value("run", "w", 1), 0, 0);
}
END_TEST

START_TEST(nothing_is_differentiated_for_frozen_weights) {
    tensor_set expected = write_net();
    scratch_text("all.graph", NET TRAIN SGD);
    scratch_text("heads.graph", NET TRAIN SGD "freeze \"trunk.*\", \"bn.*\"");
    ASSERT_CONTAINS(run_command("oprun dump all.graph --plan").output, "tanh_grad");
    const char *listing = run_command("oprun dump heads.graph --plan").output;
    ASSERT_CONTAINS(listing, "xent_grad");
    ck_assert_ptr_null(strstr(listing, "tanh_grad"));
    tensor_set_clear(&expected);
}
END_TEST

/* `width` is 2 in one split and 3 in the other. */
START_TEST(each_split_reports_what_its_inputs_give) {
    const float values[] = {1, 2, 3, 4, 5, 6};
    write_npy("pairs.npy", "<f4", "(3, 2)", values, sizeof values);
    write_npy("lists.npy", "<f4", "(2, 3)", values, sizeof values);
    const char *printed = train(
        "run",
        text_of("input pair f32[batch, width]; input list f32[batch, width]\n"
                "data train(pair) = npy([\"pairs.npy\"]); data test(list) = npy([\"lists.npy\"])\n"
                "param w f32[] = 1; optimizer sgd(0)\n"
                "metric on_pairs = reduce_sum(pair); metric on_lists = reduce_sum(list * w)\n"
                "train reduce_mean(pair * w), batch=1, shuffle=false%s",
                _i == 0 ? "" : ", test_loss=reduce_mean(list * w)"),
        "");
    ASSERT_CONTAINS(printed,
                    _i == 0 ? "test:  on_lists 21.0000\n" : "test:  loss 3.5000  on_lists");
    const char *rows = read_file(scratch_path("run/metrics.jsonl"), NULL);
    ASSERT_CONTAINS(rows, "\"train\", \"loss\": 1.5, \"on_pairs\": 3.0, \"rate\": 0.0, ");
    ASSERT_CONTAINS(
        rows, text_of("\"test\", \"loss\": %s, \"on_lists\": 21.0}", _i == 0 ? "null" : "3.5"));
}
END_TEST

TCase *recipe_tests(void) {
    TCase *tests = tcase_create("recipe");
    tcase_add_loop_test(tests, a_wrong_recipe_is_refused_with_its_cause, 0,
                        sizeof refusals / sizeof *refusals);
    tcase_add_loop_test(tests, a_doubtful_recipe_gets_one_warning, 0,
                        sizeof warnings / sizeof *warnings);
    tcase_add_test(tests, clipping_comes_between_the_tests_of_finiteness_and_size);
    tcase_add_test(tests, clamp_passes_gradients_within_its_bounds_alone);
    tcase_add_test(tests, nothing_is_differentiated_for_frozen_weights);
    tcase_add_loop_test(tests, each_split_reports_what_its_inputs_give, 0, 2);
    return tests;
}
