#include "fixture.h"
#include "kit/data/convert.h"

static oprun_tensor vector(int32_t type, int64_t count, void *data) {
    return (oprun_tensor){.type = type, .rank = 1, .dims = {count}, .data = data};
}

static const struct {
    double value;
    int32_t type;
    const char *refusal; /* NULL if the type holds the value */
} edges[] = {
    {1.5, OPRUN_I64, "element 1 is 1.5, which i64"},
    {NAN, OPRUN_I64, "nan"},
    {INFINITY, OPRUN_I32, "is inf"},
    {0x1p63, OPRUN_I64, "9.22337"},
    {-0x1p63, OPRUN_I64, NULL},
    {2147483647, OPRUN_I32, NULL},
    {2147483648, OPRUN_I32, "2147483648"},
    {-2147483649, OPRUN_I32, "-2147483649"},
    {255, OPRUN_U8, NULL},
    {256, OPRUN_U8, "256, which u8"},
    {-1, OPRUN_U8, "-1"},
    {1, OPRUN_BOOL, NULL},
    {2, OPRUN_BOOL, "2, which bool"},
    {-INFINITY, OPRUN_F32, NULL},
    {NAN, OPRUN_F16, NULL},
    {INFINITY, OPRUN_BF16, NULL},
    {65504, OPRUN_F16, NULL},
    {70000, OPRUN_F16, "70000, which f16"},
    {1e300, OPRUN_F32, "1e+300"},
};

START_TEST(values_arrive_unchanged_or_are_refused) {
    oprun_error error;
    double values[2] = {0, edges[_i].value};
    double storage[2];
    oprun_tensor from = vector(OPRUN_F64, 2, values);
    oprun_tensor to = vector(edges[_i].type, 2, storage);
    if (edges[_i].refusal) {
        ASSERT_FAILS(kit_convert(&from, &to, &error), OPRUN_INVALID, edges[_i].refusal);
    } else {
        ASSERT_OK(kit_convert(&from, &to, &error));
        ck_assert(isnan(values[1]) ? isnan(oprun_load(&to, 1)) : oprun_load(&to, 1) == values[1]);
    }
}
END_TEST

START_TEST(large_ids_keep_every_digit) {
    oprun_error error;
    int64_t id = 9007199254740993;
    int64_t copy = 0;
    oprun_tensor from = vector(OPRUN_I64, 1, &id);
    oprun_tensor to = vector(OPRUN_I64, 1, &copy);
    ASSERT_OK(kit_convert(&from, &to, &error));
    ck_assert_int_eq(copy, id);
    to.type = OPRUN_I32;
    ASSERT_FAILS(kit_convert(&from, &to, &error), OPRUN_INVALID, "9007199254740993");
    to.dims[0] = 2;
    ASSERT_FAILS(kit_convert(&from, &to, &error), OPRUN_INVALID, "i64[1] cannot fill i32[2]");
}
END_TEST

START_TEST(bytes_widen_at_every_length) {
    oprun_error error;
    uint8_t bytes[100];
    for (int index = 0; index < 100; index++) {
        bytes[index] = (uint8_t)(255 - 2 * index);
    }
    for (int count = 0; count < 100; count++) {
        float values[100] = {0};
        oprun_tensor from = vector(OPRUN_U8, count, bytes);
        oprun_tensor to = vector(OPRUN_F32, count, values);
        ASSERT_OK(kit_convert(&from, &to, &error));
        int wrong = 0;
        for (int index = 0; index < 100; index++) {
            wrong += values[index] != (index < count ? 255 - 2 * index : 0);
        }
        ck_assert_int_eq(wrong, 0);
    }
}
END_TEST

void add_convert_tests(TCase *tests) {
    tcase_add_loop_test(tests, values_arrive_unchanged_or_are_refused, 0,
                        sizeof edges / sizeof *edges);
    tcase_add_test(tests, large_ids_keep_every_digit);
    tcase_add_test(tests, bytes_widen_at_every_length);
}
