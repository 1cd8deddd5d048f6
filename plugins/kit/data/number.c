#include "number.h"

#include <oprun/element.h>
#include <stdlib.h>

enum {
    KEPT_DIGITS = 19,      /* as many as a uint64_t always holds */
    DECIDING_DIGITS = 800, /* a tie between two doubles has at most 767 */
    EXACT_POWER = 22,      /* the last power of ten that a double holds exactly */
    LARGEST_EXPONENT = 100000000,
};

static const double powers[EXACT_POWER + 1] = {
    1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,  1e8,  1e9,  1e10, 1e11,
    1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22,
};

/* About digits * 10^exponent, and exactly that unless `is_cut`. */
typedef struct decimal {
    uint64_t digits;
    int64_t exponent;
    bool is_cut;
    const char *first; /* the digits as written, with their mark */
    const char *last;
    int64_t written_exponent; /* that of the last digit */
} decimal;

static inline bool is_digit(char letter) {
    return (unsigned char)(letter - '0') < 10;
}

static inline const char *add_digits(const char *at, uint64_t *digits) {
    uint64_t sum = *digits;
    for (; is_digit(*at); at++) {
        sum = sum * 10 + (uint64_t)(*at - '0');
    }
    *digits = sum;
    return at;
}

static const char *add_exponent(const char *letter, int64_t *exponent) {
    const char *at = letter + 1 + (letter[1] == '-' || letter[1] == '+');
    if (!is_digit(*at)) {
        return letter;
    }
    int64_t size = 0;
    for (; is_digit(*at); at++) {
        size = size < LARGEST_EXPONENT ? size * 10 + (*at - '0') : size;
    }
    *exponent += letter[1] == '-' ? -size : size;
    return at;
}

static void keep_leading_digits(decimal *value) {
    int kept = 0;
    value->digits = 0;
    for (const char *at = value->first; at < value->last; at++) {
        if (is_digit(*at) && kept < KEPT_DIGITS) {
            value->digits = value->digits * 10 + (uint64_t)(*at - '0');
            kept += value->digits != 0;
        } else if (is_digit(*at)) {
            value->exponent++;
            value->is_cut |= *at != '0';
        }
    }
}

/* The C library decides the hard cases. It is given no decimal mark, so the locale has no say. */
static double round_slowly(const decimal *value, bool to_float) {
    char text[DECIDING_DIGITS + 32] = "0";
    int length = 1;
    long long exponent = value->written_exponent;
    for (const char *at = value->first; at < value->last; at++) {
        if (!is_digit(*at) || (*at == '0' && length == 1)) {
            continue;
        }
        if (length <= DECIDING_DIGITS) {
            text[length++] = *at;
            continue;
        }
        exponent++;
        if (*at != '0') {
            text[DECIDING_DIGITS] = '1';
        }
    }
    snprintf(text + length, sizeof text - (size_t)length, "e%lld", exponent);
    return to_float ? strtof(text, NULL) : strtod(text, NULL);
}

static inline double scale(double digits, int64_t exponent) {
    return exponent < 0 ? digits / powers[-exponent] : digits * powers[exponent];
}

static double to_double(const decimal *value) {
    bool is_exact = value->digits <= (uint64_t)1 << 53 && llabs(value->exponent) <= EXACT_POWER;
    return is_exact ? scale((double)value->digits, value->exponent) : round_slowly(value, false);
}

/* An estimate in double is a few units off at most, in the 29 bits that a float drops. So it rounds
 * as the number itself does, unless it lies that close to a tie. */
static inline float to_float(const decimal *value) {
    double estimate = (double)value->digits;
    if (llabs(value->exponent) <= EXACT_POWER) {
        estimate = scale(estimate, value->exponent);
    } else if (llabs(value->exponent) <= 2 * EXACT_POWER) {
        int64_t half = value->exponent / 2;
        estimate = scale(scale(estimate, half), value->exponent - half);
        if (estimate < 0x1p-126) {
            return (float)round_slowly(value, true);
        }
    } else {
        return (float)round_slowly(value, true);
    }
    uint64_t bits;
    memcpy(&bits, &estimate, sizeof bits);
    bool is_near_tie = (bits & 0x1fffffff) - (0x10000000 - 8) <= 16;
    return (float)(is_near_tie ? round_slowly(value, true) : estimate);
}

static bool store_integer(decimal value, bool is_negative, const oprun_tensor *element) {
    for (; value.digits != 0 && value.exponent < 0 && value.digits % 10 == 0; value.exponent++) {
        value.digits /= 10;
    }
    for (; value.digits != 0 && value.exponent > 0; value.exponent--) {
        if (__builtin_mul_overflow(value.digits, 10, &value.digits)) {
            return false;
        }
    }
    if (value.is_cut || (value.digits != 0 && value.exponent != 0) ||
        value.digits > (uint64_t)INT64_MAX + is_negative) {
        return false;
    }
    int64_t whole = (int64_t)(is_negative ? -value.digits : value.digits);
    if (element->type == OPRUN_I64) {
        *(int64_t *)element->data = whole;
        return true;
    }
    oprun_store(element, 0, (double)whole);
    return oprun_load_integer(element, 0) == whole;
}

static bool store_other(const decimal *value, bool is_negative, int32_t type, void *out_element) {
    oprun_tensor element = {.type = type, .data = out_element};
    if (!oprun_is_float(type)) {
        return store_integer(*value, is_negative, &element);
    }
    double size = type == OPRUN_F64 ? to_double(value) : to_float(value);
    oprun_store(&element, 0, is_negative ? -size : size);
    return !isinf(oprun_load(&element, 0));
}

static number parse_word(const char *text, bool is_negative, int32_t type, void *out_element) {
    static const struct {
        const char *text;
        double value;
    } words[] = {{"nan", NAN}, {"infinity", INFINITY}, {"inf", INFINITY}};
    for (size_t word = 0; word < sizeof words / sizeof *words; word++) {
        size_t length = 0;
        while (words[word].text[length] && (text[length] | 0x20) == words[word].text[length]) {
            length++;
        }
        if (!words[word].text[length]) {
            oprun_tensor element = {.type = type, .data = out_element};
            oprun_store(&element, 0, is_negative ? -words[word].value : words[word].value);
            return (number){.end = text + length, .fits = oprun_is_float(type)};
        }
    }
    return (number){0};
}

number number_parse(const char *text, char mark, int32_t type, void *out_element) {
    bool is_negative = *text == '-';
    decimal value = {.first = text + (is_negative | (*text == '+'))};
    const char *at = add_digits(value.first, &value.digits);
    bool has_mark = *at == mark;
    if (has_mark) {
        const char *fraction = at + 1;
        at = add_digits(fraction, &value.digits);
        value.exponent = fraction - at;
    }
    value.last = at;
    int64_t count = at - value.first - has_mark;
    if (count == 0) {
        return parse_word(value.first, is_negative, type, out_element);
    }
    if ((*at | 0x20) == 'e') {
        at = add_exponent(at, &value.exponent);
    }
    value.written_exponent = value.exponent;
    if (count > KEPT_DIGITS) {
        keep_leading_digits(&value);
    }
    if (type != OPRUN_F32) {
        return (number){at, has_mark, store_other(&value, is_negative, type, out_element)};
    }
    float size = to_float(&value);
    /* Signs are as good as random, so a branch on them would be mispredicted. */
    *(float *)out_element = oprun_bits_float(oprun_float_bits(size) | (uint32_t)is_negative << 31);
    return (number){at, has_mark, !isinf(size)};
}
