/* graphs/finetune.graph, and se_resnext50.graph narrowed and shortened, through the command. */
#include "suite.h"

#include "tests/cli/command.h"

#define SMALL_RUN                                                                                  \
    "oprun $GRAPHS/se_resnext50.graph --set size=32 --set width=32 --set blocks=1,1,1,1 "          \
    "--set batch=8 "

static void write_list(void) {
    const char *text = "";
    for (int image = 1; image <= 8; image++) {
        place_image(text_of("turn%d.jpg", image), text_of("%d.jpg", image));
        text = text_of("%s%d.jpg %d %d\n", text, image, image == 5 ? -1 : image, image % 4 - 1);
    }
    scratch_text("list.txt", text);
}

START_TEST(se_resnext_overfits_jpegs_with_some_labels_ignored) {
    write_list();
    ASSERT_RUNS(SMALL_RUN "--set train=list.txt --set test=list.txt --set epochs=40 "
                          "--set augment=false --out run");
    json_t *rows = read_rows("run/metrics.jsonl");
    const json_t *last = json_array_get(rows, json_array_size(rows) - 1);
    ck_assert_str_eq(json_text_at(last, "split"), "test");
    ck_assert_double_gt(json_number_value(json_object_get(json_array_get(rows, 0), "loss")), 2.5);
    ck_assert_double_lt(json_number_value(json_object_get(last, "loss")), 0.2);
    ck_assert_double_eq(json_number_value(json_object_get(last, "accuracy")), 1);
    ck_assert_double_eq(json_number_value(json_object_get(last, "group_accuracy")), 1);
    json_decref(rows);
}
END_TEST

START_TEST(an_augmented_run_resumes_bit_for_bit) {
    write_list();
    const char *command = SMALL_RUN "--set train=list.txt --set batch=4";
    ASSERT_RUNS("%s --steps 4 --out whole --threads 1", command);
    ASSERT_RUNS("%s --steps 1 --out parts", command);
    ASSERT_RUNS("%s --steps 4 --out parts --resume", command);
    ASSERT_RUNS("cmp whole/checkpoint.bin parts/checkpoint.bin");
}
END_TEST

START_TEST(a_damaged_image_stops_the_run_with_one_message) {
    write_list();
    scratch_file("3.jpg", read_file(image_path("large.jpg"), NULL), 2000);
    outcome ended = run_command(SMALL_RUN "--set train=list.txt --out run");
    ck_assert_int_eq(ended.status, 2);
    ASSERT_CONTAINS(ended.errors, "list.txt line 3): cannot decode the JPEG: it is truncated");
    ck_assert_ptr_null(strstr(ended.errors, "Premature"));
}
END_TEST

START_TEST(without_a_list_it_says_so_and_trains_on_synthetic_data) {
    ASSERT_EXITS(0, "synthetic", SMALL_RUN "--steps 1 --out run");
}
END_TEST

#define FINE_TUNE                                                                                  \
    "$GRAPHS/finetune.graph --set model=net.onnx --set train=list.txt --set test=list.txt --set "  \
    "size=16 --set batch=8 --set epochs=60 --set rate=0.1 "

static bool keeps_trunk(void) {
    oprun_error error;
    model *before;
    model *after;
    ASSERT_RUNS("oprun build net.onnx -o net.bin");
    ASSERT_OK(model_load(scratch_path("net.bin"), &before, &error));
    ASSERT_OK(model_load(scratch_path("run/checkpoint.bin"), &after, &error));
    const oprun_tensor *weight = tensor_set_find(&before->tensors, "first.weight");
    const oprun_tensor *tuned = tensor_set_find(&after->tensors, "trunk.first.weight");
    bool is_same = memcmp(weight->data, tuned->data, oprun_bytes(weight)) == 0;
    ck_assert_ptr_null(tensor_set_find(&after->tensors, "trunk.y.weight"));
    model_destroy(before);
    model_destroy(after);
    return is_same;
}

START_TEST(an_onnx_model_is_fine_tuned) {
    const char *frozen = _i == 0 ? "" : "--set frozen= --set rate=0.02";
    scratch_text("net.graph", "include \"layers.graph\"\ninput x f32[1, 3, 8, 8]\n"
                              "first = conv2d(x, 8, 3, stride=2)\nfeatures = relu(first)\n"
                              "output y = linear(flatten(features), 5)");
    place_image("rgb.jpg", "a.jpg");
    place_image("grey.jpg", "b.jpg");
    scratch_text("list.txt", "a.jpg 3\nb.jpg 7\n");
    ASSERT_RUNS("oprun export net.graph -o net.onnx");
    outcome planned = run_command("oprun dump --plan " FINE_TUNE "%s", frozen);
    ASSERT_CONTAINS(planned.output, "fc_grad_weight");
    ck_assert_int_eq(strstr(planned.output, "conv_grad") != NULL, _i);
    ASSERT_EXITS(0, _i ? "training 4154 weights" : "training 3930 weights",
                 "oprun " FINE_TUNE "%s --out run --steps 2", frozen);
    ASSERT_RUNS("oprun " FINE_TUNE "%s --out checked --steps 2 --check=guard && cmp "
                "run/checkpoint.bin checked/checkpoint.bin >&2",
                frozen);
    ASSERT_RUNS("oprun $GRAPHS/finetune.graph --out run --resume");
    json_t *rows = read_rows("run/metrics.jsonl");
    const json_t *last = json_array_get(rows, json_array_size(rows) - 1);
    ck_assert_double_eq(json_number_value(json_object_get(last, "accuracy")), 1);
    ck_assert_int_eq(keeps_trunk(), _i == 0);
    json_decref(rows);
}
END_TEST

void add_training_tests(TCase *tests) {
    tcase_set_timeout(tests, 300);
    tcase_add_test(tests, se_resnext_overfits_jpegs_with_some_labels_ignored);
    tcase_add_loop_test(tests, an_onnx_model_is_fine_tuned, 0, 2);
    tcase_add_test(tests, an_augmented_run_resumes_bit_for_bit);
    tcase_add_test(tests, a_damaged_image_stops_the_run_with_one_message);
    tcase_add_test(tests, without_a_list_it_says_so_and_trains_on_synthetic_data);
}
