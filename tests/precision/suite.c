#include "tests/precision/suite.h"

#include "core/store/safetensors.h"

tensor_set tensors_in(const char *path) {
    oprun_error error;
    tensor_set set = {0};
    ASSERT_OK(safetensors_read(path, &set, NULL, &error));
    return set;
}

const oprun_tensor *tensor_named(const tensor_set *set, const char *name) {
    const oprun_tensor *tensor = tensor_set_find(set, name);
    ck_assert_msg(tensor != NULL, "there is no tensor %s", name);
    return tensor;
}

const char *train_column(const char *folder, const char *key) {
    json_t *rows = read_rows(text_of("%s/metrics.jsonl", folder));
    const char *column = "";
    size_t index;
    json_t *row;
    json_array_foreach (rows, index, row) {
        if (strcmp(json_text_at(row, "split"), "train") == 0 && json_object_get(row, key)) {
            column = text_of("%s%.8g%s ", column, json_number_value(json_object_get(row, key)),
                             json_is_true(json_object_get(row, "skipped")) ? "!" : "");
        }
    }
    json_decref(rows);
    return column;
}

Suite *test_suite(void) {
    Suite *suite = suite_create("precision");
    suite_add_tcase(suite, autocast_tests());
    suite_add_tcase(suite, scaling_tests());
    return suite;
}
