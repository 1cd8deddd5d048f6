/* Planting a fault, and reading what the command says of it. All JSON lives until the test ends. */
#ifndef TESTS_FINDINGS_H
#define TESTS_FINDINGS_H

#include "tests/cli/command.h"

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof *(array)))

json_t *parse_json(const char *text);

/* What lies at a path such as "inputs.0.port": a string as it is, anything else as compact JSON,
 * and "" if there is nothing. */
const char *field(const json_t *root, const char *path);
/* 0 if there is no number. */
double number(const json_t *root, const char *path);

#define ASSERT_FIELD(root, path, wanted) assert_field(root, path, wanted, __FILE__, __LINE__)
void assert_field(const json_t *root, const char *path, const char *wanted, const char *file,
                  int line);

/* The options that load planted.c, and the graph and plugin of an example. */
#define PLANTED "--plugin $TEST_BUILD/tests/checker/planted.so"
const char *example(const char *name);

/* Writes net.graph, which trains for 6 steps on batches of 4 rows. The arguments go to plant() in
 * the node `middle`, f32[4,6] on line 4; to the reader; and to the optimizer. */
void write_net(const char *node, const char *reader, const char *optimizer);

/* Runs `oprun ARGUMENTS --out o` in place of any earlier run. It must end with a fault, which is
 * returned, with what was printed under "printed". */
OPRUN_PRINTF(1, 2) json_t *find_fault(const char *format, ...);

#define ASSERT_BLAMES(finding, kind, phase, node, plugin)                                          \
    do {                                                                                           \
        ASSERT_FIELD(finding, "kind", kind);                                                       \
        ASSERT_FIELD(finding, "phase", phase);                                                     \
        ASSERT_FIELD(finding, "node", node);                                                       \
        ASSERT_FIELD(finding, "plugin", plugin);                                                   \
    } while (0)

bool has_file(const char *relative);

/* True, with a loud notice, in a build whose sanitizer takes over the heap and the signals. */
bool skips_under_sanitizer(void);

TCase *bundled_tests(void);
TCase *memory_tests(void);
TCase *numerics_tests(void);
TCase *options_tests(void);
TCase *replay_tests(void);
TCase *scan_tests(void);

#endif
