/* The functions on plain values. */
#include "tools/text/compiler.h"

#include <math.h>

enum {
    MOST_ARGUMENTS = 3,
};

/* Arguments that were not given are none. */
typedef oprun_status (*builtin_function)(compiler *state, const term *given, term *out_value);

struct builtin {
    const char *name;
    int32_t least;
    int32_t most;
    term_kind takes; /* TERM_NONE for anything */
    builtin_function run;
};

static term integer(int64_t value) {
    return (term){.kind = TERM_INT, .integer = value};
}

static oprun_status run_sqrt(compiler *state, const term *given, term *out_value) {
    if (term_real(given) < 0) {
        return fail(state, "%g has no square root", term_real(given));
    }
    *out_value = (term){.kind = TERM_REAL, .real = sqrt(term_real(given))};
    return OPRUN_OK;
}

static oprun_status run_int(compiler *state, const term *given, term *out_value) {
    if (given->kind == TERM_REAL && !(fabs(given->real) < 0x1p63)) {
        return fail(state, "%g does not fit in an integer", given->real);
    }
    *out_value = given->kind == TERM_INT ? *given : integer((int64_t)given->real);
    return OPRUN_OK;
}

static oprun_status run_min(compiler *state, const term *given, term *out_value) {
    (void)state;
    *out_value = given[term_real(&given[1]) < term_real(&given[0])];
    return OPRUN_OK;
}

static oprun_status run_max(compiler *state, const term *given, term *out_value) {
    (void)state;
    *out_value = given[term_real(&given[1]) > term_real(&given[0])];
    return OPRUN_OK;
}

static oprun_status run_len(compiler *state, const term *given, term *out_value) {
    (void)state;
    *out_value = integer(given->count);
    return OPRUN_OK;
}

static oprun_status run_range(compiler *state, const term *given, term *out_value) {
    bool has_start = given[1].kind != TERM_NONE;
    int64_t next = has_start ? given[0].integer : 0;
    int64_t end = given[has_start].integer;
    int64_t step = given[2].kind != TERM_NONE ? given[2].integer : 1;
    if (step == 0) {
        return fail(state, "the step of a range cannot be 0");
    }
    /* Unsigned, because the distance between two integers may not be one. */
    uint64_t distance = step > 0 ? (uint64_t)end - (uint64_t)next : (uint64_t)next - (uint64_t)end;
    uint64_t stride = step > 0 ? (uint64_t)step : 0 - (uint64_t)step;
    uint64_t count = (step > 0 ? next < end : next > end) ? (distance - 1) / stride + 1 : 0;
    if (count > LIMIT_PASSES) {
        return fail(state, "the range has %llu items, more than the limit of %d",
                    (unsigned long long)count, LIMIT_PASSES);
    }
    term *items = POOL_NEW(&state->pool, term, count + 1);
    TRY_MEMORY(state, items);
    for (uint64_t i = 0; i < count; i++) {
        items[i] = integer((int64_t)((uint64_t)next + i * (uint64_t)step));
    }
    return term_make_list(state, items, (int32_t)count, out_value);
}

static oprun_status run_string(compiler *state, const term *given, term *out_value) {
    if (given->kind == TERM_STRING) {
        *out_value = *given;
        return OPRUN_OK;
    }
    if (!term_is_number(given)) {
        return fail(state, "string() takes a number, not %s", term_description(given));
    }
    const char *text = given->kind == TERM_INT
                           ? pool_format(&state->pool, "%lld", (long long)given->integer)
                           : pool_format(&state->pool, "%g", given->real);
    TRY_MEMORY(state, text);
    *out_value = (term){.kind = TERM_STRING, .text = text, .folder = state->folder};
    return OPRUN_OK;
}

static oprun_status run_kind(compiler *state, const term *given, term *out_value) {
    static const char *const names[] = {
        [TERM_NONE] = "none",     [TERM_BOOL] = "bool",     [TERM_INT] = "int",
        [TERM_REAL] = "real",     [TERM_STRING] = "string", [TERM_LIST] = "list",
        [TERM_TENSOR] = "tensor", [TERM_SYMBOL] = "symbol", [TERM_SHARED] = "shared",
    };
    (void)state;
    *out_value = (term){.kind = TERM_STRING, .text = names[given->kind]};
    return OPRUN_OK;
}

static oprun_status run_option_named(compiler *state, const term *given, term *out_value) {
    text_option *option;
    OPRUN_TRY(need_option(state, given->text, &option));
    *out_value = option->value;
    return OPRUN_OK;
}

static const builtin builtins[] = {
    {"int", 1, 1, TERM_REAL, run_int},       {"kind", 1, 1, TERM_NONE, run_kind},
    {"len", 1, 1, TERM_LIST, run_len},       {"max", 2, 2, TERM_REAL, run_max},
    {"min", 2, 2, TERM_REAL, run_min},       {"option", 1, 1, TERM_STRING, run_option_named},
    {"range", 1, 3, TERM_INT, run_range},    {"sqrt", 1, 1, TERM_REAL, run_sqrt},
    {"string", 1, 1, TERM_NONE, run_string}, {0},
};

const builtin *builtin_named(const char *name) {
    const builtin *known = builtins;
    while (known->name && strcmp(known->name, name) != 0) {
        known++;
    }
    return known->name ? known : NULL;
}

void builtin_suggest(suggestion *search) {
    for (const builtin *known = builtins; known->name; known++) {
        suggestion_consider(search, known->name);
    }
}

oprun_status builtin_call(compiler *state, const builtin *callee, const argument_list *given,
                          term *out_value) {
    if (given->count < callee->least || given->count > callee->most) {
        return fail(state, "%s() takes %s%d argument%s, not %d", callee->name,
                    callee->least < callee->most ? "1 to " : "", callee->most,
                    callee->most > 1 ? "s" : "", given->count);
    }
    term values[MOST_ARGUMENTS] = {0};
    char role[48];
    snprintf(role, sizeof role, "an argument of %s()", callee->name);
    for (int32_t i = 0; i < given->count; i++) {
        const expression *source = given->items[i].source;
        if (source->keyword) {
            return fail_at(state, source->keyword->where, "%s() takes no NAME=VALUE", callee->name);
        }
        values[i] = given->items[i].value;
        if (callee->takes != TERM_NONE) {
            TRY_AT(term_expect(state, &values[i], callee->takes, role), state, source->where);
        } else if (values[i].option) {
            OPRUN_TRY(term_settle(state, &values[i]));
        }
    }
    return callee->run(state, values, out_value);
}
