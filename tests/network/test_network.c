/* The command trains the library's multitask network for ten steps, and must follow PyTorch from
 * the same weights and batches. make_expected.py makes the same start and records the rest. */
#include "core/store/safetensors.h"
#include "tests/cli/command.h"

enum {
    BATCH = 128,
    STEPS = 10,
    PIXELS = 28 * 28,
    SAMPLES = 256,
    VARIABLES = 18,
};

/* A rounding that tips one ReLU or max-pool the other way changes a gradient by far more than a
 * rounding. PyTorch's own f32 run lies 3e-6 from its f64 run in the training losses, 3e-5 in the
 * test losses, 2e-5 in the weights and 3e-4 in the BN statistics. */
static const double TRAIN_LOSS_TOLERANCE = 1e-4;
static const double TEST_LOSS_TOLERANCE = 3e-4;
static const double WEIGHT_TOLERANCE = 1e-4;
static const double STATISTIC_TOLERANCE = 1e-3;

static const char GRAPH[] = "include \"multitask_net.graph\"\n"
                            "weights \"start.safetensors\"\n"
                            "data train(image, label) = npy([\"train_x.npy\", \"train_y.npy\"])\n"
                            "data test(image, label) = npy([\"test_x.npy\", \"test_y.npy\"])\n"
                            "train loss, batch=128, shuffle=false\n"
                            "optimizer sgd(0.01, momentum=0.9, decay=1e-4)\n"
                            "average swa(), start_step=4, every=2\n";

static const char *after(const char *prefix, const char *text) {
    return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

static void write_data(const char *split, uint64_t seed, size_t rows) {
    static uint8_t images[STEPS * BATCH][PIXELS];
    static uint8_t labels[STEPS * BATCH];
    uint64_t label_state = seed;
    uint64_t pixel_state = seed + 1;
    for (size_t row = 0; row < rows; row++) {
        labels[row] = (uint8_t)((random_real(&label_state) + 1) * 5);
        for (int pixel = 0; pixel < PIXELS; pixel++) {
            int noise = (int)((random_real(&pixel_state) + 1) * 64);
            images[row][pixel] = (uint8_t)(noise + (pixel / 78 == labels[row] ? 127 : 0));
        }
    }
    write_npy(text_of("%s_x.npy", split), "|u1", text_of("(%zu, 28, 28)", rows), images,
              rows * PIXELS);
    write_npy(text_of("%s_y.npy", split), "|u1", text_of("(%zu,)", rows), labels, rows);
}

/* "start/NAME" holds a seed, a centre, a spread and then the sizes. */
static void write_weights(const tensor_set *expected) {
    oprun_error error;
    tensor_set weights = {0};
    LIST_EACH (oprun_tensor, start, &expected->tensors) {
        oprun_tensor like = {
            .size = sizeof like, .type = OPRUN_F32, .name = after("start/", start->name)};
        if (!like.name) {
            continue;
        }
        for (; like.rank + 3 < start->dims[0]; like.rank++) {
            like.dims[like.rank] = oprun_load_integer(start, like.rank + 3);
        }
        oprun_tensor *weight = NULL;
        ASSERT_OK(tensor_set_add(&weights, &like, &weight, &error));
        uint64_t state = (uint64_t)oprun_load_integer(start, 0);
        for (int64_t index = 0; index < oprun_count(weight); index++) {
            oprun_store(weight, index,
                        oprun_load(start, 1) + oprun_load(start, 2) * random_real(&state));
        }
    }
    ASSERT_OK(safetensors_write(scratch_path("start.safetensors"), &weights, NULL, &error));
    tensor_set_clear(&weights);
}

static void assert_close(const char *name, int64_t index, double found, double wanted,
                         double tolerance) {
    ck_assert_msg(fabs(found - wanted) <= tolerance, "%s[%lld] is %.7g; PyTorch has %.7g", name,
                  (long long)index, found, wanted);
}

static void assert_losses(const tensor_set *expected, const char *split, double tolerance) {
    const oprun_tensor *losses = tensor_set_find(expected, text_of("loss/%s", split));
    int64_t seen = 0;
    json_t *rows = read_rows("run/metrics.jsonl");
    for (size_t index = 0; index < json_array_size(rows); index++) {
        const json_t *row = json_array_get(rows, index);
        if (strcmp(json_text_at(row, "split"), split) == 0) {
            ck_assert_int_lt(seen, losses->dims[0]);
            assert_close(losses->name, seen, json_number_value(json_object_get(row, "loss")),
                         oprun_load(losses, seen), tolerance);
            seen++;
        }
    }
    json_decref(rows);
    ck_assert_int_eq(seen, losses->dims[0]);
}

/* "end/NAME" holds evenly spaced elements of the checkpoint's tensor NAME. */
static void assert_variables(const tensor_set *expected) {
    oprun_error error;
    tensor_set checkpoint = {0};
    ASSERT_OK(safetensors_read(scratch_path("run/checkpoint.bin"), &checkpoint, NULL, &error));
    int compared = 0;
    LIST_EACH (oprun_tensor, sample, &expected->tensors) {
        const char *name = after("end/", sample->name);
        if (!name) {
            continue;
        }
        const oprun_tensor *tensor = tensor_set_find(&checkpoint, name);
        ck_assert_msg(tensor != NULL, "the checkpoint lacks %s", name);
        int64_t stride = oprun_count(tensor) / SAMPLES | 1;
        ck_assert_int_eq((oprun_count(tensor) + stride - 1) / stride, sample->dims[0]);
        double tolerance = strstr(name, ".running_") ? STATISTIC_TOLERANCE : WEIGHT_TOLERANCE;
        for (int64_t index = 0; index < sample->dims[0]; index++) {
            assert_close(name, index * stride, oprun_load(tensor, index * stride),
                         oprun_load(sample, index), tolerance);
        }
        compared++;
    }
    ck_assert_int_eq(compared, 2 * VARIABLES);
    tensor_set_clear(&checkpoint);
}

START_TEST(ten_steps_and_their_average_follow_pytorch) {
    oprun_error error;
    tensor_set expected = {0};
    ASSERT_OK(safetensors_read(source_path("tests/network/expected.safetensors"), &expected, NULL,
                               &error));
    write_weights(&expected);
    write_data("train", 1, (size_t)STEPS * BATCH);
    write_data("test", 3, BATCH);

    scratch_text("net.graph", GRAPH);
    ASSERT_RUNS("oprun net.graph --out run --steps %d", STEPS);

    assert_losses(&expected, "train", TRAIN_LOSS_TOLERANCE);
    assert_variables(&expected);
    assert_losses(&expected, "test", TEST_LOSS_TOLERANCE);
    assert_losses(&expected, "test_swa", TEST_LOSS_TOLERANCE);
    tensor_set_clear(&expected);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("network");
    TCase *tests = tcase_create("multitask");
    tcase_add_test(tests, ten_steps_and_their_average_follow_pytorch);
    suite_add_tcase(suite, tests);
    return suite;
}
