/* List files as people write them, and folders as they are found on disks. */
#include "suite.h"

#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

static reading two_labels(void) {
    return (reading){.fields = {IMAGE(OPRUN_F32, 3, 2, 2), FIELD("label", OPRUN_I64, 1, 1),
                                FIELD("group", OPRUN_I32, 1, 1)}};
}

/* "name label group; " for each row, where the name is relative to the scratch folder. */
static const char *rows_of(const reading *data) {
    const char *text = "";
    for (int64_t row = 0; row < data->dataset.rows; row++) {
        const char *name = reading_locate(data, row) + strlen(scratch_path(""));
        text = text_of("%s%.*s %g %g; ", text, (int)strcspn(name, "("), name,
                       oprun_load(&data->batch[1], row), oprun_load(&data->batch[2], row));
    }
    return text;
}

static void place_listed_images(void) {
    place_image("rgb.jpg", "set/a.jpg");
    place_image("alpha.png", "set/sub/my \"b\", 2");
}

static const char *const spellings[] = {
    "a.jpg 3 -1\nsub/my \"b\", 2 0 2\n",
    "a.jpg\t3\t-1\r\n\r\nsub/my \"b\", 2\t0\t2",
    "\xef\xbb\xbfpath,label,group\r\na.jpg,3,-1\r\n\"sub/my \"\"b\"\", 2\",0,2\r\n",
    "My photos;;\n\nfile;a;b;\n\"a.jpg\";\"3\";\"-1\";\n;;;\nsub/my \"b\", 2;0;2;\n",
    "# a comment\n  a.jpg   3 \t -1  \nsub\\my \"b\", 2  0  2\n\n\n",
    "a.jpg, 3.0, -1.0\rsub/my \"b\", 2, +0, 2e0\r",
    "Group,path,note,label\n-1,a.jpg,\"dark, blurred\",3\n2,\"sub/my \"\"b\"\", 2\",,0\n",
    NULL, /* the first, gzipped */
};

START_TEST(every_spelling_of_a_list_gives_the_same_rows) {
    place_listed_images();
    const char *path = scratch_text("set/list", spellings[_i] ? spellings[_i] : "");
    if (!spellings[_i]) {
        gzFile file = gzopen(path, "wb");
        gzputs(file, spellings[0]);
        gzclose(file);
    }
    oprun_error error;
    reading data = two_labels();
    ASSERT_OK(images_read_all(&data, path, "", &error));
    ck_assert_str_eq(rows_of(&data), "set/a.jpg  3 -1; set/sub/my \"b\", 2  0 2; ");
    ck_assert_str_eq(data.runtime->notices, "");
    reading_close(&data);
}
END_TEST

static const char *const bad_lists[][2] = {
    {"a.jpg 1 2\n\ngone.jpg 1 2\n", "set/gone.jpg ("},
    {"a.jpg 1 2\n\ngone.jpg 1 2\n", "set/list line 3): cannot open it: No such file"},
    {"a.jpg 1\n", "list line 1: 'a.jpg 1' has too few columns for a path and 2 labels"},
    {"a.jpg 1 2 3\n", "list line 1 has more than the path and 2 label"},
    {"a.jpg,cat,2\n", "list line 1: column 2: 'cat' is not a number that the i64 input 'label'"},
    {"a.jpg,,2\n", "column 2: '' is not"},
    {"a.jpg 1 2.5\n", "column 3: '2.5' is not"},
    {"a.jpg 1 3000000000\n", "the i32 input 'group'"},
    {"a.jpg 1 2\npath label group\n", "list line 2: column 3"},
    {"path,group,other\na.jpg,1,2\n",
     "line 1: the column headed 'group' would fill the input 'label'"},
    {"group,label,path\n1,2,a, b.jpg\n", "line 2: it lacks a path or label, or has more than"},
    {"id,path,group,label\n7,a.jpg,1,x\n", "line 2: column 4: 'x'"},
    {"sub 1 2\n", "it is not a file"},
    {"path label group\n", "list has no images"},
};

START_TEST(a_bad_list_is_refused_with_its_line) {
    place_listed_images();
    oprun_error error;
    reading data = two_labels();
    ASSERT_FAILS(images_open(&data, scratch_text("set/list", bad_lists[_i][0]), "", &error),
                 OPRUN_INVALID, bad_lists[_i][1]);
}
END_TEST

START_TEST(an_input_may_take_several_labels) {
    const char *path = scratch_text("list", text_of("%s 0.25 1 0 7\n", image_path("rgb.jpg")));
    oprun_error error;
    reading data = two_labels();
    data.fields[1] = FIELD("tags", OPRUN_F32, 2, 1, 3);
    ASSERT_OK(images_read_all(&data, path, "", &error));
    const float *tags = data.batch[1].data;
    ck_assert(tags[0] == 0.25f && tags[1] == 1 && tags[2] == 0);
    ck_assert_int_eq(oprun_load_integer(&data.batch[2], 0), 7);
    ck_assert_str_eq(reading_locate(&data, 0),
                     text_of("%s (%s line 1)", image_path("rgb.jpg"), path));
    reading_close(&data);
}
END_TEST

/* pandas writes its index first, under an empty heading. */
START_TEST(a_header_that_names_the_inputs_chooses_the_columns) {
    place_listed_images();
    const char *path = scratch_text("set/list", _i == 0 ? ",file,label,group\n0,a.jpg,3,1\n"
                                                        : "\tfile\tlabel\tgroup\n0\ta.jpg\t3\t1\n");
    oprun_error error;
    reading data = two_labels();
    ASSERT_OK(images_read_all(&data, path, "", &error));
    ck_assert_str_eq(rows_of(&data), "set/a.jpg  3 1; ");
    reading_close(&data);
}
END_TEST

START_TEST(a_folder_gives_its_classes_in_order_and_passes_over_strays) {
    place_image("rgb.jpg", "set/dog/2.JPG");
    place_image("rgb.jpg", "set/dog/old/no_suffix");
    place_image("alpha.png", "set/cat/1.png");
    place_image("rgb.jpg", "set/.cache/1.jpg");
    place_image("rgb.jpg", "set/__MACOSX/cat/1.jpg");
    scratch_text("set/cow/.DS_Store", "x");
    scratch_text("set/dog/._2.JPG", "x");
    scratch_text("set/dog/2.jpg.xml", "<x/>");
    scratch_text("set/README", "x");
    ck_assert_int_eq(symlink("..", scratch_path("set/dog/loop")), 0);
    ck_assert_int_eq(mkfifo(scratch_path("set/dog/pipe"), 0600), 0);
    oprun_error error;
    reading data = two_labels();
    ASSERT_OK(images_read_all(&data, scratch_path("set/"), "", &error));
    ck_assert_str_eq(rows_of(&data),
                     "set/cat/1.png 0 -1; set/dog/2.JPG 2 -1; set/dog/old/no_suffix 2 -1; ");
    ASSERT_CONTAINS(data.runtime->notices, "3 classes: 0=cat, 1=cow, 2=dog");
    ASSERT_CONTAINS(data.runtime->notices, "passed over 3 files");
    reading_close(&data);
}
END_TEST

START_TEST(a_flat_folder_serves_only_where_no_label_is_wanted) {
    place_image("rgb.jpg", "set/1.jpg");
    oprun_error error;
    reading data = two_labels();
    ASSERT_FAILS(images_open(&data, scratch_path("set"), "", &error), OPRUN_INVALID,
                 "has no class folders");
    data = (reading){.fields = {IMAGE(OPRUN_F32, 3, 2, 2)}};
    ASSERT_OK(images_read_all(&data, scratch_path("set"), "", &error));
    ck_assert_int_eq(data.dataset.rows, 1);
    reading_close(&data);
}
END_TEST

START_TEST(bad_rows_are_skipped_and_counted_on_request) {
    place_listed_images();
    scratch_file("set/cut.jpg", read_file(image_path("large.jpg"), NULL), 2000);
    const char *path =
        scratch_text("set/list", "cut.jpg 1 1\na.jpg 2 0\ngone.jpg 3 0\na.jpg x 0\na.jpg 5 1\n");
    oprun_error error;
    reading data = two_labels();
    ASSERT_OK(images_read_all(&data, path, ", 'bad_rows': 'skip'", &error));
    ck_assert_str_eq(rows_of(&data), "set/a.jpg  2 0; set/a.jpg  5 1; ");
    ASSERT_CONTAINS(data.runtime->notices, "skipped 3 bad rows; the first is");
    reading_close(&data);
}
END_TEST

void add_catalog_tests(TCase *tests) {
    tcase_add_loop_test(tests, every_spelling_of_a_list_gives_the_same_rows, 0,
                        sizeof spellings / sizeof *spellings);
    tcase_add_loop_test(tests, a_bad_list_is_refused_with_its_line, 0,
                        sizeof bad_lists / sizeof *bad_lists);
    tcase_add_test(tests, an_input_may_take_several_labels);
    tcase_add_loop_test(tests, a_header_that_names_the_inputs_chooses_the_columns, 0, 2);
    tcase_add_test(tests, a_folder_gives_its_classes_in_order_and_passes_over_strays);
    tcase_add_test(tests, a_flat_folder_serves_only_where_no_label_is_wanted);
    tcase_add_test(tests, bad_rows_are_skipped_and_counted_on_request);
}
