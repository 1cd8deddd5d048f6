/* Whole recipes against PyTorch: every step's loss, rate and norm, and every tensor at the end. */
#include "tests/training/fixture.h"

enum {
    STEPS = 50,
    VARIABLES = 10,
};

#define SGD(rate) "optimizer sgd(" rate ", momentum=0.9, decay=1e-4)\n"
#define AVERAGE(op, settings)                                                                      \
    "batch=8\n" SGD("swalr(0.05, swa_rate=0.02, steps=20)") "average " op                          \
                                                            ", start_step=10, every=3" settings    \
                                                            "\n"

static const struct {
    const char *name;
    const char *recipe;
} cases[] = {
    {"plain", "batch=8\n" SGD("0.05")},
    {"accumulate", "batch=10, accumulate=2\n" SGD("0.05")},
    {"groups", "batch=8\n"
               "optimizer adam(cosine(0.01, steps=50)) for \"fine.*\", \"coarse.*\"\n"
               "freeze \"trunk.*\"\n"
               "clip clip_value(limit=0.2)\n"
               "clip clip_norm(limit=0.7)\n" SGD("0.05")},
    {"swa_copy", AVERAGE("swa()", ", refresh=false")},
    {"swa_average", AVERAGE("swa()", ", refresh=false, buffers=\"average\"")},
    {"swa_refresh", AVERAGE("swa()", "")},
    {"ema_copy", AVERAGE("ema(decay=0.9)", ", refresh=false")},
    {"ema_average", AVERAGE("ema(decay=0.9)", ", refresh=false, buffers=\"average\"")},
    {"ema_refresh", AVERAGE("ema(decay=0.9)", "")},
};

static const char *graph_of(int index) {
    return text_of("include \"net.graph\"\ntrain loss, steps=50, shuffle=false, %s",
                   cases[index].recipe);
}

START_TEST(fifty_steps_follow_pytorch) {
    oprun_error error;
    tensor_set expected = write_net();
    ck_assert_ptr_null(strstr(train("run", graph_of(_i), ""), "warning"));
    model *saved;
    ASSERT_OK(model_load(scratch_path("run/checkpoint.bin"), &saved, &error));
    json_t *rows = read_rows("run/metrics.jsonl");
    ck_assert_uint_eq(json_array_size(rows), STEPS);
    const char *prefix = text_of("%s/", cases[_i].name);
    int compared = 0;
    LIST_EACH (oprun_tensor, wanted, &expected.tensors) {
        if (strncmp(wanted->name, prefix, strlen(prefix)) != 0) {
            continue;
        }
        const char *part = wanted->name + strlen(prefix);
        const char *name = strchr(part, '/') + 1;
        bool is_column = strncmp(part, "row/", 4) == 0;
        const oprun_tensor *found = tensor_set_find(&saved->tensors, name);
        ck_assert_msg(is_column || found, "the checkpoint lacks %s", name);
        for (int64_t index = 0; index < oprun_count(wanted); index++) {
            const json_t *cell = json_object_get(json_array_get(rows, (size_t)index), name);
            assert_near(wanted->name,
                        is_column ? json_number_value(cell) : oprun_load(found, index),
                        oprun_load(wanted, index), 1e-5);
        }
        compared++;
    }
    ck_assert_int_eq(compared, 3 + VARIABLES * (strstr(cases[_i].recipe, "average") ? 2 : 1));
    json_decref(rows);
    model_destroy(saved);
    tensor_set_clear(&expected);
}
END_TEST

/* Step 20 is in mid-epoch, and between two samples. The stop also refreshes the average. */
START_TEST(a_dump_that_is_stopped_and_resumed_gives_the_same_bits) {
    tensor_set expected = write_net();
    train("whole", graph_of(_i), "--threads 1");
    ASSERT_RUNS("oprun dump whole.graph > dump.graph && oprun dump dump.graph > again.graph && "
                "grep -v ^weights dump.graph > a && grep -v ^weights again.graph | cmp - a && "
                "oprun dump.graph --out parts --steps 20 && oprun dump.graph --out parts --resume");
    assert_same_state("whole", "parts", 0);
    tensor_set_clear(&expected);
}
END_TEST

TCase *pytorch_tests(void) {
    TCase *tests = tcase_create("pytorch");
    tcase_add_loop_test(tests, fifty_steps_follow_pytorch, 0, sizeof cases / sizeof *cases);
    tcase_add_loop_test(tests, a_dump_that_is_stopped_and_resumed_gives_the_same_bits, 1, 6);
    return tests;
}
