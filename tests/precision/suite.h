/* Mixed precision and loss scaling, through the command. */
#ifndef TESTS_PRECISION_SUITE_H
#define TESTS_PRECISION_SUITE_H

#include "tests/cli/command.h"

TCase *autocast_tests(void);
TCase *scaling_tests(void);

/* The tensors of a safetensors file or checkpoint, for the caller to clear. */
tensor_set tensors_in(const char *path);
const oprun_tensor *tensor_named(const tensor_set *set, const char *name);

/* The values under `key` in the train rows of FOLDER/metrics.jsonl, each followed by a space. A
 * skipped step's has a ! after it. */
const char *train_column(const char *folder, const char *key);

#endif
