/* Damaged, foreign and oversized files. */
#include "suite.h"

static const char *const samples[] = {"turn6.jpg", "progressive.jpg", "ycck.jpg", "palette.png",
                                      "turned.png"};

static void open_one(reading *data) {
    oprun_error error;
    *data = (reading){.fields = {IMAGE(OPRUN_F32, 3, 4, 4)}};
    scratch_text("x.jpg", "");
    ASSERT_OK(
        images_open(data, scratch_text("list", "\nx.jpg\n"), ", 'max_pixels': 200000", &error));
}

static oprun_status read_as(reading *data, const void *content, size_t bytes, oprun_error *error) {
    scratch_file("x.jpg", content, bytes);
    return reading_read(data, (oprun_batch){.rows = 1}, error);
}

START_TEST(a_truncated_file_is_an_error_that_names_it) {
    size_t bytes = 0;
    const char *content = read_file(image_path(samples[_i]), &bytes);
    oprun_error error;
    reading data;
    open_one(&data);
    ASSERT_OK(read_as(&data, content, bytes, &error));
    for (size_t missing = 1; missing + 8 < bytes; missing += 7) {
        ASSERT_FAILS(read_as(&data, content, bytes - missing, &error), OPRUN_INVALID, "truncated");
    }
    ASSERT_CONTAINS(error.message, text_of("x.jpg (%s line 2): ", scratch_path("list")));
    reading_close(&data);
}
END_TEST

/* JPEG has no checksum, so some changes give another valid picture. */
START_TEST(a_changed_byte_gives_pixels_or_an_error) {
    size_t bytes = 0;
    char *content = read_file(image_path(samples[_i]), &bytes);
    uint64_t seed = (uint64_t)_i;
    oprun_error error;
    reading data;
    open_one(&data);
    int refused = 0;
    for (int trial = 0; trial < 200; trial++) {
        char *at = content + random_between(&seed, 0, (int64_t)bytes - 1);
        char before = *at;
        *at = (char)random_next(&seed);
        oprun_status status = read_as(&data, content, bytes, &error);
        ck_assert(status == OPRUN_OK ? isfinite(oprun_load(data.batch, 47))
                                     : status == OPRUN_INVALID);
        refused += status != OPRUN_OK;
        *at = before;
    }
    ck_assert_int_gt(refused, 10);
    reading_close(&data);
}
END_TEST

START_TEST(a_hole_in_a_jpeg_is_damage_but_padding_is_not) {
    size_t bytes = 0;
    const char *original = read_file(image_path("large.jpg"), &bytes);
    oprun_error error;
    reading data;
    open_one(&data);
    char *content = POOL_NEW(&data.pool, char, bytes + 100);
    memcpy(content, original, bytes - 2);
    memcpy(content + bytes + 10, original + bytes - 2, 2);
    ASSERT_OK(read_as(&data, content, bytes + 100, &error));
    memcpy(content + bytes / 2, original + bytes - 2, 2);
    ASSERT_FAILS(read_as(&data, content, bytes / 2 + 2, &error), OPRUN_INVALID, "premature end");
    reading_close(&data);
}
END_TEST

START_TEST(a_bomb_is_refused_from_its_header) {
    size_t bytes = 0;
    oprun_error error;
    reading data;
    open_one(&data);
    char *content = read_file(image_path("bomb.png"), &bytes);
    ASSERT_FAILS(read_as(&data, content, bytes, &error), OPRUN_INVALID,
                 "it claims 2147483647 x 2147483647 pixels, which is more than max_pixels, 200000");
    content = read_file(image_path("progressive.jpg"), &bytes);
    char *frame = memmem(content, bytes, "\xff\xc2", 2);
    ck_assert_ptr_nonnull(frame);
    memset(frame + 5, 0xee, 4);
    ASSERT_FAILS(read_as(&data, content, bytes, &error), OPRUN_INVALID, "claims 61166 x 61166");
    reading_close(&data);
}
END_TEST

START_TEST(what_is_no_image_is_named) {
    oprun_error error;
    reading data;
    open_one(&data);
    ASSERT_FAILS(read_as(&data, "", 0, &error), OPRUN_INVALID, "it is empty");
    ASSERT_FAILS(read_as(&data, "GIF89a", 6, &error), OPRUN_INVALID, "it looks like GIF");
    ASSERT_FAILS(read_as(&data, "<html>", 6, &error), OPRUN_INVALID, "it looks like HTML");
    ASSERT_FAILS(read_as(&data, "hello", 5, &error), OPRUN_INVALID, "neither JPEG nor PNG");
    reading_close(&data);
}
END_TEST

void add_damage_tests(TCase *tests) {
    int count = sizeof samples / sizeof *samples;
    tcase_add_loop_test(tests, a_truncated_file_is_an_error_that_names_it, 0, count);
    tcase_add_loop_test(tests, a_changed_byte_gives_pixels_or_an_error, 0, count);
    tcase_add_test(tests, a_hole_in_a_jpeg_is_damage_but_padding_is_not);
    tcase_add_test(tests, a_bomb_is_refused_from_its_header);
    tcase_add_test(tests, what_is_no_image_is_named);
}
