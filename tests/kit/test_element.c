/* Holds the f16 and bf16 conversions to IEEE 754's definitions, at every value of either format and
 * on both sides of every point where the rounding changes. */
#include "tests/support/support.h"

#include <float.h>

typedef struct format {
    int fraction_bits;
    int bias;
    uint16_t infinity;
    float (*widen)(uint16_t bits);
    uint16_t (*narrow)(float value);
} format;

static const format formats[] = {
    {10, 15, 0x7c00, oprun_from_f16, oprun_to_f16},
    {7, 127, 0x7f80, oprun_from_bf16, oprun_to_bf16},
};

/* For the bits of inf, this is the power of two that would come next. */
static double defined_value(const format *half, int bits) {
    int exponent = bits >> half->fraction_bits;
    double fraction = ldexp(bits & ((1 << half->fraction_bits) - 1), -half->fraction_bits);
    return exponent == 0 ? ldexp(fraction, 1 - half->bias)
                         : ldexp(1 + fraction, exponent - half->bias);
}

static void assert_narrows(const format *half, float value, int bits) {
    if (half->narrow(value) != bits || half->narrow(-value) != (bits | 0x8000)) {
        ck_abort_msg("%a becomes %#x, not %#x", value, half->narrow(value), bits);
    }
}

START_TEST(every_value_widens_exactly) {
    const format *half = &formats[_i];
    for (int bits = 0; bits <= 0xffff; bits++) {
        int rest = bits & 0x7fff;
        float size = rest == half->infinity ? INFINITY : (float)defined_value(half, rest);
        float expected = bits == rest ? size : -size;
        float actual = half->widen((uint16_t)bits);
        if (rest > half->infinity ? !isnan(actual)
                                  : oprun_float_bits(actual) != oprun_float_bits(expected)) {
            ck_abort_msg("%#x becomes %a", bits, actual);
        }
    }
}
END_TEST

START_TEST(narrowing_rounds_to_nearest_even) {
    const format *half = &formats[_i];
    for (int bits = 0; bits < half->infinity; bits++) {
        float middle = (float)((defined_value(half, bits) + defined_value(half, bits + 1)) / 2);
        assert_narrows(half, (float)defined_value(half, bits), bits);
        assert_narrows(half, nextafterf(middle, 0), bits);
        assert_narrows(half, middle, bits + bits % 2);
        assert_narrows(half, nextafterf(middle, INFINITY), bits + 1);
    }
    assert_narrows(half, FLT_TRUE_MIN, 0);
    assert_narrows(half, FLT_MAX, half->infinity);
    assert_narrows(half, INFINITY, half->infinity);
}
END_TEST

START_TEST(every_kind_of_nan_stays_nan) {
    static const uint32_t nans[] = {0x7f800001, 0x7fc00000, 0x7fffffff, 0xff800001, 0xffffffff};
    for (size_t index = 0; index < sizeof nans / sizeof *nans; index++) {
        ck_assert(isnan(formats[_i].widen(formats[_i].narrow(oprun_bits_float(nans[index])))));
    }
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("elements");
    TCase *tests = tcase_create("element");
    tcase_add_loop_test(tests, every_value_widens_exactly, 0, 2);
    tcase_add_loop_test(tests, narrowing_rounds_to_nearest_even, 0, 2);
    tcase_add_loop_test(tests, every_kind_of_nan_stays_nan, 0, 2);
    suite_add_tcase(suite, tests);
    return suite;
}
