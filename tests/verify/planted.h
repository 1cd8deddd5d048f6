#ifndef TESTS_VERIFY_PLANTED_H
#define TESTS_VERIFY_PLANTED_H

#include <oprun/plugin.h>

extern const oprun_op own_xent_op, own_xent_gradient_op;
extern const oprun_kernel own_xent_kernel, own_xent_gradient_kernel;

#endif
