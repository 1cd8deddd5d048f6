#include "fixture.h"
#include "kit/data/shuffle.h"

#include <stdlib.h>

static const int64_t counts[] = {1, 2, 3, 17, 255, 256, 257, 1024, 1025, 60000};

START_TEST(every_row_comes_once) {
    int64_t rows = counts[_i];
    bool *seen = calloc((size_t)rows, sizeof *seen);
    int64_t distinct = 0;
    for (int64_t position = 0; position < rows; position++) {
        int64_t row = kit_shuffle(7, _i, rows, position);
        if (row >= 0 && row < rows && !seen[row]) {
            seen[row] = true;
            distinct++;
        }
    }
    free(seen);
    ck_assert_int_eq(distinct, rows);
}
END_TEST

/* Pearson's test of the 24 orders of 4 rows, over epochs and then over seeds. With 23 degrees of
 * freedom, a fair shuffle exceeds 49.7 once in a thousand. */
START_TEST(all_orders_of_a_few_rows_are_equally_likely) {
    int tally[256] = {0};
    for (int trial = 0; trial < 24 * 200; trial++) {
        int64_t order = 0;
        for (int position = 0; position < 4; position++) {
            order = order * 4 + kit_shuffle(_i ? trial : 0, _i ? 0 : trial, 4, position);
        }
        tally[order]++;
    }
    int orders = 0;
    double chi_squared = 0;
    for (int order = 0; order < 256; order++) {
        orders += tally[order] > 0;
        chi_squared += tally[order] > 0 ? pow(tally[order] - 200, 2) / 200 : 0;
    }
    ck_assert_int_eq(orders, 24);
    ck_assert_double_lt(chi_squared, 49.7);
}
END_TEST

/* Two independent uniform rows lie a third of the range apart, on average. */
START_TEST(neighbours_and_epochs_are_unrelated) {
    int64_t rows = _i ? (int64_t)1 << 48 : 60000;
    double gaps[3] = {0};
    for (int64_t position = 0; position < 10000; position++) {
        int64_t row = kit_shuffle(1, 0, rows, position);
        gaps[0] += (double)llabs(row - kit_shuffle(1, 0, rows, position + 1));
        gaps[1] += (double)llabs(row - kit_shuffle(1, 1, rows, position));
        gaps[2] += (double)llabs(row - kit_shuffle(2, 0, rows, position));
    }
    for (int kind = 0; kind < 3; kind++) {
        ck_assert_double_eq_tol(gaps[kind] / 10000 / (double)rows, 1.0 / 3, 0.01);
    }
}
END_TEST

void add_shuffle_tests(TCase *tests) {
    tcase_add_loop_test(tests, every_row_comes_once, 0, sizeof counts / sizeof *counts);
    tcase_add_loop_test(tests, all_orders_of_a_few_rows_are_equally_likely, 0, 2);
    tcase_add_loop_test(tests, neighbours_and_epochs_are_unrelated, 0, 2);
}
