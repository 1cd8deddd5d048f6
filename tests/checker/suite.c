#include "tests/checker/findings.h"

Suite *test_suite(void) {
    Suite *suite = suite_create("checker");
    suite_add_tcase(suite, scan_tests());
    return suite;
}
