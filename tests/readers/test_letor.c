#include "fixture.h"

#include <oprun/element.h>

static const reading as_rows = {
    .fields = {FIELD("x", OPRUN_F32, 2, 1, -1), FIELD("label", OPRUN_I64, 1, 1)}};
static const reading as_pairs = {.fields = {FIELD("left", OPRUN_F32, 2, 1, 2),
                                            FIELD("right", OPRUN_F32, 2, 1, 2),
                                            FIELD("label", OPRUN_F32, 2, 1, 1)}};
static const reading as_lists = {
    .fields = {FIELD("lists", OPRUN_F32, 3, 1, -1, 2), FIELD("relevance", OPRUN_F32, 2, 1, -1)}};

static const char sample[] = "#a comment\n"
                             "0 qid:7 1:1 2:0.5 #docid = \"a\n"
                             "2 qid:7 2:2\n"
                             "0 qid:7\t2:4 1:3\n"
                             "1 qid:3 1:nan\n";
static const char table[] =
    "id\tid\ta\tb\ta\tb\tclick\nq\td 1\t1\t2\t3\t4\t0\nq\td2\t5\t6\t7\t8\t0.5\n";

static const struct {
    const reading *inputs;
    const char *reader;
    const char *text;
    const char *attrs;
    const char *rows;
    const char *first_place;
} served[] = {
    {&as_rows, "letor", sample, "", "1 0.5 | 0; 0 2 | 2; 3 4 | 0; nan 0 | 1", "line 2"},
    {&as_rows, "letor", "+1 0:5 2:1\n-1\n", "'first_feature': 0", "5 0 1 | 1; 0 0 0 | -1",
     "line 1"},
    {&as_pairs, "letor", sample, "", "0 2 | 1 0.5 | 1; 3 4 | 0 2 | 0", "line 3 and line 2"},
    {&as_pairs, "ranking", sample, "", "0 2 | 1 0.5 | 1; 3 4 | 0 2 | 0", "line 3 and line 2"},
    {&as_lists, "ranking", sample, "", "1 0.5 0 2 3 4 | 0 2 0; nan 0 0 0 0 0 | 1 -1 -1",
     "line 2 to line 4"},
    {&as_pairs, "ranking", table, "", "1 2 | 3 4 | 0; 5 6 | 7 8 | 0.5", "line 2"},
    {&as_lists, "ranking", table, "", "1 2 3 4 | 0 1; 5 6 7 8 | 0.5 0.5", "line 2"},
    {&as_pairs, "ranking", "no data\n1 qid:1 1:1\n1 qid:2 1:x\n0 qid:1 2:1\n", "'bad_rows': 'skip'",
     "1 0 | 0 1 | 1", "line 2 and line 4"},
};

START_TEST(the_inputs_choose_rows_pairs_or_lists) {
    oprun_error error;
    reading data = *served[_i].inputs;
    ASSERT_OK(
        reading_open_text(&data, served[_i].reader, served[_i].text, served[_i].attrs, &error));
    ck_assert_str_eq(reading_as_text(&data), served[_i].rows);
    ck_assert_str_eq(reading_locate(&data, data.row_ids[0]),
                     text_of("%s %s", scratch_path("data"), served[_i].first_place));
    reading_close(&data);
}
END_TEST

static const struct {
    const reading *inputs;
    const char *text;
    const char *complaint;
} refused[] = {
    {&as_pairs, "1 qid:1 1:1 3:1\n", "line 1, column 4: there is a feature 3"},
    {&as_pairs, "1 qid:1 0:1\n", "set first_feature=0"},
    {&as_pairs, "1 qid:1 1:1 1:2\n", "feature 1 is given twice"},
    {&as_pairs, "1 qid:1 1:\n", "column 3: '' is not a number"},
    {&as_pairs, "1 qid:1 1:0,5\n", "column 3: '0,5' is not a number"},
    {&as_pairs, "1 qid:1 0.5\n", "'0.5' is not FEATURE:VALUE"},
    {&as_pairs, "1 1:1 2:1\n", "column 2: '1:1' is not qid:QUERY"},
    {&as_pairs, "1 qid:1\n0 qid:2\n0 qid:1\n", "line 3, column 2: qid:1 comes back"},
    {&as_pairs, "1 qid:1\n1 qid:1\n", "there are no pairs"},
    {&as_pairs, "nan qid:1\n", "orders no pair"},
    {&as_lists, "-1 qid:1\n", "means padding"},
    {&as_pairs, "a\tb\t1\t2\t3\t4\t5\t6\t1\n", "3 features would fit"},
    {&as_pairs, "a\tb\t1\t2\t3\t4\t-1\n", "column 7: the label is -1"},
    {&as_rows, "1 qid:1\n", "must be pairs or lists"},
};

START_TEST(bad_files_are_explained) {
    oprun_error error;
    reading data = *refused[_i].inputs;
    ASSERT_FAILS(reading_open_text(&data, "ranking", refused[_i].text, "", &error), OPRUN_INVALID,
                 refused[_i].complaint);
}
END_TEST

/* In memory, streamed, and streamed with queries that are larger than the buffer. */
START_TEST(an_epoch_has_every_pair_once) {
    enum {
        LINES = 600
    };
    static const char *const limits[] = {"", "'memory': 0.01", "'memory': 0.001"};
    static int query[LINES];
    static int grade[LINES];
    static bool seen[LINES][LINES];
    oprun_error error;
    uint64_t seed = 5;
    int64_t pairs = 0;
    FILE *file = fopen(scratch_path("data"), "w");
    for (int line = 0; line < LINES; line++) {
        query[line] = line > 0 ? query[line - 1] + (random_between(&seed, 0, 15) == 0) : 0;
        grade[line] = (int)random_between(&seed, 0, 3);
        fprintf(file, "%d qid:%d 1:%d\n", grade[line], query[line], line);
        for (int other = 0; other < line; other++) {
            pairs += query[other] == query[line] && grade[other] != grade[line];
        }
    }
    fclose(file);
    reading data = as_pairs;
    ASSERT_OK(reading_open_text(&data, "letor", NULL, limits[_i], &error));
    ck_assert_int_eq(data.dataset.rows, pairs);
    ASSERT_OK(reading_read(&data, (oprun_batch){.rows = pairs, .shuffle = 1}, &error));
    for (int64_t row = 0; row < pairs; row++) {
        int left = (int)oprun_load(&data.batch[0], 2 * row);
        int right = (int)oprun_load(&data.batch[1], 2 * row);
        ck_assert(query[left] == query[right] && grade[left] != grade[right] &&
                  !seen[left][right] &&
                  oprun_load(&data.batch[2], row) == (grade[left] > grade[right]));
        seen[left][right] = seen[right][left] = true;
        if (row % 100 == 0) {
            ASSERT_CONTAINS(reading_locate(&data, data.row_ids[row]),
                            text_of("line %d and line %d", left + 1, right + 1));
        }
    }
    reading_close(&data);
}
END_TEST

void add_letor_tests(TCase *tests) {
    tcase_add_loop_test(tests, the_inputs_choose_rows_pairs_or_lists, 0,
                        sizeof served / sizeof *served);
    tcase_add_loop_test(tests, bad_files_are_explained, 0, sizeof refused / sizeof *refused);
    tcase_add_loop_test(tests, an_epoch_has_every_pair_once, 0, 3);
}
