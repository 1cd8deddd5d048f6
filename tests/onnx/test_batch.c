/* A freed model must give each row what the model as exported gives it. */
#include "tests/onnx/suite.h"
#include "tools/onnx/import.h"

enum {
    ROWS = 6,
    TOKENS = 3,
    WIDTH = 4,
};

/* Attention as PyTorch writes it, for x of [batch, 3, 4]: a class token, tokens on axis 0, and the
 * batch merged first with the two heads and then with the tokens. */
static const char *write_attention(int batch) {
    const char *token = batch == 1 ? "1, -1, 2, 0" : "1, -1, 2, 0, 1, -1, 2, 0";
    /* clang-format off */
    return write_sketch("attention.onnx", (sketch){
        .shape = text_of("%d, 3, 4", batch),
        .initialisers = text_of(
            F32S("token", "%d, 1, 4", "%s") "," I64S("heads", "3", "4, %d, 2") ","
            I64S("apart", "4", "%d, 2, 4, 2") "," I64S("rows", "2", "%d, 4") ","
            I64S("end", "1", "%d") "," I64S("zero", "1", "0") "," I64S("first", "", "0") ","
            F32S("w", "4, 4", "1, 0, 2, 0, 0, 1, 0, -1, 3, 0, 1, 0, 0, 2, 0, 1"),
            batch, token, 2 * batch, batch, 4 * batch, batch),
        .nodes = NODE("Slice", "'x','zero','end','zero'", "'all'", "") ","
            NODE("Concat", "'token','all'", "'a'", INT("axis", "1")) ","
            NODE("Transpose", "'a'", "'b'", INTS("perm", "1, 0, 2")) ","
            NODE("Shape", "'b'", "'shape'", "") ","
            NODE("Reshape", "'b','heads'", "'c'", "") ","
            NODE("Transpose", "'c'", "'d'", INTS("perm", "1, 0, 2")) ","
            NODE("Reshape", "'d','apart'", "'q'", "") ","
            NODE("Transpose", "'q'", "'k'", INTS("perm", "0, 1, 3, 2")) ","
            NODE("MatMul", "'q','k'", "'scores'", "") ","
            NODE("Softmax", "'scores'", "'p'", "") ","
            NODE("MatMul", "'p','q'", "'e'", "") ","
            NODE("Transpose", "'e'", "'f'", INTS("perm", "2, 0, 1, 3")) ","
            NODE("Reshape", "'f','rows'", "'g'", "") ","
            NODE("Gemm", "'g','w'", "'h'", INT("transB", "1")) ","
            NODE("Reshape", "'h','shape'", "'i'", "") ","
            NODE("Transpose", "'i'", "'j'", INTS("perm", "1, 0, 2")) ","
            NODE("Add", "'j','token'", "'l'", "") ","
            NODE("Gather", "'l','first'", "'y'", INT("axis", "1"))});
    /* clang-format on */
}

static const float *compute(computation *job, const test_runtime *runtime, const char *path,
                            bool frees, float *rows, int count) {
    oprun_error error;
    oprun_tensor x = {.size = sizeof x, .type = OPRUN_F32, .rank = 3, .name = "x", .data = rows};
    memcpy(x.dims, (int64_t[]){count, TOKENS, WIDTH}, 3 * sizeof *x.dims);
    ASSERT_OK(onnx_import(path, &(onnx_options){runtime->plugins, frees}, &job->source, &error));
    ASSERT_OK(computation_run(job, runtime, &(list){(void *[]){&x}, 1, 1}, &error));
    ck_assert_str_eq(oprun_shape(plan_result(job->work, 0)).text, text_of("f32[%d,4]", count));
    return plan_result(job->work, 0)->data;
}

START_TEST(each_row_gets_what_it_got_before) {
    test_runtime *runtime = test_runtime_start((test_runtime_options){.threads = 1});
    const char *path = write_attention(_i);
    float x[ROWS * TOKENS * WIDTH];
    uint64_t seed = 5;
    for (size_t i = 0; i < sizeof x / sizeof *x; i++) {
        x[i] = (float)(2 * random_real(&seed));
    }
    computation freed = {0};
    const float *together = compute(&freed, runtime, path, true, x, ROWS);
    for (int row = 0; row < ROWS; row += _i) {
        computation baked = {0};
        const float *apart = compute(&baked, runtime, path, false, x + row * TOKENS * WIDTH, _i);
        for (int i = 0; i < _i * WIDTH; i++) {
            ck_assert_float_eq_tol(together[row * WIDTH + i], apart[i], 1e-5);
        }
        computation_clear(&baked);
    }
    computation_clear(&freed);
    test_runtime_stop(runtime);
}
END_TEST

START_TEST(a_node_that_ties_the_rows_is_named) {
    /* clang-format off */
    static const struct {
        const char *shape, *nodes, *cause;
    } cases[] = {
        {"1, 3", NODE("Softmax", "'x'", "'y'", INT("axis", "0")), "Softmax#0: node 'y' (softmax): it mixes"},
        {"1, 3", NODE("ReduceSum", "'x'", "'y'", ""), "it mixes"},
        {"1, 3", NODE("Concat", "'x','x'", "'y'", INT("axis", "0")), "it mixes"},
        {"1, 3", NODE("Gemm", "'x','x'", "'y'", INT("transB", "1")), "it mixes"},
        {"1, 3", NODE("Gemm", "'x','x'", "'y'", INT("transA", "1")), "it mixes"},
        {"1, 3", NODE("Add", "'x','w'", "'y'", ""), "it mixes"},
        {"1, 3", NODE("Gather", "'x','zero'", "'y'", ""), "it picks"},
        {"2, 3", NODE("Add", "'x','w'", "'y'", ""), "may differ between the rows"},
        {"2, 3", NODE("Reshape", "'x','other'", "'y'", ""), "no axis that holds the whole batch"},
        {"1, 'n'", NODE("Unsqueeze", "'x','zero'", "'y'", ""), "other axes of the inputs are symbols"},
    };
    const char *stored = F32S("w", "2, 3", "1, 2, 3, 1, 2, 4") "," I64S("zero", "1", "0") ","
        I64S("other", "2", "3, 2");
    /* clang-format on */
    test_runtime *runtime = test_runtime_start((test_runtime_options){.threads = 1});
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        const char *path = write_sketch(
            "tied.onnx",
            (sketch){.shape = cases[i].shape, .nodes = cases[i].nodes, .initialisers = stored});
        oprun_error error;
        model *made;
        ASSERT_FAILS(onnx_import(path, &(onnx_options){runtime->plugins, true}, &made, &error),
                     OPRUN_INVALID, cases[i].cause);
        ASSERT_CONTAINS(error.message, "cannot free the batch: tied.onnx:");
    }
    test_runtime_stop(runtime);
}
END_TEST

START_TEST(a_freed_model_dumps_and_builds_again) {
    write_attention(2);
    write_npy("x.npy", "<f4", "(3, 3, 4)", (const float[36]){1, [17] = 2, [30] = -1}, 144);
    ASSERT_EXITS(2, "shape mismatch", "oprun attention.onnx --feed x=x.npy");
    ASSERT_RUNS("oprun attention.onnx --free-batch --feed x=x.npy --grad token > first &&"
                "oprun dump attention.onnx --free-batch > again.graph &&"
                "oprun again.graph --feed x=x.npy --grad token | cmp - first");
}
END_TEST

TCase *batch_tests(void) {
    TCase *tests = tcase_create("batch");
    tcase_add_loop_test(tests, each_row_gets_what_it_got_before, 1, 3);
    tcase_add_test(tests, a_node_that_ties_the_rows_is_named);
    tcase_add_test(tests, a_freed_model_dumps_and_builds_again);
    return tests;
}
