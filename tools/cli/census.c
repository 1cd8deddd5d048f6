#include "tools/cli/census.h"

#include <oprun/element.h>

#include <strings.h>

typedef enum number_kind {
    UNSIGNED,
    SIGNED,
    BOOLEAN,
    /* Floats differ in what they make of their highest exponent. */
    IEEE,
    ONE_NAN,      /* no inf; only a full mantissa there is NaN */
    NAN_FOR_ZERO, /* no inf; the bits of -0 are NaN */
    ALWAYS_FINITE,
    POWER_OF_TWO, /* no sign, mantissa or zero; all ones are NaN */
} number_kind;

struct census_type {
    const char *name;
    number_kind kind;
    int32_t bits; /* of one number */
    int32_t mantissa_bits;
    int32_t bias;
    bool is_complex; /* two numbers an element */
};

static const census_type types[] = {
    {"BOOL", BOOLEAN, .bits = 8},
    {"U8", UNSIGNED, .bits = 8},
    {"U16", UNSIGNED, .bits = 16},
    {"U32", UNSIGNED, .bits = 32},
    {"U64", UNSIGNED, .bits = 64},
    {"I8", SIGNED, .bits = 8},
    {"I16", SIGNED, .bits = 16},
    {"I32", SIGNED, .bits = 32},
    {"I64", SIGNED, .bits = 64},
    {"F4", ALWAYS_FINITE, 4, 1, 1, false},
    {"F8_E4M3", ONE_NAN, 8, 3, 7, false},
    {"F8_E5M2", IEEE, 8, 2, 15, false},
    {"F8_E4M3FNUZ", NAN_FOR_ZERO, 8, 3, 8, false},
    {"F8_E5M2FNUZ", NAN_FOR_ZERO, 8, 2, 16, false},
    {"F8_E8M0", POWER_OF_TWO, 8, 0, 128, false},
    {"F16", IEEE, 16, 10, 15, false},
    {"BF16", IEEE, 16, 7, 127, false},
    {"F32", IEEE, 32, 23, 127, false},
    {"F64", IEEE, 64, 52, 1023, false},
    {"C64", IEEE, 32, 23, 127, true},
};

static const double f16_overflow = 65520; /* the least that rounds to inf */

const census_type *census_type_named(const char *name) {
    for (size_t i = 0; i < sizeof types / sizeof *types; i++) {
        if (strcasecmp(name, types[i].name) == 0) {
            return &types[i];
        }
    }
    return NULL;
}

static bool is_float(const census_type *type) {
    return type->kind >= IEEE;
}

static double narrow_float(const census_type *type, uint32_t bits) {
    if (type->kind == POWER_OF_TWO) {
        return bits == 0xff ? NAN : ldexp(2, (int)bits - type->bias);
    }
    uint32_t sign = 1u << (type->bits - 1);
    uint32_t rest = bits & (sign - 1);
    uint32_t one = 1u << type->mantissa_bits;
    uint32_t exponent = rest / one;
    double magnitude = ldexp(exponent > 0 ? one + rest % one : 2 * rest,
                             (int)exponent - type->bias - type->mantissa_bits);
    if (type->kind == IEEE && rest >= sign - one) {
        magnitude = rest == sign - one ? INFINITY : NAN;
    } else if ((type->kind == ONE_NAN && rest == sign - 1) ||
               (type->kind == NAN_FOR_ZERO && bits == sign)) {
        magnitude = NAN;
    }
    return bits & sign ? -magnitude : magnitude;
}

/* `narrow` holds the value of each pattern of 8 bits or fewer. */
static double float_value(const census_type *type, const double *narrow, uint64_t bits) {
    double wide;
    switch (type->bits) {
    case 64:
        memcpy(&wide, &bits, sizeof wide);
        return wide;
    case 32:
        return oprun_bits_float((uint32_t)bits);
    case 16:
        return type->bias == 15 ? oprun_from_f16((uint16_t)bits) : oprun_from_bf16((uint16_t)bits);
    default:
        return narrow[bits];
    }
}

static long double integer_value(const census_type *type, uint64_t bits) {
    uint64_t sign = UINT64_C(1) << (type->bits - 1);
    if (type->kind == SIGNED) {
        return (int64_t)((bits ^ sign) - sign);
    }
    return type->kind == BOOLEAN ? bits != 0 : bits;
}

static uint64_t load_bits(const census *tally, const uint8_t *data, size_t index) {
    uint64_t bits = 0;
    switch (tally->type->bits) {
    case 4:
        return data[index / 2] >> index % 2 * 4 & 15;
    case 8:
        return data[index];
    case 16:
        memcpy(&bits, data + index * 2, 2);
        break;
    case 32:
        memcpy(&bits, data + index * 4, 4);
        break;
    default:
        memcpy(&bits, data + index * 8, 8);
        break;
    }
    return tally->is_big_endian ? __builtin_bswap64(bits) >> (64 - tally->type->bits) : bits;
}

static void add_bad(census *tally, double value) {
    int64_t position = tally->seen / (tally->type->is_complex ? 2 : 1);
    if (tally->is_column_major) {
        int64_t rest = position;
        position = 0;
        for (int32_t axis = 0; axis < tally->rank; axis++) {
            position = position * tally->dims[axis] + rest % tally->dims[axis];
            rest /= tally->dims[axis];
        }
    }
    if (census_bad(tally) == 0 || position < tally->first_bad) {
        tally->first_bad = position;
    }
    tally->nan += isnan(value) != 0;
    tally->inf += value > 0;
    tally->negative_inf += value < 0;
}

static void add_floats(census *tally, const uint8_t *data, size_t count) {
    const census_type *type = tally->type;
    double narrow[256] = {0};
    for (uint32_t bits = 0; type->bits <= 8 && bits < 1u << type->bits; bits++) {
        narrow[bits] = narrow_float(type, bits);
    }
    double least_normal = ldexp(1, 1 - type->bias);
    double min = (double)tally->min;
    double max = (double)tally->max;
    long double sum = 0;
    for (size_t i = 0; i < count; i++, tally->seen++) {
        double value = float_value(type, narrow, load_bits(tally, data, i));
        if (!isfinite(value)) {
            add_bad(tally, value);
            continue;
        }
        min = value < min ? value : min;
        max = value > max ? value : max;
        sum += value;
        tally->zero += value == 0;
        tally->subnormal += value != 0 && fabs(value) < least_normal;
        tally->beyond_f16 += fabs(value) >= f16_overflow;
    }
    tally->min = min;
    tally->max = max;
    tally->sum += sum;
}

static void add_integers(census *tally, const uint8_t *data, size_t count) {
    for (size_t i = 0; i < count; i++, tally->seen++) {
        long double value = integer_value(tally->type, load_bits(tally, data, i));
        tally->min = value < tally->min ? value : tally->min;
        tally->max = value > tally->max ? value : tally->max;
        tally->sum += value;
        tally->zero += value == 0;
    }
}

void census_add(census *tally, const uint8_t *data, size_t bytes) {
    if (tally->seen == 0) {
        tally->min = INFINITY;
        tally->max = -INFINITY;
    }
    size_t count = bytes * 8 / (size_t)tally->type->bits;
    (is_float(tally->type) ? add_floats : add_integers)(tally, data, count);
}

static json_t *describe_bound(const census *tally, long double value) {
    bool is_exact = !is_float(tally->type) && value <= INT64_MAX;
    return is_exact ? json_integer((json_int_t)value) : json_real((double)value);
}

static json_t *describe_first_bad(const census *tally) {
    json_t *index = json_array();
    int64_t rest = tally->first_bad;
    for (int32_t axis = tally->rank - 1; axis >= 0; axis--) {
        if (json_array_insert_new(index, 0, json_integer(rest % tally->dims[axis])) != 0) {
            json_decref(index);
            return NULL;
        }
        rest /= tally->dims[axis];
    }
    return index;
}

bool census_describe(const census *tally, json_t *about) {
    int64_t finite = tally->seen - census_bad(tally);
    int failed = 0;
    if (finite > 0) {
        failed |= json_object_set_new(about, "min", describe_bound(tally, tally->min));
        failed |= json_object_set_new(about, "max", describe_bound(tally, tally->max));
        failed |= json_object_set_new(about, "mean", json_real((double)(tally->sum / finite)));
    }
    failed |= json_object_set_new(
        about, "counts",
        json_pack("{s:I, s:I, s:I, s:I, s:I, s:I}", "nan", (json_int_t)tally->nan, "inf",
                  (json_int_t)tally->inf, "negative_inf", (json_int_t)tally->negative_inf, "zero",
                  (json_int_t)tally->zero, "subnormal", (json_int_t)tally->subnormal, "beyond_f16",
                  (json_int_t)tally->beyond_f16));
    if (census_bad(tally) > 0) {
        failed |= json_object_set_new(about, "index", describe_first_bad(tally));
    }
    return !failed;
}
