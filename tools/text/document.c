/* Building the document, and settling the names in it once the whole text has run. */
#include "tools/text/compiler.h"

json_t *keep(compiler *state, json_t *value) {
    return json_array_append_new(state->kept, value) == 0 ? value : NULL;
}

oprun_status put(compiler *state, json_t *object, const char *key, json_t *value) {
    TRY_MEMORY(state, json_object_set_new(object, key, value) == 0);
    return OPRUN_OK;
}

oprun_status append(compiler *state, json_t *array, json_t *value) {
    TRY_MEMORY(state, json_array_append_new(array, value) == 0);
    return OPRUN_OK;
}

oprun_status add_part(compiler *state, json_t *parent, const char *key, json_t **out_part) {
    *out_part = json_object();
    return key ? put(state, parent, key, *out_part) : append(state, parent, *out_part);
}

json_t *section(const compiler *state, const char *name) {
    return json_object_get(state->document, name);
}

static oprun_status settle_name(compiler *state, text_tensor *tensor, const char *wanted) {
    OPRUN_TRY(unique_name(state, &state->final_names, wanted, &tensor->name));
    tensor->is_final = true;
    TRY_MEMORY(state, json_string_set(tensor->label, tensor->name) == 0);
    return OPRUN_OK;
}

/* Users look for an output under the name that they wrote, so it gets that name or fails. */
static oprun_status name_output(compiler *state, const text_output *output, name_table *listed) {
    term value = {.kind = TERM_TENSOR, .tensor = output->tensor};
    if (names_get(listed, output->name)) {
        return fail(state, "'%s' is already an output", output->name);
    }
    TRY_MEMORY(state, names_put(&state->pool, listed, output->name, output));
    if (!value.tensor->is_final || strcmp(value.tensor->name, output->name) != 0) {
        if (names_get(&state->final_names, output->name)) {
            return fail(state,
                        "an input or weight is called '%s' too; give this result its own name, as "
                        "in: output y = %s",
                        output->name, output->name);
        }
        if (value.tensor->is_final) {
            const expression source = {.where = output->where};
            const argument_list given = {&(argument){&source, value}, 1};
            OPRUN_TRY(add_named_op(state, "identity", &given, output->where, &value));
        }
        OPRUN_TRY(settle_name(state, value.tensor, output->name));
    }
    return append(state, section(state, "outputs"), json_incref(value.tensor->label));
}

/* Outputs choose first, then the last binding of each top-level name, then the rest in order. */
oprun_status finish_names(compiler *state) {
    name_table listed = {0};
    LIST_EACH (const text_output, output, &state->outputs) {
        TRY_AT(name_output(state, output, &listed), state, output->where);
    }
    LIST_EACH (const char, name, &state->globals.names) {
        const term *bound = scope_find(state, name);
        if (bound->kind == TERM_TENSOR && !bound->tensor->is_final &&
            !names_get(&state->final_names, name)) {
            OPRUN_TRY(settle_name(state, bound->tensor, name));
        }
    }
    LIST_EACH (text_tensor, first, &state->tensors) {
        for (text_tensor *tensor = first; tensor < first + first->result_count; tensor++) {
            if (tensor->name && !tensor->is_final) {
                OPRUN_TRY(settle_name(state, tensor, tensor->name));
            }
        }
    }
    return OPRUN_OK;
}
