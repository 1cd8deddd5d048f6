/* Computing a graph's outputs and gradients once. */
#include "core/base/file.h"
#include "tools/cli/app.h"

enum {
    SHOWN_ELEMENTS = 16,
};

static void print_result(const char *name, const oprun_tensor *result) {
    printf("%s %s", name, oprun_shape(result).text);
    int64_t count = oprun_count(result);
    for (int64_t i = 0; i < count && i < SHOWN_ELEMENTS; i++) {
        if (oprun_is_float(result->type)) {
            printf(" %.7g", oprun_load(result, i));
        } else {
            printf(" %lld", (long long)oprun_load_integer(result, i));
        }
    }
    printf("%s\n", count > SHOWN_ELEMENTS ? " ..." : "");
}

/* What result `index` is called: NAME or NAME.grad. */
static const char *result_name(app *self, int32_t index) {
    const json_t *outputs = json_object_get(self->model->document, "outputs");
    int32_t gradient = index - (int32_t)json_array_size(outputs);
    if (gradient < 0) {
        return json_string_value(json_array_get(outputs, (size_t)index));
    }
    return pool_format(&self->pool, "%s.grad", (char *)self->arguments.gradients.items[gradient]);
}

/* Names come from the graph, so they must not lead out of the folder or onto each other. */
static oprun_status choose_paths(app *self, int32_t count, list *out_paths, oprun_error *error) {
    name_table owners = {0};
    for (int32_t i = 0; i < count; i++) {
        const char *name = result_name(self, i);
        const char *path = tensor_file(&self->pool, self->arguments.out, name);
        const char *owner = path ? names_get(&owners, path) : NULL;
        if (owner && strcmp(owner, name) != 0) {
            return oprun_fail(error, OPRUN_INVALID, "'%s' and '%s' would both be written to %s",
                              owner, name, path);
        }
        if (!path || !names_put(&self->pool, &owners, path, name) ||
            !list_push(&self->pool, out_paths, path)) {
            return no_memory(error);
        }
    }
    return file_make_folder(self->arguments.out, error);
}

oprun_status command_compute(app *self, oprun_error *error) {
    const arguments *given = &self->arguments;
    if (given->resume || given->steps >= 0 || given->epochs >= 0) {
        return oprun_fail(error, OPRUN_INVALID,
                          "--steps, --epochs and --resume are for training, which needs a graph "
                          "with a recipe and no --feed or --grad");
    }
    plan *work;
    list paths = {0};
    OPRUN_TRY(faults_write_to(self, given->out, NULL, error));
    OPRUN_TRY(app_start(self, error));
    OPRUN_TRY(app_plan_outputs(self, false, &work, error));
    int32_t count = work->graph->results.count;
    if (given->out) {
        OPRUN_TRY(choose_paths(self, count, &paths, error));
    }
    OPRUN_TRY(session_run(self->session, work, self->feed_list, error));
    for (int32_t i = 0; i < count; i++) {
        const char *name = result_name(self, i);
        if (!name) {
            return no_memory(error);
        }
        if (i < paths.count) {
            OPRUN_TRY(tensor_write(&self->pool, paths.items[i], plan_result(work, i), error));
        } else {
            print_result(name, plan_result(work, i));
        }
    }
    return OPRUN_OK;
}
