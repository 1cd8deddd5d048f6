#include "tests/optimizers/expected.h"

#include "core/store/safetensors.h"

static tensor_set tensors;
static json_t *runs;

const tensor_set *expected_tensors(void) {
    if (!runs) {
        oprun_error error;
        json_t *metadata = NULL;
        ASSERT_OK(safetensors_read(source_path("tests/optimizers/expected.safetensors"), &tensors,
                                   &metadata, &error));
        runs = json_loads(json_text_at(metadata, "runs"), 0, NULL);
        json_decref(metadata);
    }
    return &tensors;
}

const json_t *expected_runs(const char *kind) {
    expected_tensors();
    ck_assert_uint_gt(json_array_size(json_object_get(runs, kind)), 0);
    return json_object_get(runs, kind);
}

const oprun_tensor *given(const char *name) {
    const oprun_tensor *tensor = tensor_set_find(expected_tensors(), name);
    ck_assert_msg(tensor != NULL, "nothing is recorded as %s", name);
    return tensor;
}

const oprun_tensor *expected_result(const json_t *run, const char *name) {
    return tensor_set_find(expected_tensors(), text_of("%s/%s", json_text_at(run, "name"), name));
}

Suite *test_suite(void) {
    Suite *suite = suite_create("optimizers");
    suite_add_tcase(suite, steps_tests());
    suite_add_tcase(suite, recipes_tests());
    return suite;
}
