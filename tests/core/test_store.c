#include "core/base/file.h"
#include "core/store/safetensors.h"
#include "tests/core/suites.h"

#include <fcntl.h>
#include <unistd.h>

static const char document[] =
    "{'options': {'rate': {'value': 0.1}, 'depth': {'value': 2, 'fixed': true},"
    "             'files': {'value': ['a.npy'], 'path': true}},"
    " 'variables': [{'name': 'w', 'kind': 'weight', 'type': 'f32', 'shape': [3]}],"
    " 'data': {'train': {'reader': 'npy', 'inputs': ['x'],"
    "                    'attrs': {'files': [{'option': 'files'}, {'path': 'b.npy'}]}}}}";

static model *small_model(void) {
    oprun_error error;
    model *source = model_from_json(document);
    oprun_tensor weight = floats("w", (float[]){1, 2, 3}, 3, 0);
    ASSERT_OK(tensor_set_put(&source->tensors, "w", &weight, &error));
    source->progress = (model_progress){.seed = 7, .step = 12, .epoch = 1, .position = 4};
    return source;
}

static const char *saved_model(void) {
    oprun_error error;
    model *source = small_model();
    ASSERT_OK(model_save(source, scratch_path("saved.bin"), &error));
    model_destroy(source);
    return scratch_path("saved.bin");
}

START_TEST(a_model_survives_saving_over_the_file_it_came_from) {
    oprun_error error;
    const char *path = saved_model();
    const char *first = read_file(path, NULL);
    model *loaded;
    model *original = small_model();
    ASSERT_OK(model_load(path, &loaded, &error));
    ck_assert(json_equal(loaded->document, original->document));
    ck_assert_mem_eq(&loaded->progress, &original->progress, offsetof(model_progress, precision));
    ck_assert_int_eq(loaded->progress.precision, original->progress.precision);
    ck_assert_mem_eq(tensor_set_find(&loaded->tensors, "w")->data, ((float[]){1, 2, 3}), 12);
    ASSERT_OK(model_save(loaded, path, &error));
    size_t bytes;
    const char *second = read_file(path, &bytes);
    ck_assert_mem_eq(first, second, bytes);
    model_destroy(loaded);
    model_destroy(original);
}
END_TEST

START_TEST(every_truncation_is_refused) {
    oprun_error error;
    const char *path = saved_model();
    size_t bytes;
    read_file(path, &bytes);
    model *loaded;
    while (bytes-- > 0) {
        ck_assert_int_eq(truncate(path, (off_t)bytes), 0);
        ASSERT_FAILS(model_load(path, &loaded, &error), OPRUN_INVALID, "truncated");
    }
}
END_TEST

START_TEST(every_flipped_bit_is_refused) {
    oprun_error error;
    const char *path = saved_model();
    size_t bytes;
    const char *original = read_file(path, &bytes);
    int file = open(path, O_WRONLY);
    for (size_t bit = 0; bit < bytes * 8; bit++) {
        off_t at = (off_t)(bit / 8);
        char flipped = (char)(original[at] ^ 1 << bit % 8);
        model *loaded;
        bool is_refused = pwrite(file, &flipped, 1, at) == 1 &&
                          model_load(path, &loaded, &error) == OPRUN_INVALID &&
                          strstr(error.message, path) && pwrite(file, &original[at], 1, at) == 1;
        ck_assert_msg(is_refused, "bit %zu of byte %ld", bit % 8, (long)at);
    }
    close(file);
}
END_TEST

START_TEST(a_header_cannot_claim_more_than_the_file_holds) {
    oprun_error error;
    static const char *const cases[][2] = {
        {"{\"t\":{\"dtype\":\"F32\",\"shape\":[1000000000000],\"data_offsets\":[0,4000000000000]}}",
         "truncated"},
        {"{\"t\":{\"dtype\":\"F32\",\"shape\":[4611686018427387904,4],\"data_offsets\":[0,0]}}",
         "2^48"},
        {"{\"t\":{\"dtype\":\"F32\",\"shape\":[1,1,1,1,1,1,1,1,0],\"data_offsets\":[0,0]}}",
         "axes"},
        {"{\"t\":{\"dtype\":\"C64\",\"shape\":[0],\"data_offsets\":[0,0]}}", "C64"},
        {"[]", "damaged"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        uint64_t length = strlen(cases[i][0]);
        file_part parts[] = {{&length, 8}, {cases[i][0], length}};
        ASSERT_OK(file_replace(scratch_path("odd"), parts, 2, &error));
        tensor_set set = {0};
        ASSERT_FAILS(safetensors_read(scratch_path("odd"), &set, NULL, &error), OPRUN_INVALID,
                     cases[i][1]);
        tensor_set_clear(&set);
    }
}
END_TEST

START_TEST(a_malformed_document_is_refused_with_its_place) {
    oprun_error error;
    static const char *const cases[][2] = {
        {"{\"nodez\": []}", "'nodez' is unknown"},
        {"{\"nodes\": [{\"op\": \"f\"}]}", "nodes[0]: the key 'outputs' is missing"},
        {"{\"nodes\": [{\"op\": \"f\", \"outputs\": [null]}]}", "first output needs a name"},
        {"{\"nodes\": [{\"op\": \"f\", \"outputs\": [\"y\"], \"attrs\": {\"a\": {\"option\": "
         "\"z\"}}}]}",
         "attrs.a"},
        {"{\"inputs\": [{\"name\": \"x\", \"type\": \"f33\", \"shape\": []}]}", "type"},
        {"{\"inputs\": [{\"name\": \"x\", \"type\": \"f32\", \"shape\": [-1]}]}", "shape[0]"},
        {"{\"outputs\": 3}", "must be a list"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        model *made;
        ASSERT_FAILS(model_create(json_loads(cases[i][0], 0, NULL), "odd.bin", &made, &error),
                     OPRUN_INVALID, cases[i][1]);
    }
}
END_TEST

static json_t *training_files(const model *source) {
    const json_t *stored = json_object_get(json_object_get(source->document, "data"), "train");
    return model_attrs(json_object_get(source->document, "options"), source->folder,
                       json_object_get(stored, "attrs"));
}

START_TEST(relative_paths_follow_their_file) {
    oprun_error error;
    model *source = small_model();
    ASSERT_OK(file_make_folder(scratch_path("here"), &error));
    ASSERT_OK(file_make_folder(scratch_path("far/away"), &error));
    ck_assert_int_eq(chdir(scratch_path("here")), 0);
    ASSERT_OK(model_set_option(source, "files", "x.npy,/y.npy", &error));
    ASSERT_OK(model_save(source, "../far/away/moved.bin", &error));
    model *moved;
    ASSERT_OK(model_load("../far/away/moved.bin", &moved, &error));
    json_t *attrs = training_files(moved);
    const char *paths[3];
    ck_assert_int_eq(json_unpack(attrs, "{s:[sss!]}", "files", paths, paths + 1, paths + 2), 0);
    ck_assert_str_eq(paths[0], text_of("%s/here/x.npy", source->folder));
    ck_assert_str_eq(paths[1], "/y.npy");
    ck_assert_str_eq(paths[2], text_of("%s/b.npy", source->folder));
    json_decref(attrs);
    model_destroy(moved);
    model_destroy(source);
}
END_TEST

START_TEST(options_are_checked_when_set) {
    oprun_error error;
    model *source = small_model();
    ASSERT_FAILS(model_set_option(source, "rte", "1", &error), OPRUN_INVALID,
                 "did you mean 'rate'");
    ASSERT_FAILS(model_set_option(source, "rate", "0,1", &error), OPRUN_INVALID, "'0,1' is not");
    ASSERT_FAILS(model_set_option(source, "depth", "3", &error), OPRUN_INVALID, "build it again");
    ASSERT_OK(model_set_option(source, "depth", "2", &error));
    ASSERT_OK(model_set_option(source, "rate", "1e-3", &error));
    const json_t *rate = json_object_get(json_object_get(source->document, "options"), "rate");
    ck_assert_double_eq(json_real_value(json_object_get(rate, "value")), 1e-3);
    model_destroy(source);
}
END_TEST

TCase *store_tests(void) {
    TCase *tests = tcase_create("store");
    tcase_add_test(tests, a_model_survives_saving_over_the_file_it_came_from);
    tcase_add_test(tests, every_truncation_is_refused);
    tcase_add_test(tests, every_flipped_bit_is_refused);
    tcase_add_test(tests, a_header_cannot_claim_more_than_the_file_holds);
    tcase_add_test(tests, a_malformed_document_is_refused_with_its_place);
    tcase_add_test(tests, relative_paths_follow_their_file);
    tcase_add_test(tests, options_are_checked_when_set);
    return tests;
}
