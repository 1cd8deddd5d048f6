/* Lets one test program call kit/vec_math.h as built for each instruction set. */
#ifndef TESTS_VEC_MATH_BUILD_H
#define TESTS_VEC_MATH_BUILD_H

#include "kit/isa.h"

#include <stdint.h>

typedef enum math_function {
    MATH_ERF,
    MATH_EXP,
    MATH_GELU,
    MATH_LOG,
    MATH_LOG1P,
    MATH_SIGMOID,
    MATH_SOFTPLUS,
    MATH_TANH,
    MATH_COUNT,
} math_function;

typedef void math_build(math_function function, const float *x, int64_t count, float *out_y);

KIT_DECLARE_BUILDS(math_build, math);

#endif
