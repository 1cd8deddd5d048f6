/* The parser of examples. Alternatives in braces are settled first, as text. */
#include "tools/verify/example.h"

#include "core/base/memory.h"

#include <ctype.h>
#include <stdlib.h>

enum {
    MOST_DEPTH = 16,
    LARGEST_NUMBER = 1 << 30,
};

typedef struct parser {
    const registry *plugins;
    const draw *chosen;
    sketch *made;
    oprun_error *error;
    const char *at;
    int depth;
    list sizes;        /* char */
    name_table labels; /* to the name of a value */
    name_table taken;  /* names of values */
    bool lacks_gradient;
} parser;

/* The first of `stops` outside braces, or the end. */
static char *find_outside(char *text, const char *stops) {
    for (int depth = 0; *text && (depth > 0 || !strchr(stops, *text)); text++) {
        depth += (*text == '{') - (*text == '}');
    }
    return text;
}

static oprun_status settle_alternatives(char *text, uint64_t seed, oprun_error *error) {
    uint64_t turn = 0;
    for (char *open; (open = strchr(text, '{'));) {
        char *close = find_outside(open + 1, "}");
        if (!*close) {
            return oprun_fail(error, OPRUN_INVALID, "a { is not closed");
        }
        uint64_t count = 0;
        for (char *end = open; end != close; end = find_outside(end + 1, "|}")) {
            count++;
        }
        char *start = open + 1;
        for (uint64_t skipped = chance(seed, turn++) % (count + !count); skipped > 0; skipped--) {
            start = find_outside(start, "|") + 1;
        }
        size_t length = (size_t)(find_outside(start, "|}") - start);
        memmove(open, start, length);
        memmove(open + length, close + 1, strlen(close + 1) + 1);
    }
    return OPRUN_OK;
}

static bool is_name_part(char letter) {
    return isalnum((unsigned char)letter) || letter == '_';
}

static const char *find_call(const char *example, const char *op) {
    for (const char *at = example; (at = strstr(at, op)); at++) {
        const char *after = at + strlen(op);
        if ((at == example || !is_name_part(at[-1])) && *after && strchr("(|}", *after)) {
            return at;
        }
    }
    return NULL;
}

bool example_mentions(const char *example, const char *op) {
    return find_call(example, op) != NULL;
}

bool example_ends_in(const char *example, const char *op) {
    const char *call = find_call(example, op);
    return call && (size_t)(call - example) < strcspn(example, "(");
}

static char peek(parser *state) {
    state->at += strspn(state->at, " \t\n");
    return *state->at;
}

static bool take(parser *state, const char *word) {
    size_t length = strlen(word);
    peek(state);
    bool matches = strncmp(state->at, word, length) == 0 &&
                   !(is_name_part(*word) && is_name_part(state->at[length]));
    state->at += matches ? length : 0;
    return matches;
}

static oprun_status expected(parser *state, const char *what) {
    return peek(state) ? oprun_fail(state->error, OPRUN_INVALID, "expected %s before '%.24s'", what,
                                    state->at)
                       : oprun_fail(state->error, OPRUN_INVALID, "expected %s at the end", what);
}

static oprun_status read_name(parser *state, const char *what, const char **out_name) {
    int length = 0;
    for (bool starts = !isdigit((unsigned char)peek(state));
         starts && is_name_part(state->at[length]);) {
        length++;
    }
    if (length == 0) {
        return expected(state, what);
    }
    *out_name = pool_format(&state->made->pool, "%.*s", length, state->at);
    state->at += length;
    return *out_name ? OPRUN_OK : no_memory(state->error);
}

static oprun_status read_size(parser *state, double *out_size) {
    const char *name;
    OPRUN_TRY(read_name(state, "a number or the name of a size", &name));
    int32_t index = 0;
    while (index < state->sizes.count && strcmp(state->sizes.items[index], name) != 0) {
        index++;
    }
    if (index == EXAMPLE_MOST_SIZES) {
        return oprun_fail(state->error, OPRUN_INVALID, "it has more than %d free sizes", index);
    }
    *out_size = (double)state->chosen->sizes[index];
    return index < state->sizes.count || list_push(&state->made->pool, &state->sizes, name)
               ? OPRUN_OK
               : no_memory(state->error);
}

static oprun_status read_factor(parser *state, double *out_factor, bool *out_is_real) {
    if (take(state, "inf")) {
        *out_factor = INFINITY;
        *out_is_real = true;
        return OPRUN_OK;
    }
    if (!isdigit((unsigned char)peek(state))) {
        return read_size(state, out_factor);
    }
    char *end;
    *out_factor = strtod(state->at, &end);
    end -= end[-1] == '.'; /* that dot begins a range */
    *out_is_real |= state->at + strspn(state->at, "0123456789") != end;
    state->at = end;
    return OPRUN_OK;
}

/* Sums of products, such as 2*c - 1. */
static oprun_status read_number(parser *state, double *out_number, bool *out_is_real) {
    *out_number = 0;
    *out_is_real = false;
    do {
        double product = take(state, "-") ? -1 : 1;
        do {
            double factor;
            OPRUN_TRY(read_factor(state, &factor, out_is_real));
            product *= factor;
        } while (take(state, "*"));
        *out_number += product;
    } while (take(state, "+") || peek(state) == '-');
    *out_is_real |= fabs(*out_number) > 0x1p53;
    return OPRUN_OK;
}

static oprun_status read_scalar(parser *state, json_t **out_value) {
    char quote = peek(state);
    bool is_true = take(state, "true");
    if (is_true || take(state, "false")) {
        *out_value = json_boolean(is_true);
    } else if (quote == '"' || quote == '\'') {
        const char *end = strchr(state->at + 1, quote);
        if (!end) {
            return oprun_fail(state->error, OPRUN_INVALID, "a string is not closed");
        }
        *out_value = json_stringn(state->at + 1, (size_t)(end - state->at - 1));
        state->at = end + 1;
    } else {
        double number;
        bool is_real;
        OPRUN_TRY(read_number(state, &number, &is_real));
        *out_value = !isfinite(number) ? json_sprintf("%g", number)
                     : is_real         ? json_real(number)
                                       : json_integer((json_int_t)number);
    }
    return OPRUN_OK;
}

static oprun_status read_attribute(parser *state, const char *name, json_t *attrs) {
    bool is_list = take(state, "[");
    json_t *value = is_list ? json_array() : NULL;
    OPRUN_TRY(is_list ? OPRUN_OK : read_scalar(state, &value));
    if (json_object_set_new(attrs, name, value) != 0) {
        return no_memory(state->error);
    }
    while (is_list && !take(state, "]")) {
        json_t *item;
        OPRUN_TRY(json_array_size(value) == 0 || take(state, ",") ? read_scalar(state, &item)
                                                                  : expected(state, ", or ]"));
        if (json_array_append_new(value, item) != 0) {
            return no_memory(state->error);
        }
    }
    return OPRUN_OK;
}

static oprun_status new_name(parser *state, const char *wish, const char **out_name) {
    pool *owner = &state->made->pool;
    *out_name = wish;
    for (int number = 2; *out_name && names_get(&state->taken, *out_name); number++) {
        *out_name = pool_format(owner, "%s_%d", wish, number);
    }
    return *out_name && names_put(owner, &state->taken, *out_name, state) ? OPRUN_OK
                                                                          : no_memory(state->error);
}

static oprun_status read_shape(parser *state, oprun_tensor *like) {
    while (!take(state, "]")) {
        double size;
        bool is_real;
        OPRUN_TRY(like->rank == 0 || take(state, ",") ? read_number(state, &size, &is_real)
                                                      : expected(state, ", or ]"));
        if (is_real || like->rank == OPRUN_MAX_RANK) {
            return oprun_fail(state->error, OPRUN_INVALID, "a shape is at most %d whole numbers",
                              OPRUN_MAX_RANK);
        }
        like->dims[like->rank++] = (int64_t)fmax(0, fmin(size, LARGEST_NUMBER));
    }
    return tensor_check(like, state->error);
}

static oprun_status read_input(parser *state, const char *type, const oprun_port *port,
                               const char **out_name) {
    sketch *made = state->made;
    if (!oprun_type_named(type) || made->input_count == CASE_MOST_INPUTS) {
        return oprun_type_named(type)
                   ? oprun_fail(state->error, OPRUN_INVALID, "it has more than %d inputs",
                                CASE_MOST_INPUTS)
                   : oprun_fail(state->error, OPRUN_INVALID, "'%s' is not a type", type);
    }
    OPRUN_TRY(new_name(state, port->name, out_name));
    input_sketch *input = &made->inputs[made->input_count];
    *input = (input_sketch){.like = tensor_scalar(*out_name, oprun_type_named(type)),
                            .low = -INFINITY,
                            .high = INFINITY,
                            .reader = -1};
    OPRUN_TRY(read_shape(state, &input->like));
    if (take(state, "in")) {
        bool is_real;
        OPRUN_TRY(read_number(state, &input->low, &is_real));
        OPRUN_TRY(take(state, "..") ? read_number(state, &input->high, &is_real)
                                    : expected(state, ".."));
    }
    input->is_distinct = take(state, "distinct");
    input->is_surrogate = take(state, "surrogate");
    bool has_gradient = oprun_is_float(input->like.type) &&
                        !(port->flags & (OPRUN_PORT_NO_GRADIENT | OPRUN_PORT_SHAPE_ONLY));
    made->differentiable |= (uint32_t)has_gradient << made->input_count++;
    return OPRUN_OK;
}

static oprun_status read_call(parser *state, const char *op_name, const char **out_name);

/* `word` has been read. `*out_name` stays NULL for an input that is left out. */
static oprun_status read_operand(parser *state, const char *word, const oprun_port *port,
                                 const char **out_name) {
    const char *label = take(state, ":") ? word : NULL;
    OPRUN_TRY(label ? read_name(state, "a type or an op", &word) : OPRUN_OK);
    *out_name = NULL;
    if (take(state, "[")) {
        OPRUN_TRY(read_input(state, word, port, out_name));
    } else if (take(state, "(")) {
        OPRUN_TRY(read_call(state, word, out_name));
    } else if (strcmp(word, "none") != 0 && !(*out_name = names_get(&state->labels, word))) {
        return oprun_fail(state->error, OPRUN_INVALID, "nothing before is labelled '%s'", word);
    }
    return !label || !*out_name || names_put(&state->made->pool, &state->labels, label, *out_name)
               ? OPRUN_OK
               : no_memory(state->error);
}

static oprun_status read_arguments(parser *state, const loaded_op *op, json_t *node) {
    json_t *inputs = json_object_get(node, "inputs");
    for (bool is_first = true; !take(state, ")"); is_first = false) {
        const char *word;
        OPRUN_TRY(is_first || take(state, ",") ? read_name(state, "an input or attribute", &word)
                                               : expected(state, ", or )"));
        if (take(state, "=")) {
            OPRUN_TRY(read_attribute(state, word, json_object_get(node, "attrs")));
            continue;
        }
        if (op->input_count == 0) {
            return oprun_fail(state->error, OPRUN_INVALID, "%s has no inputs", op->about.name);
        }
        const char *name;
        OPRUN_TRY(
            read_operand(state, word, op_input_port(op, (int32_t)json_array_size(inputs)), &name));
        if (json_array_append_new(inputs, name ? json_string(name) : json_null()) != 0) {
            return no_memory(state->error);
        }
    }
    return OPRUN_OK;
}

static oprun_status read_call(parser *state, const char *op_name, const char **out_name) {
    sketch *made = state->made;
    const loaded_op *op;
    OPRUN_TRY(registry_need_op(state->plugins, op_name, &op, state->error));
    if (++state->depth > MOST_DEPTH) {
        return oprun_fail(state->error, OPRUN_INVALID, "calls nest more than %d deep", MOST_DEPTH);
    }
    int32_t first_input = made->input_count;
    json_t *node =
        json_pack("{s:s, s:[], s:[], s:{}}", "op", op_name, "inputs", "outputs", "attrs");
    oprun_status status = node ? read_arguments(state, op, node) : no_memory(state->error);
    if (json_array_append_new(made->nodes, node) != 0 && status == OPRUN_OK) {
        status = no_memory(state->error);
    }
    OPRUN_TRY(status);
    for (int32_t i = first_input; i < made->input_count; i++) {
        int32_t *reader = &made->inputs[i].reader;
        *reader = *reader < 0 ? (int32_t)json_array_size(made->nodes) - 1 : *reader;
    }
    state->depth--;
    state->lacks_gradient |= !op->about.gradient && op->input_count > 0;
    made->root = op;
    for (int32_t i = op->output_count - 1; i >= 0; i--) {
        OPRUN_TRY(new_name(state, op->about.outputs[i].name, out_name));
        if (json_array_insert_new(json_object_get(node, "outputs"), 0, json_string(*out_name))) {
            return no_memory(state->error);
        }
    }
    return OPRUN_OK;
}

oprun_status example_parse(const registry *plugins, const draw *chosen, sketch *out_sketch,
                           oprun_error *error) {
    *out_sketch = (sketch){.nodes = json_array()};
    char *text = pool_text(&out_sketch->pool, chosen->example);
    parser state = {
        .plugins = plugins, .chosen = chosen, .made = out_sketch, .error = error, .at = text};
    const char *name;
    OPRUN_TRY(text && out_sketch->nodes ? settle_alternatives(text, chosen->choice_seed, error)
                                        : no_memory(error));
    OPRUN_TRY(read_name(&state, "the name of an op", &name));
    OPRUN_TRY(take(&state, "(") ? read_call(&state, name, &name) : expected(&state, "("));
    out_sketch->size_count = state.sizes.count;
    out_sketch->differentiable = state.lacks_gradient ? 0 : out_sketch->differentiable;
    return peek(&state) ? expected(&state, "the end") : OPRUN_OK;
}

void sketch_clear(sketch *parsed) {
    json_decref(parsed->nodes);
    pool_clear(&parsed->pool);
}
