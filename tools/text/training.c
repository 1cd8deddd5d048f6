/* Data sources and the training recipe. */
#include "core/store/recipe.h"
#include "tools/text/compiler.h"

/* Matches and checks `sources`, and stores them in `part`. */
static oprun_status add_settings(compiler *state, const signature *callee, const list *sources,
                                 json_t *part) {
    argument_list given;
    matched_arguments matched;
    const oprun_value *values;
    OPRUN_TRY(evaluate_arguments(state, sources, &given));
    OPRUN_TRY(match_arguments(state, callee, &given, &matched));
    OPRUN_TRY(check_attributes(state, callee, matched.attrs, &values));
    return store_arguments(state, &matched, part);
}

static oprun_status add_reader(compiler *state, const expression *call, json_t *part) {
    const loaded_reader *reader;
    OPRUN_TRY(registry_need_reader(state->given->plugins, call->text, &reader, state->error));
    const signature callee = {call->text, NULL, reader->about.attrs, true};
    OPRUN_TRY(put(state, part, "reader", json_string(call->text)));
    return add_settings(state, &callee, &call->operands, part);
}

/* Inputs are known by their declarations, even after their names were bound anew. */
static oprun_status check_input(compiler *state, const expression *name) {
    suggestion search = {.word = name->text};
    size_t index;
    const json_t *input;
    OPRUN_TRY(spend(state, (int64_t)json_array_size(section(state, "inputs")) / 8));
    json_array_foreach (section(state, "inputs"), index, input) {
        if (strcmp(json_text_at(input, "name"), name->text) == 0) {
            return OPRUN_OK;
        }
        suggestion_consider(&search, json_text_at(input, "name"));
    }
    blame(state, name->where);
    oprun_describe(state->error, "'%s' is not an input declared above", name->text);
    suggestion_append(&search, state->error);
    return OPRUN_INVALID;
}

oprun_status run_data(compiler *state, const statement *line) {
    const expression *split = first_name(line);
    json_t *part;
    if (strcmp(split->text, "train") != 0 && strcmp(split->text, "test") != 0) {
        return fail_at(state, split->where, "data is 'train' or 'test', not '%s'", split->text);
    }
    if (json_object_get(section(state, "data"), split->text)) {
        return fail(state, "'data %s' is given twice", split->text);
    }
    OPRUN_TRY(add_part(state, section(state, "data"), split->text, &part));
    OPRUN_TRY(put(state, part, "inputs", json_array()));
    LIST_EACH (const expression, name, &line->arguments) {
        OPRUN_TRY(check_input(state, name));
        OPRUN_TRY(append(state, json_object_get(part, "inputs"), json_string(name->text)));
    }
    OPRUN_TRY(stamp_origin(state, part, line->where));
    TRY_AT(add_reader(state, line->value, part), state, line->value->where);
    if (line->other) {
        OPRUN_TRY(add_part(state, part, "fallback", &part));
        TRY_AT(add_reader(state, line->other, part), state, line->other->where);
    }
    return OPRUN_OK;
}

/* The recipe, which must not hold `key` yet. Its statements may come in any order. */
static oprun_status open_recipe(compiler *state, const statement *line, const char *key,
                                const char *word, json_t **out_recipe) {
    *out_recipe = section(state, "recipe");
    if (!*out_recipe) {
        state->first_recipe_line = line->where;
        return add_part(state, state->document, "recipe", out_recipe);
    }
    if (key && json_object_get(*out_recipe, key)) {
        return fail(state, "'%s' is given twice", word);
    }
    return OPRUN_OK;
}

oprun_status run_metric(compiler *state, const statement *line) {
    const char *name = first_name(line)->text;
    json_t *part;
    term value;
    OPRUN_TRY(open_recipe(state, line, NULL, "metric", &part));
    json_t *metrics = json_object_get(part, "metrics");
    if (!metrics) {
        OPRUN_TRY(add_part(state, part, "metrics", &metrics));
    }
    if (json_object_get(metrics, name)) {
        return fail(state, "the metric '%s' is given twice", name);
    }
    OPRUN_TRY(evaluate_as(state, line->value, TERM_TENSOR, "a metric", &value));
    OPRUN_TRY(put(state, metrics, name, json_incref(value.tensor->label)));
    bool is_new = value.tensor->serial >= state->now.first_serial;
    return is_new ? scope_assign(state, name, value) : OPRUN_OK;
}

oprun_status run_train(compiler *state, const statement *line) {
    const signature callee = {"train", NULL, recipe_attrs, true};
    json_t *part;
    term loss;
    state->now.target = "loss";
    OPRUN_TRY(open_recipe(state, line, "loss", "train", &part));
    OPRUN_TRY(evaluate_as(state, line->value, TERM_TENSOR, "the loss", &loss));
    if (!loss.tensor->is_bound && !loss.tensor->is_final) {
        loss.tensor->name = "loss";
    }
    OPRUN_TRY(put(state, part, "loss", json_incref(loss.tensor->label)));
    OPRUN_TRY(add_settings(state, &callee, &line->arguments, part));
    return stamp_origin(state, part, line->where);
}

/* The host gives the op its first inputs: the weight, and for an optimizer its gradient. */
static oprun_status add_updater(compiler *state, const statement *line, int32_t role,
                                json_t **out_part) {
    const char *word = role == OPRUN_ROLE_OPTIMIZER ? "optimizer" : "average";
    const expression *call = line->value;
    const loaded_op *op;
    json_t *whole;
    state->now.target = word;
    OPRUN_TRY(open_recipe(state, line, word, word, &whole));
    TRY_AT(registry_need_op(state->given->plugins, call->text, &op, state->error), state,
           call->where);
    if (op->about.role != role || op->input_count < 2) {
        return fail_at(state, call->where, "'%s' is not an %s", call->text,
                       role == OPRUN_ROLE_OPTIMIZER ? "optimizer" : "averager");
    }
    const oprun_port *ports = role == OPRUN_ROLE_OPTIMIZER ? op->about.inputs + 2 : NULL;
    const signature callee = {call->text, ports, op->about.attrs, true};
    OPRUN_TRY(add_part(state, whole, word, out_part));
    OPRUN_TRY(put(state, *out_part, "op", json_string(call->text)));
    TRY_AT(add_settings(state, &callee, &call->operands, *out_part), state, call->where);
    return stamp_origin(state, *out_part, line->where);
}

oprun_status run_optimizer(compiler *state, const statement *line) {
    json_t *part;
    return add_updater(state, line, OPRUN_ROLE_OPTIMIZER, &part);
}

oprun_status run_average(compiler *state, const statement *line) {
    const signature callee = {"average", NULL, recipe_average_attrs, true};
    json_t *part;
    json_t *when = keep(state, json_object());
    TRY_MEMORY(state, when);
    OPRUN_TRY(add_updater(state, line, OPRUN_ROLE_AVERAGER, &part));
    OPRUN_TRY(add_settings(state, &callee, &line->arguments, when));
    when = json_object_get(when, "attrs");
    return when ? put(state, part, "when", json_incref(when)) : OPRUN_OK;
}

oprun_status finish_recipe(compiler *state) {
    const json_t *whole = section(state, "recipe");
    if (whole && !json_object_get(whole, "loss")) {
        return fail_at(state, state->first_recipe_line,
                       "this needs a line such as: train loss, batch=128");
    }
    if (whole && !json_object_get(whole, "optimizer")) {
        return fail_at(state, state->first_recipe_line,
                       "training needs a line such as: optimizer sgd(0.01)");
    }
    return OPRUN_OK;
}
