/* The weights statement: storing tensors from another file in the model, by name. */
#include "core/base/path.h"
#include "core/store/safetensors.h"
#include "tools/text/compiler.h"

#include <oprun/element.h>

enum {
    NAMES_IN_NOTICE = 8,
};

oprun_status run_weights(compiler *state, const statement *line) {
    argument *file = POOL_NEW(&state->pool, argument, 1);
    TRY_MEMORY(state, file && list_push(&state->pool, &state->weight_files, file));
    file->source = line->value;
    OPRUN_TRY(evaluate(state, line->value, &file->value));
    if (file->value.option) {
        file->value.option->is_path = true;
    }
    TRY_AT(term_expect(state, &file->value, TERM_STRING, "the file of weights"), state,
           line->value->where);
    return OPRUN_OK;
}

static bool fits(const oprun_tensor *stored, const json_t *variable) {
    const json_t *shape = json_object_get(variable, "shape");
    int32_t type = oprun_type_named(json_text_at(variable, "type"));
    if ((size_t)stored->rank != json_array_size(shape)) {
        return false;
    }
    for (int32_t axis = 0; axis < stored->rank; axis++) {
        const json_t *size = json_array_get(shape, (size_t)axis);
        if (json_is_integer(size) && json_integer_value(size) != stored->dims[axis]) {
            return false;
        }
    }
    return type == stored->type || (oprun_is_float(type) && oprun_is_float(stored->type));
}

static oprun_status fail_misfit(compiler *state, const oprun_tensor *stored, const json_t *variable,
                                const char *path) {
    size_t axis;
    const json_t *size;
    oprun_describe(state->error, "'%s' is %s in %s, but the graph declares %s[", stored->name,
                   oprun_shape(stored).text, path, json_text_at(variable, "type"));
    json_array_foreach (json_object_get(variable, "shape"), axis, size) {
        error_append(state->error, "%s", axis > 0 ? "," : "");
        if (json_is_string(size)) {
            error_append(state->error, "%s", json_string_value(size));
        } else {
            error_append(state->error, "%lld", (long long)json_integer_value(size));
        }
    }
    error_append(state->error, "]");
    return OPRUN_INVALID;
}

/* Published weights are often in half precision, so one float type converts to another. */
static oprun_status store(compiler *state, const oprun_tensor *stored, int32_t type,
                          model *target) {
    if (type == stored->type) {
        return tensor_set_put(&target->tensors, stored->name, stored, state->error);
    }
    oprun_tensor like = *stored;
    like.type = type;
    oprun_tensor *converted = tensor_set_find(&target->tensors, stored->name);
    if (converted && !oprun_same_shape(converted, stored)) {
        return fail(state, "'%s' was loaded before as %s", stored->name,
                    oprun_shape(converted).text);
    }
    if (!converted) {
        OPRUN_TRY(tensor_set_add(&target->tensors, &like, &converted, state->error));
    }
    for (int64_t i = 0; i < oprun_count(stored); i++) {
        oprun_store(converted, i, oprun_load(stored, i));
    }
    return OPRUN_OK;
}

static void notice_names(const compiler *state, const list *names, const char *path,
                         const char *what) {
    oprun_error shown = {""};
    for (int32_t i = 0; i < names->count && i < NAMES_IN_NOTICE; i++) {
        error_append(&shown, "%s%s", i > 0 ? ", " : "", (const char *)names->items[i]);
    }
    if (names->count > 0) {
        registry_notice(state->given->plugins, "%s: %d %s: %s%s", path, names->count, what,
                        shown.message, names->count > NAMES_IN_NOTICE ? ", ..." : "");
    }
}

static oprun_status take_tensors(compiler *state, const tensor_set *source, const char *path,
                                 model *target) {
    name_table used = {0};
    list unused = {0};
    size_t index;
    const json_t *variable;
    json_array_foreach (json_object_get(target->document, "variables"), index, variable) {
        const oprun_tensor *stored = tensor_set_find(source, json_text_at(variable, "name"));
        if (!stored) {
            continue;
        }
        if (!fits(stored, variable)) {
            return fail_misfit(state, stored, variable, path);
        }
        OPRUN_TRY(store(state, stored, oprun_type_named(json_text_at(variable, "type")), target));
        TRY_MEMORY(state, names_put(&state->pool, &used, stored->name, stored));
    }
    LIST_EACH (const oprun_tensor, stored, &source->tensors) {
        TRY_MEMORY(state, names_get(&used, stored->name) ||
                              list_push(&state->pool, &unused, stored->name));
    }
    notice_names(state, &unused, path, "unused, since the graph has no such weight");
    return OPRUN_OK;
}

static oprun_status load_file(compiler *state, const char *path, model *target) {
    tensor_set tensors = {0};
    json_t *metadata = NULL;
    model *other = NULL;
    oprun_status status;
    if (path_has_suffix(path, ".graph")) {
        status = compile_for_weights(state, path, &other);
    } else {
        status = safetensors_read(path, &tensors, &metadata, state->error);
    }
    /* One of our own files has checksums, which only model_load() tests. */
    if (status == OPRUN_OK && json_object_get(metadata, "oprun.version")) {
        tensor_set_clear(&tensors);
        status = model_load(path, &other, state->error);
    }
    if (status == OPRUN_OK) {
        status = take_tensors(state, other ? &other->tensors : &tensors, path, target);
    }
    if (other) {
        model_destroy(other);
    }
    json_decref(metadata);
    tensor_set_clear(&tensors);
    return status;
}

oprun_status load_weights(compiler *state, model *target) {
    LIST_EACH (const argument, file, &state->weight_files) {
        const char *folder = file->value.folder ? file->value.folder : state->folder;
        const char *path = path_join(&state->pool, folder, file->value.text);
        TRY_MEMORY(state, path);
        TRY_AT(load_file(state, path, target), state, file->source->where);
    }
    list missing = {0};
    size_t index;
    const json_t *variable;
    json_array_foreach (json_object_get(target->document, "variables"), index, variable) {
        const char *name = json_text_at(variable, "name");
        if (state->weight_files.count > 0 && json_object_get(variable, "init") &&
            !tensor_set_find(&target->tensors, name)) {
            TRY_MEMORY(state, list_push(&state->pool, &missing, name));
        }
    }
    notice_names(state, &missing, target->path, "in no file of weights, so initialised afresh");
    return OPRUN_OK;
}
