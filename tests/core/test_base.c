#include "core/base/file.h"
#include "core/base/path.h"
#include "tests/core/suites.h"

#include <dirent.h>
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

START_TEST(paths_are_rebased) {
    static const char *const cases[][4] = {
        {"x.npy", "/a/b", "/a/b", "x.npy"},
        {"x.npy", "/a/b", "/a", "b/x.npy"},
        {"x.npy", "/a", "/a/b/c", "../../x.npy"},
        {"../x", "/a/b", "/a", "x"},
        {"./b/x", "/a", "/a/b", "x"},
        {"x", "/a/bb", "/a/b", "../bb/x"},
        {"/abs/x", "/a", "/b", "/abs/x"},
        {"", "/a", "/b", ""},
        {".", "/a/b", "/a/b/c", ".."},
        {"b", "/a", "/a/b", "."},
        {"../../../x", "/a", "/", "x"},
        {"link/../x", "/a", "/", "a/link/../x"},
    };
    pool scratch = {0};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        ck_assert_str_eq(path_rebase(&scratch, cases[i][0], cases[i][1], cases[i][2]), cases[i][3]);
    }
    pool_clear(&scratch);
}
END_TEST

START_TEST(only_near_names_are_suggested) {
    static const char *const cases[][2] = {
        {"cnov", "conv"}, {"Relu", "relu"}, {"max_pol", "max_pool"}, {"zebra", NULL}, {"x", NULL}};
    static const char *const known[] = {"avg_pool", "conv", "fc", "max_pool", "relu"};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        suggestion search = {.word = cases[i][0]};
        for (size_t j = 0; j < sizeof known / sizeof *known; j++) {
            suggestion_consider(&search, known[j]);
        }
        ck_assert_pstr_eq(search.best, cases[i][1]);
    }
}
END_TEST

START_TEST(a_name_table_keeps_every_entry_as_it_grows) {
    pool scratch = {0};
    name_table table = {0};
    static int items[3000];
    for (int i = 0; i < 3000; i++) {
        ck_assert(names_put(&scratch, &table, pool_format(&scratch, "n%d", i % 2000), &items[i]));
    }
    for (int i = 0; i < 2000; i++) {
        ck_assert_ptr_eq(names_get(&table, pool_format(&scratch, "n%d", i)),
                         &items[i < 1000 ? i + 2000 : i]);
    }
    ck_assert_ptr_null(names_get(&table, "n2000"));
    pool_clear(&scratch);
}
END_TEST

START_TEST(a_failed_write_leaves_the_old_file_and_no_litter) {
    oprun_error error;
    const char *path = scratch_text("folder/file", "old");
    static char big[1 << 20];
    struct rlimit before;
    getrlimit(RLIMIT_FSIZE, &before);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){sizeof big / 2, before.rlim_max});
    oprun_status status = file_replace(path, &(file_part){big, sizeof big}, 1, &error);
    setrlimit(RLIMIT_FSIZE, &before);
    ASSERT_FAILS(status, OPRUN_FAILED, path);
    ck_assert_str_eq(read_file(path, NULL), "old");
    DIR *folder = opendir(scratch_path("folder"));
    int entries = 0;
    while (readdir(folder)) {
        entries++;
    }
    closedir(folder);
    ck_assert_int_eq(entries, 3);
}
END_TEST

START_TEST(writing_follows_a_symbolic_link) {
    oprun_error error;
    const char *target = scratch_text("target", "old");
    ck_assert_int_eq(symlink(target, scratch_path("link")), 0);
    ASSERT_OK(file_replace(scratch_path("link"), &(file_part){"new", 3}, 1, &error));
    ck_assert_str_eq(read_file(target, NULL), "new");
}
END_TEST

TCase *base_tests(void) {
    TCase *tests = tcase_create("base");
    tcase_add_test(tests, paths_are_rebased);
    tcase_add_test(tests, only_near_names_are_suggested);
    tcase_add_test(tests, a_name_table_keeps_every_entry_as_it_grows);
    tcase_add_test(tests, a_failed_write_leaves_the_old_file_and_no_litter);
    tcase_add_test(tests, writing_follows_a_symbolic_link);
    return tests;
}
