/* The weights statement. */
#include "core/base/path.h"
#include "tools/text/compiler.h"

typedef struct weights_line {
    weight_file file;
    place where;
} weights_line;

static oprun_status read_patterns(compiler *state, const term *value, list *out_patterns) {
    list items = {0};
    OPRUN_TRY(term_flatten(state, value, &items));
    LIST_EACH (const term, item, &items) {
        term pattern = *item;
        OPRUN_TRY(term_expect(state, &pattern, TERM_STRING, "a pattern"));
        TRY_MEMORY(state, list_push(&state->pool, out_patterns, pattern.text));
    }
    return OPRUN_OK;
}

static oprun_status read_setting(compiler *state, const expression *setting, weight_file *file) {
    const char *name = setting->keyword->text;
    const char **text = strcmp(name, "prefix") == 0  ? &file->prefix
                        : strcmp(name, "strip") == 0 ? &file->strip
                                                     : NULL;
    if (!text && strcmp(name, "skip") != 0) {
        return fail_at(state, setting->keyword->where,
                       "weights takes skip, strip and prefix, not '%s'", name);
    }
    if (text && *text) {
        return fail_at(state, setting->keyword->where, "'%s' is given twice", name);
    }
    term value;
    OPRUN_TRY(evaluate(state, setting, &value));
    OPRUN_TRY(term_settle(state, &value));
    if (!text) {
        return read_patterns(state, &value, &file->skip);
    }
    OPRUN_TRY(term_expect(state, &value, TERM_STRING, name));
    *text = value.text;
    return OPRUN_OK;
}

oprun_status run_weights(compiler *state, const statement *line) {
    weights_line *entry = POOL_NEW(&state->pool, weights_line, 1);
    TRY_MEMORY(state, entry && list_push(&state->pool, &state->weight_files, entry));
    entry->where = line->value->where;
    term file;
    OPRUN_TRY(evaluate(state, line->value, &file));
    if (file.option) {
        file.option->is_path = true;
    }
    TRY_AT(term_expect(state, &file, TERM_STRING, "the file of weights"), state, entry->where);
    entry->file.path =
        path_join(&state->pool, file.folder ? file.folder : state->folder, file.text);
    TRY_MEMORY(state, entry->file.path);
    LIST_EACH (const expression, setting, &line->arguments) {
        TRY_AT(read_setting(state, setting, &entry->file), state, setting->where);
    }
    return OPRUN_OK;
}

static oprun_status compile_other(void *state, const char *path, model **out_model) {
    return compile_for_weights(state, path, out_model);
}

static oprun_status load_all(compiler *state, weight_loader *loader) {
    LIST_EACH (const weights_line, entry, &state->weight_files) {
        TRY_AT(weights_load(loader, &entry->file, state->error), state, entry->where);
    }
    if (state->given->weights) {
        OPRUN_TRY(weights_load(loader, state->given->weights, state->error));
    }
    return loader->loaded.count > 0 ? weights_finish(loader, state->error) : OPRUN_OK;
}

oprun_status load_weights(compiler *state, model *target) {
    weight_loader loader = {.plugins = state->given->plugins,
                            .target = target,
                            .compile = compile_other,
                            .context = state};
    oprun_status status = load_all(state, &loader);
    pool_clear(&loader.pool);
    return status;
}
