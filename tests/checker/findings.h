/* Planting a fault, and reading what the command says of it. All JSON lives until the test ends. */
#ifndef TESTS_FINDINGS_H
#define TESTS_FINDINGS_H

#include "tests/cli/command.h"

json_t *parse_json(const char *text);

/* What lies at a path such as "inputs.0.port": a string as it is, anything else as compact JSON,
 * and "" if there is nothing. */
const char *field(const json_t *root, const char *path);
/* 0 if there is no number. */
double number(const json_t *root, const char *path);

#define ASSERT_FIELD(root, path, wanted) assert_field(root, path, wanted, __FILE__, __LINE__)
void assert_field(const json_t *root, const char *path, const char *wanted, const char *file,
                  int line);

TCase *scan_tests(void);

#endif
