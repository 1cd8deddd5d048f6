#include "fixture.h"

Suite *test_suite(void) {
    static const struct {
        const char *name;
        void (*add)(TCase *tests);
    } parts[] = {
        {"convert", add_convert_tests}, {"formats", add_format_tests},
        {"shuffle", add_shuffle_tests}, {"synthetic", add_synthetic_tests},
        {"table", add_table_tests},     {"csv", add_csv_tests},
        {"edges", add_edge_tests},      {"letor", add_letor_tests},
    };
    Suite *suite = suite_create("readers");
    for (size_t index = 0; index < sizeof parts / sizeof *parts; index++) {
        TCase *tests = tcase_create(parts[index].name);
        parts[index].add(tests);
        suite_add_tcase(suite, tests);
    }
    return suite;
}
