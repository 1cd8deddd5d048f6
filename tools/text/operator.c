/* Operators: computed now on plain values, and turned into nodes on tensors. */
#include "tools/text/compiler.h"

static bool is(const char *sign, const char *other) {
    return strcmp(sign, other) == 0;
}

static term boolean(bool truth) {
    return (term){.kind = TERM_BOOL, .integer = truth};
}

/* Division rounds down and the remainder has the divisor's sign, as in Python. */
static oprun_status integer_arithmetic(compiler *state, const char *sign, int64_t a, int64_t b,
                                       term *out_value) {
    int64_t result = 0;
    bool overflows = false;
    if (is(sign, "+")) {
        overflows = __builtin_add_overflow(a, b, &result);
    } else if (is(sign, "-")) {
        overflows = __builtin_sub_overflow(a, b, &result);
    } else if (is(sign, "*")) {
        overflows = __builtin_mul_overflow(a, b, &result);
    } else if (b == 0) {
        return fail(state, "division by zero");
    } else if (b == -1) {
        overflows = is(sign, "//") && __builtin_mul_overflow(a, b, &result);
    } else {
        bool rounds_up = a % b != 0 && (a < 0) != (b < 0);
        result = is(sign, "//") ? a / b - rounds_up : a % b + (rounds_up ? b : 0);
    }
    if (overflows) {
        return fail(state, "%lld %s %lld does not fit in 64 bits", (long long)a, sign,
                    (long long)b);
    }
    *out_value = (term){.kind = TERM_INT, .integer = result};
    return OPRUN_OK;
}

static oprun_status arithmetic(compiler *state, const char *sign, const term *left,
                               const term *right, term *out_value) {
    if (left->kind == TERM_INT && right->kind == TERM_INT && !is(sign, "/")) {
        return integer_arithmetic(state, sign, left->integer, right->integer, out_value);
    }
    double a = term_real(left);
    double b = term_real(right);
    if (is(sign, "//") || is(sign, "%")) {
        return fail(state, "'%s' takes integers, not %g and %g", sign, a, b);
    }
    if (is(sign, "/") && b == 0) {
        return fail(state, "division by zero");
    }
    double result = is(sign, "+") ? a + b : is(sign, "-") ? a - b : is(sign, "*") ? a * b : a / b;
    *out_value = (term){.kind = TERM_REAL, .real = result};
    return OPRUN_OK;
}

/* Below 0, 0 or above 0; NaN if the two have no order. */
static double compare_numbers(const term *left, const term *right) {
    if (left->kind == TERM_INT && right->kind == TERM_INT) {
        return (left->integer > right->integer) - (left->integer < right->integer);
    }
    return term_real(left) == term_real(right) ? 0 : term_real(left) - term_real(right);
}

static oprun_status test_equality(compiler *state, term left, term right, bool *out_equal) {
    *out_equal = left.kind == right.kind;
    if (left.kind == TERM_NONE || right.kind == TERM_NONE) {
        return OPRUN_OK;
    }
    OPRUN_TRY(term_settle(state, &left));
    OPRUN_TRY(term_settle(state, &right));
    if (term_is_number(&left) && term_is_number(&right)) {
        *out_equal = compare_numbers(&left, &right) == 0;
    } else if (left.kind != right.kind || left.kind == TERM_TENSOR || left.kind == TERM_SHARED) {
        return fail(state, "cannot compare %s with %s", term_description(&left),
                    term_description(&right));
    } else if (left.kind == TERM_LIST) {
        *out_equal = left.count == right.count;
        for (int32_t i = 0; *out_equal && i < left.count; i++) {
            OPRUN_TRY(test_equality(state, left.items[i], right.items[i], out_equal));
        }
    } else {
        *out_equal =
            left.kind == TERM_STRING ? is(left.text, right.text) : left.integer == right.integer;
    }
    return OPRUN_OK;
}

/* An option stays live with a suffix, so that a data folder can be set on a built graph. */
static oprun_status join_strings(compiler *state, term left, term right, term *out_value) {
    OPRUN_TRY(term_settle(state, &right));
    *out_value = left;
    if (!*left.text) {
        out_value->folder = right.folder;
    }
    if (left.option) {
        OPRUN_TRY(
            join_text(state, left.suffix ? left.suffix : "", "", right.text, &out_value->suffix));
    }
    return join_text(state, left.text, "", right.text, &out_value->text);
}

static oprun_status join_lists(compiler *state, term left, term right, term *out_value) {
    if (left.option) {
        OPRUN_TRY(term_settle(state, &left));
    }
    if (right.option) {
        OPRUN_TRY(term_settle(state, &right));
    }
    int32_t count = left.count + right.count;
    OPRUN_TRY(spend(state, count));
    term *items = POOL_NEW(&state->pool, term, count + 1);
    TRY_MEMORY(state, items);
    for (int32_t i = 0; i < count; i++) {
        items[i] = i < left.count ? left.items[i] : right.items[i - left.count];
    }
    return term_make_list(state, items, count, out_value);
}

static oprun_status apply_plain(compiler *state, const char *sign, term left, term right,
                                term *out_value) {
    if (is(sign, "+") && left.kind == TERM_STRING && right.kind == TERM_STRING) {
        return join_strings(state, left, right, out_value);
    }
    if (is(sign, "+") && left.kind == TERM_LIST && right.kind == TERM_LIST) {
        return join_lists(state, left, right, out_value);
    }
    if (is(sign, "==") || is(sign, "!=")) {
        bool equal;
        OPRUN_TRY(test_equality(state, left, right, &equal));
        *out_value = boolean(equal == is(sign, "=="));
        return OPRUN_OK;
    }
    OPRUN_TRY(term_settle(state, &left));
    OPRUN_TRY(term_settle(state, &right));
    if (!term_is_number(&left) || !term_is_number(&right)) {
        return fail(state, "'%s' cannot take %s and %s", sign, term_description(&left),
                    term_description(&right));
    }
    if (*sign != '<' && *sign != '>') {
        return arithmetic(state, sign, &left, &right, out_value);
    }
    double order = compare_numbers(&left, &right);
    *out_value = boolean((*sign == '<' ? order < 0 : order > 0) || (sign[1] == '=' && order == 0));
    return OPRUN_OK;
}

static oprun_status evaluate_logic(compiler *state, const expression *source, term *out_value) {
    const char *role = "a condition";
    OPRUN_TRY(evaluate_as(state, operand_at(source, 0), TERM_BOOL, role, out_value));
    if (is(source->text, "not")) {
        *out_value = boolean(!out_value->integer);
    } else if (out_value->integer == is(source->text, "and")) {
        return evaluate_as(state, operand_at(source, 1), TERM_BOOL, role, out_value);
    }
    return OPRUN_OK;
}

static oprun_status negate(compiler *state, term value, term *out_value) {
    OPRUN_TRY(term_expect(state, &value, TERM_REAL, "what follows '-'"));
    if (value.kind == TERM_INT) {
        return integer_arithmetic(state, "-", 0, value.integer, out_value);
    }
    *out_value = (term){.kind = TERM_REAL, .real = -value.real};
    return OPRUN_OK;
}

oprun_status evaluate_operator(compiler *state, const expression *source, term *out_value) {
    static const char *const tensor_ops[][2] = {
        {"+", "add"}, {"-", "sub"}, {"*", "mul"}, {"/", "div"}};
    const char *sign = source->text;
    if (is(sign, "and") || is(sign, "or") || is(sign, "not")) {
        return evaluate_logic(state, source, out_value);
    }
    argument operands[2] = {0};
    argument_list given = {operands, source->operands.count};
    bool has_tensor = false;
    for (int32_t i = 0; i < given.count; i++) {
        operands[i].source = operand_at(source, i);
        OPRUN_TRY(evaluate(state, operands[i].source, &operands[i].value));
        has_tensor = has_tensor || operands[i].value.kind == TERM_TENSOR;
    }
    if (given.count == 1) {
        return has_tensor ? add_named_op(state, "neg", &given, source->where, out_value)
                          : negate(state, operands[0].value, out_value);
    }
    for (size_t i = 0; has_tensor && i < sizeof tensor_ops / sizeof *tensor_ops; i++) {
        if (is(sign, tensor_ops[i][0])) {
            return add_named_op(state, tensor_ops[i][1], &given, source->where, out_value);
        }
    }
    return apply_plain(state, sign, operands[0].value, operands[1].value, out_value);
}
