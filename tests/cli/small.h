#ifndef TESTS_CLI_SMALL_H
#define TESTS_CLI_SMALL_H

#include "tests/cli/command.h"

/* Writes small.graph and small.bin: 5 steps an epoch, 3 epochs. */
void build_small(void);

#endif
