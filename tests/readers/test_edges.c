#include "fixture.h"

#include <oprun/element.h>

#define ENDS FIELD("source", OPRUN_I64, 1, 1), FIELD("target", OPRUN_I32, 2, 1, 1)

static const struct {
    const char *text;
    const char *attrs;
    const char *rows;
    int64_t nodes;
} served[] = {
    {"% made by hand\n5 2\n2  2\n", "", "5 | 2 | 1; 2 | 2 | 1", 6},
    {"user\tfriend\n5\t2.0\n", "'both_ways': true", "5 | 2 | 1; 2 | 5 | 1", 6},
    {"5;2;0,5\n1;0;nan\n", "", "5 | 2 | 0.5; 1 | 0 | nan", 6},
    {"5 2 3 1700000000\n", "'weights': 'yes'", "5 | 2 | 3", 6},
    {"5 2 {}\n", "'weights': 'no'", "5 | 2 | 1", 6},
    {"50 20\n20 x\n", "'ids': 'text'", "0 | 1 | 1; 1 | 2 | 1", 3},
    {"#ann #bob\n#bob cy\n", "", "0 | 1 | 1; 1 | 2 | 1", 3},
    {"ann bob\n", "", "0 | 1 | 1", 2},
    {"from,to\n\"Lee, A\",B C\nB C,\"Lee, A\"\n", "", "0 | 1 | 1; 1 | 0 | 1", 2},
    {"Weight,Type,Target,Source\n3,Directed,2,5\n", "", "5 | 2 | 3", 6},
    {",src,dst,count\n0,5,2,3\n", "", "5 | 2 | 3", 6},
    {",src,dst\n0,5,2\n", "", "5 | 2 | 1", 6},
    {"5 2\n9 x\n7\n", "'bad_rows': 'skip'", "5 | 2 | 1", 6},
};

START_TEST(edges_are_read_as_written) {
    oprun_error error;
    reading data = {.fields = {ENDS, FIELD("weight", OPRUN_F32, 1, 1)}};
    ASSERT_OK(reading_open_text(&data, "edges", served[_i].text, served[_i].attrs, &error));
    ck_assert_str_eq(reading_as_text(&data), served[_i].rows);
    ck_assert_int_eq(data.nodes, served[_i].nodes);
    reading_close(&data);
}
END_TEST

static const char *const refused[][2] = {
    {"1 2\n3 4x\n", "line 2, column 2: '4x' is not a row number"},
    {"1 -2\n", "set ids=\"text\""},
    {"1 99999999999\n", "set ids=\"text\""},
    {"1 2\n3\n", "line 2, column 2: the row has 1 column"},
    {"1 2 1\n3 4\n", "line 2, column 3"},
    {"1 2 3 4\n", "set weights="},
    {"1 2 -1\n", "column 3: the weight is -1"},
    {"1 2 0\n", "no edge has a positive weight"},
    {"a,b\n,c\n", "line 2, column 1: the id is empty"},
    {"source target\n", "there are no edges"},
};

START_TEST(bad_files_are_explained) {
    oprun_error error;
    reading data = {.fields = {ENDS}};
    ASSERT_FAILS(reading_open_text(&data, "edges", refused[_i][0], "", &error), OPRUN_INVALID,
                 refused[_i][1]);
}
END_TEST

START_TEST(the_id_file_is_written_once_and_then_obeyed) {
    oprun_error error;
    const char *attrs = text_of("'id_file': '%s'", scratch_path("ids.tsv"));
    reading data = {.fields = {ENDS}};
    ASSERT_OK(reading_open_text(&data, "edges", "ann,bob b\ncy,ann\n", attrs, &error));
    ck_assert_str_eq(read_file(scratch_path("ids.tsv"), NULL), "0\tann\n1\tbob b\n2\tcy\n");
    reading_close(&data);
    ASSERT_OK(reading_open_text(&data, "edges", "\ncy,bob b\n", attrs, &error));
    ck_assert_str_eq(reading_as_text(&data), "2 | 1");
    ASSERT_CONTAINS(reading_locate(&data, data.row_ids[0]), "data line 2");
    ck_assert_int_eq(data.nodes, 3);
    reading_close(&data);
    ASSERT_FAILS(reading_open_text(&data, "edges", "cy,dan\ncy,ann\n", attrs, &error),
                 OPRUN_INVALID, "line 1, column 2: the id 'dan' is not in");
}
END_TEST

/* Node 0 has edges of total weight 1, 2, 3, 0 and 10 to the nodes 2 to 6, times COPIES. */
START_TEST(draws_follow_weight_and_degree) {
    enum {
        COPIES = 1600,
        ROWS = 5 * COPIES,
        NEGATIVES = 8
    };
    static const double weights[] = {16, 0, 1, 2, 3, 0, 10};
    oprun_error error;
    FILE *file = fopen(scratch_path("data"), "w");
    for (int row = 0; row < ROWS; row++) {
        fprintf(file, "0 %d %g\n", 2 + row / COPIES, weights[2 + row / COPIES]);
    }
    fclose(file);
    reading data = {.fields = {ENDS, FIELD("noise", OPRUN_I64, 2, 1, NEGATIVES)}};
    ASSERT_OK(reading_open_text(&data, "edges", NULL, _i ? "'memory': 0.1" : "", &error));
    ASSERT_OK(reading_read(&data, (oprun_batch){.rows = ROWS, .shuffle = 1, .epoch = 1}, &error));
    double targets[7] = {0};
    double negatives[7] = {0};
    double powers = 0;
    for (int index = 0; index < ROWS * NEGATIVES; index++) {
        targets[oprun_load_integer(&data.batch[1], index / NEGATIVES)] += 1.0 / ROWS / NEGATIVES;
        negatives[oprun_load_integer(&data.batch[2], index)] += 1.0 / ROWS / NEGATIVES;
        powers += index < 7 ? pow(weights[index], 0.75) : 0;
    }
    for (int node = 0; node < 7; node++) {
        /* Four standard deviations of independent draws; edges are drawn far more evenly. */
        ck_assert_double_eq_tol(negatives[node], pow(weights[node], 0.75) / powers,
                                weights[node] ? 0.008 : 1e-9);
        ck_assert_double_eq_tol(targets[node], node ? weights[node] / 16 : 0,
                                weights[node] ? 0.001 : 1e-9);
    }
    const int64_t *noise = data.batch[2].data;
    oprun_batch part = {.first = 777, .rows = 100, .shuffle = 1, .epoch = 1};
    size_t bytes = (size_t)part.rows * NEGATIVES * sizeof *noise;
    ASSERT_OK(reading_read(&data, part, &error));
    ck_assert_mem_eq(data.batch[2].data, noise + part.first * NEGATIVES, bytes);
    part.epoch++;
    ASSERT_OK(reading_read(&data, part, &error));
    ck_assert_mem_ne(data.batch[2].data, noise + part.first * NEGATIVES, bytes);
    reading_close(&data);
}
END_TEST

void add_edge_tests(TCase *tests) {
    tcase_add_loop_test(tests, edges_are_read_as_written, 0, sizeof served / sizeof *served);
    tcase_add_loop_test(tests, bad_files_are_explained, 0, sizeof refused / sizeof *refused);
    tcase_add_test(tests, the_id_file_is_written_once_and_then_obeyed);
    tcase_add_loop_test(tests, draws_follow_weight_and_degree, 0, 2);
}
