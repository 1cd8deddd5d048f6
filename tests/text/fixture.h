/* Compiling text in a test. Models live until the test ends. */
#ifndef TESTS_TEXT_FIXTURE_H
#define TESTS_TEXT_FIXTURE_H

#include "tests/support/support.h"
#include "tools/text/text.h"

#define COUNT(items) ((int)(sizeof(items) / sizeof *(items)))
#define LAYERS "include \"layers.graph\"\n"

TCase *case_named(const char *name);
TCase *bundled_tests(void);
TCase *dump_tests(void);
TCase *error_tests(void);
TCase *language_tests(void);
TCase *option_tests(void);
TCase *robust_tests(void);
TCase *submodel_tests(void);

test_runtime *runtime(void);

/* `settings` is NULL, or NAME=VALUE items with spaces between them. */
oprun_status compile_path(const char *path, const char *settings, model **out_model,
                          oprun_error *error);
model *must_compile_path(const char *path, const char *settings);
/* Compiles `text` as net.graph in the scratch folder. */
model *must_compile(const char *text, const char *settings);
/* The message with which it is refused, without the scratch folder's name. */
const char *refusal(const char *text, const char *settings);

/* A part of the document as compact JSON with sorted keys and ' for ": "nodes/0/attrs". */
const char *part_of(const model *source, const char *path);
/* The names that a section declares or defines, with spaces between them. */
const char *names_in(const model *source, const char *section);

const char *dump_of(const model *source);
/* The dump must compile to the same document and tensors. */
void assert_round_trip(const model *source);

#endif
