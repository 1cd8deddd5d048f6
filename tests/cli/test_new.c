/* oprun new. tools/scripts/check_kit.sh builds, verifies and trains what it writes. */
#include "tests/cli/command.h"

START_TEST(writes_three_files_under_the_name) {
    outcome made = run_command("oprun new Soft_2");
    ck_assert_int_eq(made.status, 0);
    ASSERT_CONTAINS(made.output, "oprun Soft_2.graph --plugin ./Soft_2.so\n");
    ck_assert_str_eq(run_command("grep -l Soft_2 Soft_2/* | LC_ALL=C sort").output,
                     "Soft_2/Soft_2.c\nSoft_2/Soft_2.graph\nSoft_2/meson.build\n");
    ck_assert_str_eq(run_command("grep -r my_op Soft_2").output, "");
    ASSERT_EXITS(2, "--plugin PATH", "oprun Soft_2/Soft_2.graph");
}
END_TEST

static const char *const refusals[][2] = {
    {"", "usage: oprun new NAME"},
    {"''", "cannot name an op"},
    {"2x", "cannot name an op"},
    {"my-op", "cannot name an op"},
    {"../up", "cannot name an op"},
    {"$(printf a%064d 0)", "at most 64"},
    {"relu", "taken by the op relu"},
    {"elementwise", "elementwise.so"},
    {"checker", "checker.so"},
    {"else", "graph text"},
    {"len", "graph text"},
    {"linear", "layers.graph"},
    {"test", "Meson"},
};

START_TEST(refuses_a_name_that_would_not_work) {
    ASSERT_EXITS(2, refusals[_i][1], "mkdir empty && cd empty && oprun new %s", refusals[_i][0]);
    ASSERT_RUNS("rmdir empty");
}
END_TEST

START_TEST(never_overwrites) {
    ASSERT_RUNS("mkdir mine && echo kept > mine/mine.c && ln -s nowhere link");
    ASSERT_EXITS(2, "mine exists already", "oprun new mine");
    ASSERT_EXITS(2, "link exists already", "oprun new link");
    ck_assert_str_eq(run_command("cat mine/*").output, "kept\n");
}
END_TEST

START_TEST(leaves_nothing_after_a_failed_write) {
    ASSERT_EXITS(1, "big/big.c", "ulimit -f 1 && oprun new big");
    ASSERT_RUNS("test ! -e big");
}
END_TEST

Suite *test_suite(void) {
    TCase *tests = tcase_create("new");
    tcase_set_timeout(tests, 60);
    tcase_add_test(tests, writes_three_files_under_the_name);
    tcase_add_loop_test(tests, refuses_a_name_that_would_not_work, 0,
                        sizeof refusals / sizeof *refusals);
    tcase_add_test(tests, never_overwrites);
    tcase_add_test(tests, leaves_nothing_after_a_failed_write);
    Suite *suite = suite_create("new");
    suite_add_tcase(suite, tests);
    return suite;
}
