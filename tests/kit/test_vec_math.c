/* Holds kit/vec_math.h, erf and gelu to libm in f64, on every instruction set that this CPU runs.
 */
#include "tests/support/support.h"

#include "core/plugin/isa.h"
#include "vec_math_build.h"

#include <float.h>

enum {
    SWEEP = 1 << 17,
};

static double sigmoid(double x) {
    return 1 / (1 + exp(-x));
}

static double softplus(double x) {
    return x > 700 ? x : log1p(exp(x));
}

static double gelu(double x) {
    return x * (erfc(-x * M_SQRT1_2) / 2);
}

static const struct {
    const char *name;
    double (*exact)(double x);
} functions[MATH_COUNT] = {
    [MATH_ERF] = {"erf", erf},
    [MATH_EXP] = {"exp", exp},
    [MATH_GELU] = {"gelu", gelu},
    [MATH_LOG] = {"log", log},
    [MATH_LOG1P] = {"log1p", log1p},
    [MATH_SIGMOID] = {"sigmoid", sigmoid},
    [MATH_SOFTPLUS] = {"softplus", softplus},
    [MATH_TANH] = {"tanh", tanh},
};

/* In units of the last place of the exact result; inf for a wrong sign, NaN or infinity. */
static double error_of(float actual, double exact) {
    if (isnan(exact) || isnan(actual)) {
        return isnan(exact) && isnan(actual) ? 0 : INFINITY;
    }
    if (!signbit(actual) != !signbit(exact)) {
        return INFINITY;
    }
    if (isinf((float)exact) || exact == 0) {
        return actual == (float)exact ? 0 : INFINITY;
    }
    return fabs(actual - exact) / ldexp(FLT_EPSILON, ilogb(fmax(fabs(exact), FLT_MIN)));
}

static void assert_accurate(math_function function, const float *x, int count) {
    static float y[SWEEP];
    for (int isa = 0; isa_available(isa); isa++) {
        KIT_BUILD_FOR(isa_available(isa), math)(function, x, count, y);
        for (int index = 0; index < count; index++) {
            double exact = functions[function].exact(x[index]);
            if (error_of(y[index], exact) > (function == MATH_GELU ? 6 : 3)) {
                ck_abort_msg("%s(%a) on %s is %a, not %a", functions[function].name, x[index],
                             isa_available(isa), y[index], exact);
            }
        }
    }
}

START_TEST(accurate_over_all_bit_patterns) {
    static float x[SWEEP];
    uint64_t seed = _i;
    for (uint32_t index = 0; index < SWEEP; index++) {
        x[index] = oprun_bits_float(index << 15 | (uint32_t)(random_next(&seed) >> 49));
    }
    assert_accurate(_i, x, SWEEP);
}
END_TEST

/* Where a result turns 0, subnormal, inf or NaN, or the method changes; and the floats nearby. */
START_TEST(right_at_the_edges) {
    static const float edges[] = {
        0,        FLT_MIN, 0x1p-24f,   0.70710678f, 1,          1.41421356f, 10,
        0x1p24f,  89,      87.336545f, 88.722839f,  103.97208f, 150,         FLT_MAX,
        INFINITY, NAN,     0.75f,      4,           15,
    };
    for (size_t edge = 0; edge < sizeof edges / sizeof *edges; edge++) {
        float x[34];
        for (int step = 0; step < 17; step++) {
            x[step] = oprun_bits_float(oprun_float_bits(edges[edge]) + step - 8);
            x[17 + step] = -x[step];
        }
        assert_accurate(_i, x, 34);
    }
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("vector maths");
    TCase *tests = tcase_create("vec_math");
    tcase_add_loop_test(tests, accurate_over_all_bit_patterns, 0, MATH_COUNT);
    tcase_add_loop_test(tests, right_at_the_edges, 0, MATH_COUNT);
    suite_add_tcase(suite, tests);
    return suite;
}
