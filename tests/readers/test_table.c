/* How the files of idx and npy become a graph's inputs. */
#include "fixture.h"
#include "kit/data/npy.h"

#include <unistd.h>
#include <zlib.h>

/* A .npy file whose element i is i * step; gzipped if the name says so. */
static const char *counting_file(const char *name, oprun_tensor tensor, double step) {
    const char *path = scratch_path(name);
    char header[512];
    gzFile file = gzopen(path, strstr(name, ".gz") ? "wb1" : "wbT");
    gzwrite(file, header, (unsigned)kit_npy_header(&tensor, header, sizeof header));
    double element = 0;
    tensor.data = &element;
    for (int64_t index = 0; index < oprun_count(&tensor); index++) {
        oprun_store(&tensor, 0, (double)index * step);
        gzwrite(file, &element, (unsigned)oprun_type_bytes(tensor.type));
    }
    ck_assert_int_eq(gzclose(file), Z_OK);
    return path;
}

static oprun_status open_npy(reading *data, const char *first, const char *second,
                             oprun_error *error) {
    const char *more = second ? text_of(", '%s'", second) : "";
    return reading_open(data, "npy", text_of("{'files': ['%s'%s]}", first, more), error);
}

#define ROWS(axes, ...)                                                                            \
    {                                                                                              \
        .name = "x", .type = OPRUN_F32, .rank = (axes), .dims = { __VA_ARGS__ }                    \
    }

static const struct {
    oprun_tensor stored;
    oprun_tensor input;
    const char *outcome; /* the batch's shape, or part of the error */
} shapes[] = {
    {ROWS(3, 2, 4, 5), ROWS(4, 9, 1, 4, 5), "f32[2,1,4,5]"},
    {ROWS(4, 2, 4, 5, 1), ROWS(4, 9, 1, 4, 5), "f32[2,1,4,5]"},
    {ROWS(3, 2, 4, 5), ROWS(2, 9, 20), "f32[2,20]"},
    {ROWS(2, 2, 20), ROWS(4, 9, 1, 4, 5), "f32[2,1,4,5]"},
    {ROWS(2, 2, 1), ROWS(1, 9), "f32[2]"},
    {ROWS(1, 2), ROWS(2, 9, -1), "f32[2,1]"},
    {ROWS(3, 2, 4, 5), ROWS(2, 9, -1), "f32[2,20]"},
    {ROWS(3, 2, 4, 5), ROWS(4, 9, -1, -1, -1), "f32[2,1,4,5]"},
    {ROWS(3, 2, 4, 1), ROWS(3, 9, -1, -1), "f32[2,4,1]"},
    {ROWS(2, 2, 60), ROWS(4, 9, -1, 4, 5), "f32[2,3,4,5]"},
    {ROWS(2, 2, 0), ROWS(2, 9, -1), "f32[2,0]"},
    {ROWS(4, 2, 4, 5, 3), ROWS(4, 9, 3, 4, 5), "[4,5,3], but input 'x' takes [3,4,5]; reshaping"},
    {ROWS(4, 2, 4, 5, 3), ROWS(4, 9, -1, 4, 5), "scramble"},
    {ROWS(3, 2, 4, 5), ROWS(3, 9, 5, 4), "scramble"},
    {ROWS(2, 2, 20), ROWS(3, 9, 3, -1), "takes [3,?]"},
    {ROWS(2, 2, 10), ROWS(1, 9), "shape [10], but input 'x' takes []"},
    {ROWS(0, 0), ROWS(1, 9), "one bare value"},
    {ROWS(1, 2), ROWS(0, 0), "no batch axis"},
    {ROWS(2, 0, 3), ROWS(2, 9, 3), "no rows"},
};

START_TEST(rows_are_reshaped_but_never_scrambled) {
    oprun_error error;
    reading data = {.fields = {shapes[_i].input}};
    const char *path = counting_file("x.npy", shapes[_i].stored, 1);
    if (strncmp(shapes[_i].outcome, "f32", 3) != 0) {
        ASSERT_FAILS(open_npy(&data, path, NULL, &error), OPRUN_INVALID, shapes[_i].outcome);
        ASSERT_CONTAINS(error.message, path);
        return;
    }
    ASSERT_OK(open_npy(&data, path, NULL, &error));
    ASSERT_OK(reading_read(&data, (oprun_batch){.rows = 2}, &error));
    ASSERT_CONTAINS(oprun_shape(&data.batch[0]).text, shapes[_i].outcome);
    for (int64_t index = 0; index < oprun_count(&data.batch[0]); index++) {
        ck_assert(oprun_load(&data.batch[0], index) == (double)index);
    }
    reading_close(&data);
}
END_TEST

START_TEST(shuffled_rows_stay_together_however_the_epoch_is_cut) {
    oprun_error error;
    reading data = {.fields = {FIELD("x", OPRUN_F32, 2, 1, 200), FIELD("y", OPRUN_I64, 1, 1)}};
    const char *first = counting_file("x.npy.gz", FIELD("", OPRUN_F64, 2, 101, 200), 1);
    const char *second = counting_file("y.npy", FIELD("", OPRUN_U8, 1, 101), 1);
    ASSERT_OK(open_npy(&data, first, second, &error));
    ck_assert_int_eq(data.dataset.rows, 101);
    oprun_batch request = {.shuffle = 1, .seed = 5, .epoch = 3, .rows = 101};
    ASSERT_OK(reading_read(&data, request, &error));
    const int64_t *order = data.row_ids;
    int moved = 0;
    for (request.first = 100; request.first >= 0; request.first -= 10) {
        request.rows = request.first == 100 ? 1 : 10;
        ASSERT_OK(reading_read(&data, request, &error));
        for (int64_t index = 0; index < request.rows; index++) {
            int64_t row = order[request.first + index];
            moved += row != request.first + index;
            ck_assert_int_eq(data.row_ids[index], row);
            ck_assert_int_eq(oprun_load_integer(&data.batch[0], 200 * index + 199),
                             200 * row + 199);
            ck_assert_int_eq(oprun_load_integer(&data.batch[1], index), row);
        }
    }
    ck_assert_int_gt(moved, 90);
    ck_assert_str_eq(reading_locate(&data, 37), text_of("%s row 37", first));
    ASSERT_FAILS(reading_read(&data, (oprun_batch){.first = 100, .rows = 2}, &error), OPRUN_INVALID,
                 "the data has 101");
    reading_close(&data);
}
END_TEST

START_TEST(files_that_disagree_are_refused_at_open) {
    oprun_error error;
    const reading wanted = {.fields = {FIELD("x", OPRUN_F32, 1, 1), FIELD("y", OPRUN_I64, 1, 1)}};
    const char *five = counting_file("five.npy", FIELD("", OPRUN_F32, 1, 5), 1);
    const char *six = counting_file("six.npy", FIELD("", OPRUN_F32, 1, 6), 1);
    const char *halves = counting_file("halves.npy", FIELD("", OPRUN_F32, 1, 5), 0.5);
    const char *const cases[][2] = {
        {NULL, "names 1 for 2 inputs"},
        {six, text_of("%s has 6 rows, but %s has 5", six, five)},
        {halves, "halves.npy row 1, for input 'y': element 0 is 0.5, which i64 cannot hold"},
    };
    reading data = wanted;
    ASSERT_FAILS(open_npy(&data, five, cases[_i][0], &error), OPRUN_INVALID, cases[_i][1]);
}
END_TEST

START_TEST(a_large_file_is_mapped) {
    oprun_error error;
    oprun_tensor stored = FIELD("", OPRUN_F32, 1, KIT_MAP_FROM_BYTES / 4);
    char header[512];
    const char *path =
        scratch_file("x.npy", header, kit_npy_header(&stored, header, sizeof header));
    FILE *file = fopen(path, "r+b");
    const float last = 7;
    ck_assert_int_eq(fseek(file, KIT_MAP_FROM_BYTES - 4, SEEK_END), 0);
    ck_assert_uint_eq(fwrite(&last, sizeof last, 1, file), 1);
    ck_assert_int_eq(fclose(file), 0);

    kit_array array;
    ASSERT_OK(kit_array_load(path, kit_npy_format, true, &array, &error));
    ck_assert_ptr_nonnull(array.block.mapping);
    ck_assert(oprun_load(&array.tensor, stored.dims[0] - 1) == last);
    kit_block_release(&array.block);
}
END_TEST

START_TEST(a_small_file_may_be_overwritten_during_a_run) {
    oprun_error error;
    reading data = {.fields = {FIELD("x", OPRUN_F32, 1, 1)}};
    const char *path = counting_file("x.npy", FIELD("", OPRUN_F32, 1, 5000), 1);
    ASSERT_OK(open_npy(&data, path, NULL, &error));
    ck_assert_int_eq(truncate(path, 0), 0);
    ASSERT_OK(reading_read(&data, (oprun_batch){.first = 4999, .rows = 1}, &error));
    ck_assert(oprun_load(&data.batch[0], 0) == 4999);
    reading_close(&data);
}
END_TEST

void add_table_tests(TCase *tests) {
    tcase_add_loop_test(tests, rows_are_reshaped_but_never_scrambled, 0,
                        sizeof shapes / sizeof *shapes);
    tcase_add_test(tests, shuffled_rows_stay_together_however_the_epoch_is_cut);
    tcase_add_loop_test(tests, files_that_disagree_are_refused_at_open, 0, 3);
    tcase_add_test(tests, a_large_file_is_mapped);
    tcase_add_test(tests, a_small_file_may_be_overwritten_during_a_run);
}
