/* Steps of several batches, and row-sparse gradients. */
#include "tests/training/fixture.h"

static const char heads[] =
    "include \"layers.graph\"\n"
    "input x f32[batch, 5]; input a i64[batch]; input b i64[batch]\n"
    "data train(x, a, b) = npy([\"x.npy\", \"fine.npy\", \"coarse.npy\"])\n"
    "param table f32[9, 6] = normal(std=0.5)\n"
    "hidden = tanh(linear(x, 6) + embedding(table, a + 1) * embedding(table, b + 4))\n"
    "fine = linear(hidden, 4); coarse = linear(hidden, 3)\n"
    "first = xent(fine, a, ignore_index=-1)\n"
    "second = xent(coarse, b, [1, 2, 5], ignore_index=-1)\n"
    "metric accuracy = accuracy(fine, a, ignore_index=-1)\n"
    "optimizer adagrad(0.05) for \"table\"\n"
    "optimizer sgd(0.05, momentum=0.9)\n";

static const char *const losses[] = {
    "first + second",
    "first * exp(second / 4)",
    "reduce_mean(first) + reduce_mean(coarse * coarse)",
    "first + second + 0.1 * reduce_sum(fine.weight * fine.weight)",
    "first + second + 0.1 * reduce_mean(table * table)",
    "xent(fine, a, ignore_index=-1, reduction=\"sum\") / 9 + mse_loss(coarse, coarse * 0 + 1)",
    "reduce_sum(coarse * coarse) / reduce_sum(exp(fine))",
};

/* 48 rows make steps of 7+7+7, 7+7+7 and 6; with batches of 1, some have no label at all. */
START_TEST(accumulating_equals_the_big_batch) {
    static const char *const columns[] = {"loss", "accuracy", "gradient_norm"};
    static const char *const settings[] = {"batch=7, accumulate=3", "batch=1, accumulate=21"};
    tensor_set expected = write_net();
    const char *start =
        text_of("%sclip clip_norm(limit=0.8)\ntrain %s, epochs=2, ", heads, losses[_i]);
    train("big", text_of("%sbatch=21", start), "");
    for (int i = 0; i < 2; i++) {
        train("small", text_of("%s%s", start, settings[i]), "--overwrite");
        assert_same_state("small", "big", 2e-6);
        for (size_t cell = 0; cell < 18; cell++) {
            const char *column = columns[cell % 3];
            assert_near(column, reported("small", "train", cell / 3, column),
                        reported("big", "train", cell / 3, column), 2e-6);
        }
    }
    tensor_set_clear(&expected);
}
END_TEST

START_TEST(a_step_is_no_mean_of_means) {
    const float logits[6][4] = {{1.0986123f}};
    const int64_t labels[6] = {0, -1, -1, 1, 2, 3};
    write_npy("x.npy", "<f4", "(6, 4)", logits, sizeof logits);
    write_npy("y.npy", "<i8", "(6,)", labels, sizeof labels);
    train("run",
          "input x f32[batch, 4]; input y i64[batch]; param w f32[4] = 0\n"
          "data train(x, y) = npy([\"x.npy\", \"y.npy\"])\n"
          "train xent(x + w, y, ignore_index=-1), batch=3, accumulate=2, shuffle=false\n"
          "optimizer sgd(1)",
          "");
    assert_near("the loss", reported("run", "train", 0, "loss"), 1.213008, 1e-6);
    assert_near("w[0]", saved_value("run", "w", 0), -(0.5 - 1 + 3 * 0.25) / 4, 1e-6);
    assert_near("w[1]", saved_value("run", "w", 1), -(1 / 6.0 - 1 + 3 * 0.25) / 4, 1e-6);
}
END_TEST

/* Every row is ones, so a weight's gradient counts the batches that kept its element. */
START_TEST(masks_differ_between_the_batches_of_a_step) {
    float ones[2][64];
    for (int index = 0; index < 2 * 64; index++) {
        ones[index / 64][index % 64] = 1;
    }
    write_npy("x.npy", "<f4", "(2, 64)", ones, sizeof ones);
    train("run",
          "input x f32[batch, 64]; param w f32[64] = 1; data train(x) = npy([\"x.npy\"])\n"
          "train reduce_sum(dropout(x * w, rate=0.5)) / 2, batch=1, accumulate=2\n"
          "optimizer sgd(1)",
          "");
    int counts[3] = {0};
    for (int index = 0; index < 64; index++) {
        counts[(int)(1 - saved_value("run", "w", index))]++;
    }
    ck_assert(counts[0] > 4 && counts[1] > 16 && counts[2] > 4);
    /* The forward run that gave the loss had the same masks. */
    assert_near("the loss", reported("run", "train", 0, "loss"), counts[1] + 2 * counts[2], 0);
}
END_TEST

START_TEST(a_fault_in_a_later_batch_leaves_no_trace) {
    static const char text[] = "include \"net.graph\"\noptimizer adam(0.01)\n"
                               "train loss, batch=8, accumulate=3, shuffle=false";
    tensor_set expected = write_net();
    train("one", text, "--steps 1");
    const oprun_tensor *x = tensor_set_find(&expected, "x");
    oprun_store(x, oprun_count(x) - 1, INFINITY);
    write_npy("x.npy", "<f4", "(48, 5)", x->data, oprun_bytes(x));
    outcome failure = try_training("failed", text, "");
    ck_assert_int_eq(failure.status, 3);
    ASSERT_CONTAINS(failure.errors, "step 2");
    ASSERT_CONTAINS(failure.errors, "x.npy row 47");
    assert_same_state("failed", "one", 0);
    ASSERT_EXITS(3, "x.npy row 47", "oprun replay failed/replay.bin");
    tensor_set_clear(&expected);
}
END_TEST

static const char *lookups(int rows, const char *use, const char *settings) {
    return text_of("input a i64[batch]; input b i64[batch]\n"
                   "data train(a, b) = npy([\"fine.npy\", \"coarse.npy\"])\n"
                   "param table f32[%d, 8] = normal(std=1); used = %s\n"
                   "loss = reduce_mean(tanh(embedding(used, a + 1) * embedding(used, b + 3)))\n"
                   "train loss, %s\noptimizer sgd(0.5)\nclip clip_norm(limit=0.1)",
                   rows, use, settings);
}

/* The product hides the scatters behind a dense op. */
START_TEST(sparse_rows_move_as_dense_ones_do) {
    tensor_set expected = write_net();
    train("sparse", lookups(7, "table", "batch=10"), "");
    train("dense", lookups(7, "table * 1", "batch=10"), "");
    assert_same_state("sparse", "dense", 1e-6);
    assert_near("the norm", reported("sparse", "train", 4, "gradient_norm"),
                reported("dense", "train", 4, "gradient_norm"), 1e-6);
    ck_assert(reported("sparse", "train", 4, "gradient_norm") > 0.1);
    tensor_set_clear(&expected);
}
END_TEST

TCase *accumulation_tests(void) {
    TCase *tests = tcase_create("accumulation");
    tcase_add_loop_test(tests, accumulating_equals_the_big_batch, 0,
                        sizeof losses / sizeof *losses);
    tcase_add_test(tests, a_step_is_no_mean_of_means);
    tcase_add_test(tests, masks_differ_between_the_batches_of_a_step);
    tcase_add_test(tests, a_fault_in_a_later_batch_leaves_no_trace);
    tcase_add_test(tests, sparse_rows_move_as_dense_ones_do);
    return tests;
}
