/* Decoding and resizing against Pillow, and the random crops and flips. */
#include "suite.h"

#include "kit/data/npy.h"

#include <stdlib.h>

/* Differences are in levels of 255. */
static const struct {
    const char *list;
    const char *expected;
    const char *attrs;
    double worst;
    double average;
} comparisons[] = {
    {"kinds.txt", "whole.npy", "", 0, 0},
    {"kinds.txt", "grey.npy", "", 1, 0.01},
    {"kinds.txt", "cropped.npy", ", 'resize': 9", 1, 0.3},
    {"kinds.txt", "cropped.npy", ", 'resize': 9, 'crop': 'random', 'flip': true", 1, 0.3},
    {"kinds.txt", "cropped.npy", ", 'resize': 9, 'crop': 'random_area'", 1, 0.3},
    {"kinds.txt", "stretched.npy", ", 'crop': 'none'", 1, 0.3},
    {"large.txt", "large11.npy", "", 8, 1},
    {"large.txt", "large33.npy", "", 8, 1},
    {"large.txt", "large70.npy", "", 8, 1},
};

START_TEST(pixels_are_pillows) {
    oprun_error error;
    oprun_tensor expected;
    ASSERT_OK(kit_npy_read(image_path(comparisons[_i].expected), &expected, &error));
    const int64_t *dims = expected.dims;
    reading data = {.fields = {IMAGE(OPRUN_U8, dims[1], dims[2], dims[3])}};
    ASSERT_OK(
        images_read_all(&data, image_path(comparisons[_i].list), comparisons[_i].attrs, &error));
    ck_assert_int_eq(data.dataset.rows, dims[0]);
    double total = 0;
    for (int64_t index = 0; index < oprun_count(&expected); index++) {
        double gap = fabs(oprun_load(data.batch, index) - oprun_load(&expected, index));
        if (gap > comparisons[_i].worst) {
            ck_abort_msg("off by %g in %s", gap,
                         reading_locate(&data, index / oprun_span(&expected, 1, 4)));
        }
        total += gap;
    }
    ck_assert_double_le(total / (double)oprun_count(&expected), comparisons[_i].average);
    free(expected.data);
    reading_close(&data);
}
END_TEST

START_TEST(each_channel_is_normalised) {
    const double means[] = {0.5, 0.25, 0};
    const double deviations[] = {0.2, 1, 2};
    oprun_error error;
    oprun_tensor raw;
    ASSERT_OK(kit_npy_read(image_path("whole.npy"), &raw, &error));
    reading data = {.fields = {IMAGE(_i == 0 ? OPRUN_F32 : OPRUN_F64, -1, 13, 21)}};
    ASSERT_OK(images_read_all(&data, image_path("kinds.txt"),
                              ", 'mean': [0.5, 0.25, 0], 'std': [0.2, 1, 2]", &error));
    for (int64_t index = 0; index < 2 * 3 * 13 * 21; index++) {
        int64_t channel = index / (13 * 21) % 3;
        ck_assert_double_eq_tol(
            oprun_load(data.batch, index),
            (oprun_load(&raw, index) / 255 - means[channel]) / deviations[channel], 1e-6);
    }
    free(raw.data);
    reading_close(&data);
}
END_TEST

/* Which 13 x 13 window of a whole image this is: its offset, plus 9 if mirrored; or -1. */
static int find_window(const uint8_t *window, const uint8_t *whole) {
    for (int guess = 0; guess < 18; guess++) {
        bool matches = true;
        for (int index = 0; matches && index < 3 * 13 * 13; index++) {
            int column = guess < 9 ? guess + index % 13 : guess - 9 + 12 - index % 13;
            matches = window[index] == whole[index / 13 * 21 + column];
        }
        if (matches) {
            return guess;
        }
    }
    return -1;
}

START_TEST(random_crops_are_all_the_windows_of_the_upright_image) {
    oprun_error error;
    oprun_tensor whole;
    ASSERT_OK(kit_npy_read(image_path("whole.npy"), &whole, &error));
    reading data = {.fields = {IMAGE(OPRUN_U8, 3, 13, 13)}};
    ASSERT_OK(
        images_open(&data, image_path("kinds.txt"), ", 'crop': 'random', 'flip': true", &error));
    uint32_t seen = 0;
    for (int epoch = 0; epoch < 10; epoch++) {
        oprun_batch request = {.shuffle = 1, .epoch = epoch, .rows = data.dataset.rows};
        ASSERT_OK(reading_read(&data, request, &error));
        for (int64_t row = 0; row < request.rows; row++) {
            int found = find_window((uint8_t *)data.batch->data + row * 3 * 13 * 13,
                                    (uint8_t *)whole.data + data.row_ids[row] * 3 * 13 * 21);
            ck_assert_msg(found >= 0, "%s", reading_locate(&data, data.row_ids[row]));
            seen |= 1u << (found & 31);
        }
    }
    ck_assert_uint_eq(seen, (1u << 18) - 1);
    free(whole.data);
    reading_close(&data);
}
END_TEST

static const void *read_rows_at(reading *data, uint64_t seed, int64_t epoch, int64_t first) {
    oprun_error error;
    oprun_batch request = {.shuffle = 1, .seed = seed, .epoch = epoch, .first = first};
    request.rows = data->dataset.rows - first;
    ASSERT_OK(reading_read(data, request, &error));
    return data->batch->data;
}

START_TEST(a_random_area_depends_on_seed_epoch_and_position_alone) {
    place_image("large.jpg", "a.jpg");
    oprun_error error;
    reading data = {.fields = {IMAGE(OPRUN_F32, 3, 16, 16)}};
    const size_t row = sizeof(float) * 3 * 16 * 16;
    ASSERT_OK(images_open(&data, scratch_text("list", "a.jpg\na.jpg\na.jpg\n"),
                          ", 'crop': 'random_area', 'flip': true", &error));
    const char *all = read_rows_at(&data, 1, 2, 0);
    ck_assert_mem_ne(all, all + row, row);
    ck_assert_mem_ne(read_rows_at(&data, 2, 2, 0), all, row);
    ck_assert_mem_ne(read_rows_at(&data, 1, 3, 0), all, row);
    ck_assert_mem_eq(read_rows_at(&data, 1, 2, 1), all + row, 2 * row);
    reading_close(&data);
}
END_TEST

/* The filter's weights sum to 1 at every edge and scale, so nothing leaves the range. */
START_TEST(any_framing_stays_within_the_range_of_pixels) {
    const char *const crops[] = {"center", "random", "random_area", "none"};
    uint64_t seed = (uint64_t)_i;
    int64_t height = random_between(&seed, 1, 40);
    int64_t width = random_between(&seed, 1, 40);
    oprun_error error;
    reading data = {.fields = {IMAGE(OPRUN_F32, 3, height, width)}};
    ASSERT_OK(reading_open(
        &data, "images",
        text_of("{'files': ['%s', '%s'], 'crop': '%s', 'min_area': 0.001, 'resize': %d}",
                image_path("kinds.txt"), image_path("large.txt"), crops[_i % 4],
                _i % 4 < 2 && _i >= 4 ? 40 * _i : 0),
        &error));
    const float *pixels = read_rows_at(&data, seed, 0, 0);
    int64_t outside = 0;
    for (int64_t index = 0; index < oprun_count(data.batch); index++) {
        outside += !(pixels[index] >= 0 && pixels[index] <= 1.00001f);
    }
    ck_assert_int_eq(outside, 0);
    reading_close(&data);
}
END_TEST

static const char *const bad_attrs[][2] = {
    {", 'resize': 7", "resize is 7; it must be 0, or from the input's shorter side, 8"},
    {", 'resize': 4611686018427387904", "resize is 4611686018427387904"},
    {", 'resize': 9, 'crop': 'none'", "stretches"},
    {", 'min_area': 0", "min_area is 0"},
    {", 'mean': [0.5, 0.5]", "mean has 2 values for 3"},
    {", 'mean': [123.7]", "mean is 123.7 and std is 1; they apply to pixels from 0 to 1"},
    {", 'std': [0]", "std is 0"},
    {", 'max_pixels': -1", "max_pixels is -1"},
};

START_TEST(bad_attributes_are_refused) {
    oprun_error error;
    reading data = {.fields = {IMAGE(OPRUN_F32, 3, 8, 8)}};
    ASSERT_FAILS(images_open(&data, image_path("kinds.txt"), bad_attrs[_i][0], &error),
                 OPRUN_INVALID, bad_attrs[_i][1]);
}
END_TEST

START_TEST(inputs_that_cannot_be_filled_are_refused) {
    const oprun_tensor fields[][2] = {
        {IMAGE(OPRUN_F32, 8, 8, 3)},
        {IMAGE(OPRUN_F32, 3, -1, 8)},
        {FIELD("label", OPRUN_I64, 1, 1), IMAGE(OPRUN_F32, 3, 8, 8)},
        {IMAGE(OPRUN_F32, 3, 8, 8), FIELD("label", OPRUN_I64, 2, 1, -1)},
    };
    oprun_error error;
    reading data = {.fields = {fields[_i][0], fields[_i][1]}};
    ASSERT_FAILS(images_open(&data, image_path("kinds.txt"), "", &error), OPRUN_INVALID,
                 _i < 3 ? "[batch, 1 or 3, height, width]" : "with a fixed n");
}
END_TEST

void add_pixel_tests(TCase *tests) {
    tcase_add_loop_test(tests, pixels_are_pillows, 0, sizeof comparisons / sizeof *comparisons);
    tcase_add_loop_test(tests, each_channel_is_normalised, 0, 2);
    tcase_add_test(tests, random_crops_are_all_the_windows_of_the_upright_image);
    tcase_add_test(tests, a_random_area_depends_on_seed_epoch_and_position_alone);
    tcase_add_loop_test(tests, any_framing_stays_within_the_range_of_pixels, 0, 12);
    tcase_add_loop_test(tests, bad_attributes_are_refused, 0, sizeof bad_attrs / sizeof *bad_attrs);
    tcase_add_loop_test(tests, inputs_that_cannot_be_filled_are_refused, 0, 4);
}
