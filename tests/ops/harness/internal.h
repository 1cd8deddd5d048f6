/* What the harness's own files share. */
#ifndef TESTS_OPS_INTERNAL_H
#define TESTS_OPS_INTERNAL_H

#include "tests/ops/harness/harness.h"

/* Holds the interposer that watches every node, and the op that stages inputs. */
extern const oprun_plugin harness_plugin;
extern const oprun_op stage_op;
extern const oprun_kernel stage_kernel;

/* The job and variant of the latest run, in words. */
const char *latest_run(void);

#endif
