/* What make_expected.py recorded. It all lives until the test ends. */
#ifndef TESTS_OPTIMIZERS_EXPECTED_H
#define TESTS_OPTIMIZERS_EXPECTED_H

#include "tests/ops/harness/harness.h"

enum {
    STEPS = 50,
    STEPS_PER_EPOCH = 5,
};

/* A non-empty JSON array of the runs of one kind. */
const json_t *expected_runs(const char *kind);
const tensor_set *expected_tensors(void);
/* A tensor that must exist. */
const oprun_tensor *given(const char *name);
/* NULL if the run has no such result. */
const oprun_tensor *expected_result(const json_t *run, const char *name);

TCase *steps_tests(void);
TCase *recipes_tests(void);

#endif
