/* The command trains two small networks under many recipes, and must end where PyTorch did. */
#include "core/store/safetensors.h"
#include "tests/cli/command.h"
#include "tests/optimizers/expected.h"

static const char REGRESSION[] =
    "input x f32[batch, 5]\n"
    "input y f32[batch, 3]\n"
    "param slope f32[3, 5]\n"
    "param offset f32[3]\n"
    "weights \"start.safetensors\"\n"
    "data train(x, y) = npy([\"x.npy\", \"y.npy\"])\n"
    "train mse_loss(fc(x, slope, offset), y), batch=4, shuffle=false\n";

/* Each step has 5,120 ids among 48 nodes. */
static const char LINE[] =
    "option nodes = 48\n"
    "input source i64[batch]\n"
    "input targets i64[batch, 4]\n"
    "param vertex f32[nodes, 17] = 0\n"
    "param context f32[nodes, 17] = 0\n"
    "if nodes == 48 { weights \"start.safetensors\" }\n"
    "scores = dot(embedding(vertex, source), embedding(context, targets))\n"
    "data train(source, targets) = npy([\"source.npy\", \"targets.npy\"])\n"
    "train reduce_mean(softplus(scores * [-1, 1, 1, 1])), batch=1024, shuffle=false\n";

static void write_input(const char *name) {
    const oprun_tensor *tensor = given(name);
    const char *shape = text_of("(%lld, %lld)", (long long)tensor->dims[0],
                                (long long)oprun_span(tensor, 1, tensor->rank));
    write_npy(text_of("%s.npy", name), tensor->type == OPRUN_U8 ? "|u1" : "<f4", shape,
              tensor->data, oprun_bytes(tensor));
}

static void write_inputs(void) {
    oprun_error error;
    write_input("x");
    write_input("y");
    write_input("source");
    write_input("targets");
    ASSERT_OK(
        safetensors_write(scratch_path("start.safetensors"), expected_tensors(), NULL, &error));
}

/* The caller clears the checkpoint. */
static tensor_set train(const char *network, const json_t *run, int threads) {
    oprun_error error;
    const char *folder = text_of("%s_%d", json_text_at(run, "name"), threads);
    scratch_text("net.graph", text_of("%s%s\n", network, json_text_at(run, "recipe")));
    ASSERT_RUNS("oprun net.graph --out %s --steps %d --threads %d", folder, STEPS, threads);
    tensor_set checkpoint = {0};
    ASSERT_OK(safetensors_read(scratch_path(text_of("%s/checkpoint.bin", folder)), &checkpoint,
                               NULL, &error));
    return checkpoint;
}

static void assert_follows(const json_t *run, const tensor_set *checkpoint) {
    const char *prefix = text_of("%s/", json_text_at(run, "name"));
    int compared = 0;
    LIST_EACH (const oprun_tensor, wanted, &expected_tensors()->tensors) {
        if (strncmp(wanted->name, prefix, strlen(prefix)) == 0) {
            const char *name = wanted->name + strlen(prefix);
            const oprun_tensor *found = tensor_set_find(checkpoint, name);
            ck_assert_msg(found != NULL, "the checkpoint lacks %s", name);
            assert_close(found, wanted, 0, 1e-5,
                         text_of("%s after %s", name, json_text_at(run, "recipe")));
            compared++;
        }
    }
    ck_assert_int_ge(compared, 2);
}

START_TEST(dense_recipes_follow_pytorch) {
    write_inputs();
    const json_t *runs = expected_runs("regression");
    for (size_t index = 0; index < json_array_size(runs); index++) {
        tensor_set checkpoint = train(REGRESSION, json_array_get(runs, index), 1);
        assert_follows(json_array_get(runs, index), &checkpoint);
        tensor_set_clear(&checkpoint);
    }
}
END_TEST

/* Updates that race for a popular row would lose some of its gradient. */
START_TEST(sparse_recipes_follow_pytorch_with_the_same_bits_on_any_threads) {
    write_inputs();
    const json_t *runs = expected_runs("line");
    for (size_t index = 0; index < json_array_size(runs); index++) {
        const json_t *run = json_array_get(runs, index);
        tensor_set alone = train(LINE, run, 1);
        assert_follows(run, &alone);
        bool is_adam = strstr(json_text_at(run, "recipe"), "adam(") != NULL;
        for (int threads = 2; is_adam && threads <= 8; threads *= 4) {
            tensor_set together = train(LINE, run, threads);
            LIST_EACH (const oprun_tensor, tensor, &alone.tensors) {
                assert_same_bits(tensor_set_find(&together, tensor->name), tensor, tensor->name);
            }
            tensor_set_clear(&together);
        }
        tensor_set_clear(&alone);
    }
}
END_TEST

/* "an arena of 1.25 MB", from the plan of a training step. */
static const char *planned_arena(int nodes) {
    outcome ended = run_command("oprun dump net.graph --plan --set nodes=%d", nodes);
    ck_assert_msg(ended.status == 0, "%.3000s", ended.errors);
    ASSERT_CONTAINS(ended.output, text_of("adam/exp_avg/context f32[%d,17]", nodes));
    ASSERT_CONTAINS(ended.output, "an arena of");
    const char *arena = strstr(ended.output, "an arena of");
    return text_of("%.*s", (int)strcspn(arena, "B") + 1, arena);
}

START_TEST(the_memory_of_a_step_does_not_grow_with_the_table) {
    write_inputs();
    scratch_text("net.graph", text_of("%soptimizer adam(0.01); clip clip_norm(limit=1)", LINE));
    const char *small = planned_arena(100);
    const char *large = planned_arena(100000);
    ck_assert_str_eq(large, small);
}
END_TEST

TCase *recipes_tests(void) {
    TCase *tests = tcase_create("recipes");
    tcase_set_timeout(tests, 300);
    tcase_add_test(tests, dense_recipes_follow_pytorch);
    tcase_add_test(tests, sparse_recipes_follow_pytorch_with_the_same_bits_on_any_threads);
    tcase_add_test(tests, the_memory_of_a_step_does_not_grow_with_the_table);
    return tests;
}
