#include "tests/checker/findings.h"

Suite *test_suite(void) {
    Suite *suite = suite_create("checker");
    suite_add_tcase(suite, scan_tests());
    suite_add_tcase(suite, numerics_tests());
    suite_add_tcase(suite, memory_tests());
    suite_add_tcase(suite, options_tests());
    suite_add_tcase(suite, replay_tests());
    suite_add_tcase(suite, bundled_tests());
    return suite;
}
