/* Loss scaling: the scale's sequence, what a skipped step leaves alone, and exact repeats. */
#include "tests/precision/suite.h"

/* With every x at 3 and a batch of 1, the gradient of y is the scale and that of w three times as
 * much, so f16 holds both up to a scale of 21839. */
static void write_line(const char *settings, const char *more) {
    write_npy("x.npy", "<f4", "(2, 1)", (float[]){3, 3}, 8);
    scratch_text("line.graph", text_of("input x f32[batch, 1]\nparam w f32[1, 1] = 1\n"
                                       "y = fc(x, w)\nloss = reduce_mean(y)\n"
                                       "data train(x) = npy([\"x.npy\"])\n"
                                       "train loss, batch=1, %s\n%s\n",
                                       settings, more ? more : "optimizer sgd(0.125)"));
}

static double stored_number(const char *folder, const char *name) {
    tensor_set set = tensors_in(scratch_path(text_of("%s/checkpoint.bin", folder)));
    double number = oprun_load(tensor_named(&set, name), 0);
    tensor_set_clear(&set);
    return number;
}

START_TEST(the_scale_halves_on_overflow_and_doubles_after_good_steps) {
    write_line("steps=9, loss_scale_interval=3", NULL);
    ASSERT_RUNS("oprun line.graph --precision f16 --out a");
    ck_assert_str_eq(train_column("a", "loss_scale"),
                     "65536! 32768! 16384 16384 16384 32768! 16384 16384 16384 ");
    ck_assert_str_eq(train_column("a", "loss"), "3! 3! 3 1.875 0.75 -0.375! -0.375 -1.5 -2.625 ");
    ck_assert_double_eq(stored_number("a", "w"), 1 - 6 * 0.375);
    ck_assert_double_eq(stored_number("a", "loss_scale/value"), 32768);
}
END_TEST

START_TEST(by_default_it_doubles_after_2000_steps) {
    write_line("steps=2001", "optimizer sgd(0)");
    ASSERT_RUNS("oprun line.graph --precision f16 --threads 1 --out a");
    ck_assert_double_eq(stored_number("a", "loss_scale/value"), 16384);
    ck_assert_double_eq(stored_number("a", "loss_scale/good_steps"), 1999);
    ASSERT_RUNS("oprun line.graph --resume --steps 2002 --out a");
    ck_assert_double_eq(stored_number("a", "loss_scale/value"), 32768);
}
END_TEST

START_TEST(only_f16_scales_by_default) {
    write_line("steps=2, precision=\"f16\"", NULL);
    ASSERT_RUNS("oprun line.graph --precision %s --out a", _i ? "bf16" : "f32");
    ck_assert_str_eq(train_column("a", "loss_scale"), "");
    ck_assert_str_eq(train_column("a", "loss"), "3 1.875 ");
}
END_TEST

START_TEST(a_static_scale_saves_small_gradients_and_faults_on_overflow) {
    const char *tiny = "input x f32[batch, 1]\nparam w f32[1, 1] = 0\noption scale = 1.0\n"
                       "loss = reduce_mean(fc(x, w)) / 1073741824\n"
                       "data train(x) = npy([\"x.npy\"])\n"
                       "train loss, batch=1, steps=1, precision=\"f16\", loss_scale=scale\n"
                       "optimizer sgd(1073741824)\n";
    write_line("steps=2, precision=\"f16\", loss_scale=32768", NULL);
    scratch_text("tiny.graph", tiny);
    ASSERT_RUNS("oprun tiny.graph --out a && oprun tiny.graph --set scale=1024 --out b");
    ck_assert_double_eq(stored_number("a", "w"), 0);
    ck_assert_double_eq(stored_number("b", "w"), -3);
    ASSERT_EXITS(3, "inf at step 1, backward pass", "oprun line.graph --out c");
}
END_TEST

START_TEST(an_overflow_at_a_scale_of_one_is_a_fault) {
    write_line("steps=9, loss_scaling=\"dynamic\", loss_scale=6", NULL);
    write_npy("x.npy", "<f4", "(2, 1)", (float[]){40000, 40000}, 8);
    ASSERT_RUNS("sed -i 's/reduce_mean(y)/reduce_mean(y) * 2/' line.graph");
    ASSERT_EXITS(3, "inf at step 4, backward pass", "oprun line.graph --precision f16 --out a");
    ck_assert_str_eq(train_column("a", "loss_scale"), "6! 3! 1.5! ");
    ck_assert_double_eq(stored_number("a", "loss_scale/value"), 1);
}
END_TEST

START_TEST(an_overflow_in_the_forward_pass_is_a_fault) {
    write_line("steps=2", NULL);
    write_npy("x.npy", "<f4", "(2, 1)", (float[]){70000, 70000}, 8);
    ASSERT_EXITS(3, "inf at step 1, forward pass", "oprun line.graph --precision f16 --out a");
    ASSERT_RUNS("oprun line.graph --precision bf16 --out b");
}
END_TEST

START_TEST(gradients_are_unscaled_before_clipping) {
    write_line("steps=1, precision=\"f16\", loss_scale=1024",
               text_of("optimizer sgd(0.125)\nclip clip_norm(limit=%d)", _i ? 2 : 4));
    ASSERT_RUNS("oprun line.graph --out a");
    ck_assert_double_eq_tol(stored_number("a", "w"), _i ? 0.75 : 0.625, 1e-6);
}
END_TEST

/* The third step overflows in its first batch alone, and must leave nothing to the fourth. */
START_TEST(accumulated_gradients_are_unscaled_and_dropped_together) {
    write_line("steps=4, accumulate=2, shuffle=false, loss_scaling=\"dynamic\", loss_scale=1024",
               NULL);
    write_npy("x.npy", "<f4", "(8, 1)", (float[]){1, 3, 2, 4, 4096, 1, 1, 1}, 32);
    ASSERT_RUNS("oprun line.graph --precision f16 --out a");
    ck_assert_str_eq(train_column("a", "loss_scale"), "1024 1024 1024! 512 ");
    ck_assert_str_eq(train_column("a", "loss"), "2 2.25 768.1875! 0.375 ");
    ck_assert_double_eq(stored_number("a", "w"), 1 - (2 + 3 + 1) * 0.125);
}
END_TEST

START_TEST(row_sparse_gradients_are_unscaled) {
    write_npy("ids.npy", "<i8", "(2,)", (int64_t[]){0, 0}, 16);
    scratch_text("e.graph", "input ids i64[batch]\nparam table f32[5, 1] = 1\n"
                            "loss = reduce_mean(fc(embedding(table, ids), "
                            "constant(value=3, shape=[1, 1])))\n"
                            "data train(ids) = npy([\"ids.npy\"])\n"
                            "train loss, batch=2, steps=2\noptimizer sgd(0.125)\n");
    ASSERT_RUNS("oprun e.graph --precision f16 --out a");
    ck_assert_str_eq(train_column("a", "loss_scale"), "65536! 32768 ");
    ck_assert_double_eq(stored_number("a", "table"), 0.625);
}
END_TEST

/* The second batch holds -inf, which the ReLU hides from the loss but not from w's gradient. */
START_TEST(a_skipped_step_keeps_every_bit) {
    write_npy("x.npy", "<f4", "(4, 1)", (float[]){1, 2, -INFINITY, 3}, 16);
    scratch_text("s.graph", "include \"layers.graph\"\n"
                            "input x f32[batch, 1]\nparam w f32[1, 1] = 1\n"
                            "norm = batch_norm(relu(fc(x, w)))\nloss = reduce_mean(exp(norm))\n"
                            "data train(x) = npy([\"x.npy\"])\n"
                            "train loss, batch=2, shuffle=false, loss_scaling=\"dynamic\", "
                            "loss_scale=8\n"
                            "optimizer adam(0.1)\naverage swa(), refresh=false\n");
    ASSERT_RUNS("oprun s.graph --precision f16 --steps 1 --out a && "
                "oprun s.graph --precision f16 --steps 2 --out b");
    ck_assert_str_eq(train_column("b", "loss_scale"), "8 8! ");
    tensor_set before = tensors_in(scratch_path("a/checkpoint.bin"));
    tensor_set after = tensors_in(scratch_path("b/checkpoint.bin"));
    ck_assert_int_eq(after.tensors.count, before.tensors.count);
    ck_assert_int_ge(after.tensors.count, 20);
    LIST_EACH (oprun_tensor, old, &before.tensors) {
        bool is_same =
            memcmp(old->data, tensor_named(&after, old->name)->data, oprun_bytes(old)) == 0;
        ck_assert_msg(is_same == !strstr(old->name, "loss_scale/"), "%s", old->name);
    }
    tensor_set_clear(&before);
    tensor_set_clear(&after);
}
END_TEST

/* In f16 an eps of 1e-8 would be 0, and the update 0 / 0. */
START_TEST(adam_with_no_gradient_leaves_the_weight) {
    write_line("steps=4", "optimizer adam(0.1, eps=1e-8)");
    write_npy("x.npy", "<f4", "(2, 1)", (float[]){0, 0}, 8);
    ASSERT_RUNS("oprun line.graph --precision f16 --out a");
    ck_assert_str_eq(train_column("a", "loss_scale"), "65536! 32768 32768 32768 ");
    ck_assert_double_eq(stored_number("a", "w"), 1);
}
END_TEST

/* In bf16 a step of 0.001 from 1 would round away. Step 1 gives the average its start. */
START_TEST(an_exponential_average_moves_under_bf16) {
    write_line("shuffle=false", "optimizer sgd(1)\naverage ema(decay=0.999)");
    static float x[1001] = {0, -1};
    write_npy("x.npy", "<f4", "(1001, 1)", x, sizeof x);
    ASSERT_RUNS("oprun line.graph --precision bf16 --threads 1 --out a");
    ck_assert_double_eq(stored_number("a", "w"), 2);
    ck_assert_double_eq_tol(stored_number("a", "ema/average/w"), 1.6323, 1e-4);
}
END_TEST

START_TEST(the_bits_depend_on_neither_threads_nor_a_resume) {
    scratch_text(
        "n.graph",
        "include \"layers.graph\"\ninput image f32[batch, 1, 12, 12]\n"
        "input label i64[batch]\nfirst = conv2d(image, 20, 3, pad=1, bias=false)\n"
        "norm = batch_norm(first)\nlogits = linear(flatten(max_pool(relu(norm), kernel=2)), 4)\n"
        "loss = xent(logits, label)\n"
        "data train(image, label) = synthetic(rows=100, classes=[4])\n"
        "train loss, batch=24, steps=12, loss_scaling=\"dynamic\", loss_scale=1e6, "
        "loss_scale_interval=3\noptimizer sgd(0.01, momentum=0.9)\n");
    const char *run = text_of("oprun n.graph --precision %s", _i ? "bf16" : "f16");
    ASSERT_RUNS("%s --threads 1 --out a", run);
    ck_assert((strchr(train_column("a", "loss_scale"), '!') != NULL) == !_i);
    ASSERT_RUNS("%s --threads 2 --out b && OPRUN_SHUFFLE_READY=1 %s --threads 8 --out c", run, run);
    ASSERT_RUNS("%s --steps 1 --out d && oprun n.graph --resume --steps 8 --out d && "
                "oprun n.graph --resume --out d",
                run);
    ASSERT_RUNS("for o in b c d; do cmp a/checkpoint.bin $o/checkpoint.bin >&2 && "
                "cmp a/metrics.jsonl $o/metrics.jsonl >&2 || exit 1; done");
}
END_TEST

START_TEST(the_checker_lets_expected_overflows_pass) {
    write_line("steps=4, precision=\"f16\"", NULL);
    ASSERT_RUNS("oprun line.graph --check=numerics --out a");
    ck_assert_str_eq(train_column("a", "loss_scale"), "65536! 32768! 16384 16384 ");
}
END_TEST

START_TEST(bad_settings_are_refused) {
    static const char *const cases[][2] = {
        {"precision=\"f8\"", "f8"},
        {"loss_scale=-1", "loss_scale is -1"},
        {"loss_scale=1e39", "loss_scale is 1e+39"},
        {"loss_scale=0.5", "loss_scale is 0.5"},
        {"loss_scale_interval=0", "loss_scale_interval is 0"},
        {"loss_scaling=\"static\"", "needs a loss_scale"},
    };
    write_line(cases[_i][0], NULL);
    ASSERT_EXITS(2, cases[_i][1], "oprun line.graph");
}
END_TEST

TCase *scaling_tests(void) {
    TCase *tests = tcase_create("scaling");
    tcase_add_test(tests, the_scale_halves_on_overflow_and_doubles_after_good_steps);
    tcase_add_test(tests, by_default_it_doubles_after_2000_steps);
    tcase_add_loop_test(tests, only_f16_scales_by_default, 0, 2);
    tcase_add_test(tests, a_static_scale_saves_small_gradients_and_faults_on_overflow);
    tcase_add_test(tests, an_overflow_at_a_scale_of_one_is_a_fault);
    tcase_add_test(tests, an_overflow_in_the_forward_pass_is_a_fault);
    tcase_add_loop_test(tests, gradients_are_unscaled_before_clipping, 0, 2);
    tcase_add_test(tests, accumulated_gradients_are_unscaled_and_dropped_together);
    tcase_add_test(tests, row_sparse_gradients_are_unscaled);
    tcase_add_test(tests, a_skipped_step_keeps_every_bit);
    tcase_add_test(tests, adam_with_no_gradient_leaves_the_weight);
    tcase_add_test(tests, an_exponential_average_moves_under_bf16);
    tcase_add_loop_test(tests, the_bits_depend_on_neither_threads_nor_a_resume, 0, 2);
    tcase_add_test(tests, the_checker_lets_expected_overflows_pass);
    tcase_add_loop_test(tests, bad_settings_are_refused, 0, 6);
    return tests;
}
