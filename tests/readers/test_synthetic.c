#include "fixture.h"

enum {
    WIDTH = 203,
    CLASSES = 5,
};

/* Opens a data set and reads all of it, in order. */
static void read_all(reading *data, uint64_t seed, int32_t type, const char *attrs) {
    oprun_error error;
    *data = (reading){.seed = seed,
                      .fields = {FIELD("x", type, 2, 1, WIDTH), FIELD("y", OPRUN_I64, 1, 1),
                                 FIELD("z", OPRUN_U8, 2, 1, 2)}};
    ASSERT_OK(reading_open(data, "synthetic", attrs, &error));
    ASSERT_OK(reading_read(data, (oprun_batch){.rows = data->dataset.rows}, &error));
}

static bool same_row(const oprun_tensor *a, int64_t a_row, const oprun_tensor *b, int64_t b_row) {
    int64_t count = oprun_span(a, 1, a->rank);
    bool same = true;
    for (int64_t index = 0; index < count; index++) {
        same &= oprun_load(a, a_row * count + index) == oprun_load(b, b_row * count + index);
    }
    return same;
}

START_TEST(a_row_depends_on_its_seed_and_number_alone) {
    oprun_error error;
    reading whole;
    reading part;
    reading other;
    read_all(&whole, 1, OPRUN_F32, "{'rows': 50, 'classes': 5}");
    read_all(&part, 1, OPRUN_F64, "{'rows': 20, 'classes': 5, 'offset': 30}");
    read_all(&other, 2, OPRUN_F32, "{'rows': 50, 'classes': 5}");
    ASSERT_OK(reading_read(&part, (oprun_batch){.shuffle = 1, .first = 3, .rows = 17}, &error));
    for (int64_t index = 0; index < 17; index++) {
        int64_t row = part.row_ids[index];
        ck_assert(row >= 30 && row < 50);
        for (int field = 0; field < 3; field++) {
            ck_assert(same_row(&part.batch[field], index, &whole.batch[field], row));
        }
        ck_assert(!same_row(&whole.batch[0], row, &other.batch[0], row));
        ck_assert(!same_row(&whole.batch[0], row, &whole.batch[0], row - 30));
    }
    ck_assert_str_eq(part.runtime->notices, "using 20 rows of synthetic data, not real data\n");
    ck_assert_str_eq(reading_locate(&part, 31), "synthetic row 31");
    reading_close(&whole);
    reading_close(&part);
    reading_close(&other);
}
END_TEST

START_TEST(labels_are_uniform_and_noise_is_normal) {
    reading data;
    read_all(&data, 0, OPRUN_F32,
             "{'rows': 2000, 'classes': [5, 2], 'learnable': false, 'scale': 3}");
    int fine[CLASSES] = {0};
    int pairs[4] = {0};
    for (int64_t row = 0; row < 2000; row++) {
        int64_t label = oprun_load_integer(&data.batch[1], row);
        const uint8_t *pair = (const uint8_t *)data.batch[2].data + 2 * row;
        ck_assert(label >= 0 && label < CLASSES && pair[0] < 2 && pair[1] < 2);
        fine[label]++;
        pairs[2 * pair[0] + pair[1]]++;
    }
    for (int label = 0; label < CLASSES; label++) {
        ck_assert_double_eq_tol(fine[label], 400, 70);
        ck_assert_double_eq_tol(pairs[label % 4], 500, 70);
    }
    double moments[5] = {0};
    int64_t count = oprun_count(&data.batch[0]);
    for (int64_t index = 0; index < count; index++) {
        for (int power = 1; power < 5; power++) {
            moments[power] += pow(oprun_load(&data.batch[0], index) / 3, power) / (double)count;
        }
    }
    ck_assert_double_eq_tol(moments[1], 0, 0.02);
    ck_assert_double_eq_tol(moments[2], 1, 0.03);
    ck_assert_double_eq_tol(moments[4], 3, 0.2);
    reading_close(&data);
}
END_TEST

/* The share of test rows that lie nearest to the mean of their class in the training rows. */
static double nearest_mean_accuracy(const reading *train, const reading *test) {
    double sums[CLASSES][WIDTH] = {{0}};
    double counts[CLASSES] = {0};
    for (int64_t row = 0; row < train->dataset.rows; row++) {
        int64_t label = oprun_load_integer(&train->batch[1], row);
        counts[label]++;
        for (int index = 0; index < WIDTH; index++) {
            sums[label][index] += oprun_load(&train->batch[0], row * WIDTH + index);
        }
    }
    double right = 0;
    for (int64_t row = 0; row < test->dataset.rows; row++) {
        double distances[CLASSES] = {0};
        int nearest = 0;
        for (int label = 0; label < CLASSES; label++) {
            for (int index = 0; index < WIDTH; index++) {
                double value = oprun_load(&test->batch[0], row * WIDTH + index);
                distances[label] += pow(value - sums[label][index] / counts[label], 2);
            }
            nearest = distances[label] < distances[nearest] ? label : nearest;
        }
        right += nearest == oprun_load_integer(&test->batch[1], row);
    }
    return right / (double)test->dataset.rows;
}

START_TEST(what_is_learnt_carries_over_to_unseen_rows) {
    const char *shared =
        text_of("'rows': 400, 'classes': 5, 'learnable': %s", _i ? "true" : "false");
    reading train;
    reading test;
    read_all(&train, 3, OPRUN_F32, text_of("{%s}", shared));
    read_all(&test, 3, OPRUN_F16, text_of("{%s, 'offset': 400}", shared));
    ck_assert_double_eq_tol(nearest_mean_accuracy(&train, &test), _i ? 1 : 0.2, 0.07);
    reading_close(&train);
    reading_close(&test);
}
END_TEST

static const struct {
    int64_t width;
    const char *attrs;
    const char *cause;
} refused[] = {
    {3, "{'rows': 0, 'classes': 2}", "rows is 0"},
    {3, "{'rows': 4611686018427387904, 'classes': 2}", "rows is 4611686018427387904"},
    {3, "{'rows': 1, 'classes': 2, 'offset': -1}", "offset is -1"},
    {3, "{'rows': 1, 'classes': 2, 'scale': 'nan'}", "scale is nan"},
    {3, "{'rows': 1}", "0 values for 1 integer inputs"},
    {3, "{'rows': 1, 'classes': [2, 2]}", "2 values for 1"},
    {3, "{'rows': 1, 'classes': 0}", "classes is 0"},
    {3, "{'rows': 1, 'classes': 257}", "classes is 257 for the u8 input 'y'"},
    {-1, "{'rows': 1, 'classes': 2}", "axis 1 of input 'x' is left to the data"},
    {(int64_t)1 << 40, "{'rows': 1, 'classes': 2}", "more than 16777216 elements"},
};

START_TEST(bad_settings_are_refused) {
    oprun_error error;
    reading data = {
        .fields = {FIELD("x", OPRUN_F32, 2, 1, refused[_i].width), FIELD("y", OPRUN_U8, 1, 1)}};
    ASSERT_FAILS(reading_open(&data, "synthetic", refused[_i].attrs, &error), OPRUN_INVALID,
                 refused[_i].cause);
}
END_TEST

void add_synthetic_tests(TCase *tests) {
    tcase_add_test(tests, a_row_depends_on_its_seed_and_number_alone);
    tcase_add_test(tests, labels_are_uniform_and_noise_is_normal);
    tcase_add_loop_test(tests, what_is_learnt_carries_over_to_unseen_rows, 0, 2);
    tcase_add_loop_test(tests, bad_settings_are_refused, 0, sizeof refused / sizeof *refused);
}
