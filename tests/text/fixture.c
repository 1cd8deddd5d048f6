#include "tests/text/fixture.h"

#include "core/base/path.h"

#include <stdlib.h>
#include <unistd.h>

static test_runtime *started;
static pool memory;
static list models;

test_runtime *runtime(void) {
    if (!started) {
        started = test_runtime_start((test_runtime_options){.threads = 1});
    }
    return started;
}

static void release(void) {
    LIST_EACH (model, made, &models) {
        model_destroy(made);
    }
    if (started) {
        test_runtime_stop(started);
    }
    pool_clear(&memory);
    started = NULL;
    models = (list){0};
}

TCase *case_named(const char *name) {
    TCase *tests = tcase_create(name);
    tcase_add_checked_fixture(tests, NULL, release);
    return tests;
}

oprun_status compile_path(const char *path, const char *settings, model **out_model,
                          oprun_error *error) {
    list items = {0};
    for (char *rest = pool_text(&memory, settings); rest;) {
        ck_assert(list_push(&memory, &items, strsep(&rest, " ")));
    }
    const text_options options = {runtime()->plugins, build_path("graphs/lib"), &items, NULL};
    OPRUN_TRY(text_compile(path, &options, out_model, error));
    ck_assert(list_push(&memory, &models, *out_model));
    return OPRUN_OK;
}

model *must_compile_path(const char *path, const char *settings) {
    oprun_error error;
    model *made = NULL;
    ASSERT_OK(compile_path(path, settings, &made, &error));
    return made;
}

model *must_compile(const char *text, const char *settings) {
    return must_compile_path(scratch_text("net.graph", text), settings);
}

const char *refusal(const char *text, const char *settings) {
    oprun_error error;
    model *made;
    ASSERT_FAILS(compile_path(scratch_text("net.graph", text), settings, &made, &error),
                 OPRUN_INVALID, "");
    const char *folder = scratch_path("");
    for (char *at; (at = strstr(error.message, folder));) {
        memmove(at, at + strlen(folder), strlen(at + strlen(folder)) + 1);
    }
    return text_of("%s", error.message);
}

const char *part_of(const model *source, const char *path) {
    const json_t *part = source->document;
    for (char *rest = pool_text(&memory, path); rest;) {
        const char *key = strsep(&rest, "/");
        part = json_is_array(part) ? json_array_get(part, strtoul(key, NULL, 10))
                                   : json_object_get(part, key);
    }
    if (!part) {
        return "absent";
    }
    char *text =
        json_dumps(part, JSON_COMPACT | JSON_SORT_KEYS | JSON_ENCODE_ANY | JSON_REAL_PRECISION(8));
    for (char *at = text; (at = strchr(at, '"'));) {
        *at = '\'';
    }
    const char *kept = text_of("%s", text);
    free(text);
    return kept;
}

const char *names_in(const model *source, const char *section) {
    const char *names = "";
    size_t index;
    const json_t *entry;
    json_array_foreach (json_object_get(source->document, section), index, entry) {
        const json_t *first = json_array_get(json_object_get(entry, "outputs"), 0);
        names = text_of("%s%s%s", names, index > 0 ? " " : "",
                        first ? json_string_value(first) : json_text_at(entry, "name"));
    }
    return names;
}

const char *dump_of(const model *source) {
    oprun_error error;
    const char *path = scratch_path("dumped.txt");
    FILE *stream = fopen(path, "w");
    ck_assert_ptr_nonnull(stream);
    ASSERT_OK(text_dump(source, runtime()->plugins, stream, &error));
    ck_assert_int_eq(fclose(stream), 0);
    return read_file(path, NULL);
}

void assert_round_trip(const model *source) {
    const char *path = scratch_text("elsewhere/again.graph", "");
    const char *folder = path_folder(&memory, path);
    ck_assert_int_eq(chdir(folder), 0);
    const char *text = dump_of(source);
    model *again = must_compile_path(scratch_text("elsewhere/again.graph", text), NULL);
    json_t *expected = model_rebased_document(source, folder);
    ck_assert_msg(json_equal(expected, again->document), "the dump differs:\n%.1500s\n%.1500s",
                  text, dump_of(again));
    json_decref(expected);
    ck_assert_int_eq(again->tensors.tensors.count, source->tensors.tensors.count);
    LIST_EACH (const oprun_tensor, tensor, &source->tensors.tensors) {
        const oprun_tensor *copy = tensor_set_find(&again->tensors, tensor->name);
        ck_assert(copy && oprun_same_shape(copy, tensor));
        ck_assert_mem_eq(copy->data, tensor->data, oprun_bytes(tensor));
    }
}

Suite *test_suite(void) {
    Suite *suite = suite_create("text");
    suite_add_tcase(suite, language_tests());
    suite_add_tcase(suite, option_tests());
    suite_add_tcase(suite, error_tests());
    suite_add_tcase(suite, dump_tests());
    suite_add_tcase(suite, bundled_tests());
    suite_add_tcase(suite, robust_tests());
    suite_add_tcase(suite, submodel_tests());
    return suite;
}
