/* What the conformance data leaves out: the command, variables, functions and plugins. */
#include "tests/onnx/suite.h"

static const char *printed(const char *command) {
    outcome ended = run_command("%s", command);
    ck_assert_msg(ended.status == 0, "%s: exit %d: %.2000s", command, ended.status, ended.errors);
    return ended.output;
}

static void write_x(const char *shape, size_t count) {
    write_npy("x.npy", "<f4", shape, (const float[]){1, 3, -2, 4, 0, 5}, count * sizeof(float));
}

/* clang-format off */
static const sketch network = {
    .shape = "'N', 2",
    .initialisers = F32S("fc/w:0", "2, 2", "1, 2, 3, 4") "," F32S("b", "2", "0.5, -0.5") ","
        F32S("scale", "2", "1, 2") "," F32S("mean", "2", "1, 1") "," F32S("var", "2", "3, 3") ","
        F32S("half", "", "0.5") "," I64S("shape", "2", "-1, 1"),
    .more_inputs = "{'name':'b'}",
    .nodes = NODE("Gemm", "'x','fc/w:0','b'", "'/fc/out'", INT("transB", "1")) ","
        NODE("BatchNormalization", "'/fc/out','scale','b','mean','var'", "'n'", FLOAT("epsilon", "1")) ","
        NODE("Dropout", "'n','half'", "'d','mask'", "") ","
        NODE("Mul", "'d','half'", "'m'", "") ","
        NODE("Reshape", "'m','shape'", "'y'", ""),
};
/* clang-format on */

/* fc gives [7.5, 14.5], and bn [3.75, 13]. */
static const char network_result[] = "y f32[2,1] 1.875 6.5\nx.grad f32[1,2] 1.75 2.5\n";

START_TEST(a_model_runs_builds_and_dumps) {
    write_sketch("net.onnx", network);
    write_x("(1, 2)", 2);
    ck_assert_str_eq(printed("oprun net.onnx --feed x=x.npy --grad x"), network_result);
    ck_assert_str_eq(printed("oprun build net.onnx -o net.bin && oprun dump net.onnx > net.graph &&"
                             "oprun net.bin --feed x=x.npy --grad x --check=numerics"),
                     network_result);
    ck_assert_str_eq(printed("oprun net.graph --feed x=x.npy --grad x"), network_result);
    const char *text = read_file(scratch_path("net.graph"), NULL);
    ASSERT_CONTAINS(text, "input x f32[N, 2]");
    ASSERT_CONTAINS(text, "param `fc/w:0` f32[2, 2]");
    ASSERT_CONTAINS(text, "param b f32[2]");
    ASSERT_CONTAINS(text, "buffer var f32[2]");
    ASSERT_CONTAINS(text, "half = constant(");
    ASSERT_CONTAINS(text, "`/fc/out` = fc(x, `fc/w:0`, b)  @ \"net.onnx:Gemm#0\"");
    ASSERT_CONTAINS(text, "mode=\"frozen\"");
    ASSERT_CONTAINS(text, "d = identity(n)");
    ASSERT_CONTAINS(text, "reshape(m, shape=[-1, 1])");
    ASSERT_EXITS(2, "would replace the source", "oprun build net.onnx -o net.onnx");
}
END_TEST

START_TEST(weights_that_an_exporter_merged_stay_apart) {
    write_sketch("NET.ONNX",
                 (sketch){.shape = "1, 2",
                          .initialisers = F32S("a", "2", "1, 2"),
                          .nodes = NODE("Identity", "'a'", "'b'", "") "," NODE(
                              "Mul", "'x','a'", "'m'", "") "," NODE("Add", "'m','b'", "'y'", "")});
    write_x("(1, 2)", 2);
    ck_assert_str_eq(printed("oprun NET.ONNX --feed x=x.npy --grad a --grad b"),
                     "y f32[1,2] 2 8\na.grad f32[2] 1 3\nb.grad f32[2] 1 1\n");
    write_x("(2, 2)", 4);
    ASSERT_EXITS(2, "--free-batch", "oprun NET.ONNX --feed x=x.npy");
}
END_TEST

START_TEST(a_failed_download_is_named) {
    scratch_text("a.onnx", "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 4\n");
    scratch_text("a.bin", "\n<!DOCTYPE html>\n<html></html>");
    ASSERT_EXITS(2, "a.onnx is only a Git LFS pointer", "oprun a.onnx");
    ASSERT_EXITS(2, "a.bin is a web page", "oprun a.bin");
}
END_TEST

START_TEST(a_finding_names_the_onnx_node) {
    write_sketch(
        "log.onnx",
        (sketch){.shape = "3",
                 .nodes = "{'name':'/head/Log','op_type':'Log','input':'x','output':'y'}"});
    write_x("(3,)", 3);
    ASSERT_EXITS(3, "log.onnx:/head/Log", "oprun log.onnx --feed x=x.npy --check=numerics --out o");
}
END_TEST

START_TEST(training_mode_keeps_the_biased_variance) {
    write_sketch("bn.onnx",
                 (sketch){.shape = "2, 1",
                          .initialisers = F32S("one", "1", "1") "," F32S("zero", "1", "0"),
                          .nodes = NODE("BatchNormalization", "'x','one','zero','zero','one'",
                                        "'y','mean','var'", INT("training_mode", "1")),
                          .outputs = "'mean', 'var', 'y'"});
    write_x("(2, 1)", 2);
    ck_assert_str_eq(printed("oprun bn.onnx --feed x=x.npy"),
                     "mean f32[1] 0.2\nvar f32[1] 1\ny f32[2,1] -0.999995 0.999995\n");
}
END_TEST

/* Folding the statistics into the convolution, as inference may, would give 1 and 3. */
START_TEST(training_mode_measures_behind_a_convolution) {
    /* clang-format off */
    write_sketch("bn.onnx", (sketch){
        .shape = "1, 1, 1, 2",
        .initialisers = F32S("w", "1, 1, 1, 1", "1") "," F32S("one", "1", "1") ","
            F32S("zero", "1", "0"),
        .nodes = NODE("Conv", "'x','w'", "'c'", "") ","
            NODE("BatchNormalization", "'c','one','zero','zero','one'", "'y','mean','var'",
                 INT("training_mode", "1"))});
    /* clang-format on */
    write_x("(1, 1, 1, 2)", 2);
    ck_assert_str_eq(printed("oprun bn.onnx --feed x=x.npy"),
                     "y f32[1,1,1,2] -0.999995 0.999995\n");
}
END_TEST

/* log(1 + exp(-18)) is 1.522998e-8, though 1 + exp(-18) is 1 in f32. */
START_TEST(log_softmax_keeps_a_confident_loss) {
    write_sketch("sure.onnx", (sketch){.initialisers = F32S("z", "2", "0, -18"),
                                       .nodes = NODE("LogSoftmax", "'z'", "'y'", "")});
    ck_assert_str_eq(printed("oprun sure.onnx"), "y f32[2] -1.522998e-08 -18\n");
}
END_TEST

START_TEST(softmax_follows_its_opset) {
    sketch zeros = {.initialisers = F32S("z", "1, 2, 2", "0, 0, 0, 0"),
                    .nodes = NODE("Softmax", "'z'", "'y'", ""),
                    .opset = 11};
    write_sketch("old.onnx", zeros);
    zeros.opset = 13;
    write_sketch("new.onnx", zeros);
    ck_assert_str_eq(printed("oprun old.onnx && oprun new.onnx"),
                     "y f32[1,2,2] 0.25 0.25 0.25 0.25\ny f32[1,2,2] 0.5 0.5 0.5 0.5\n");
}
END_TEST

START_TEST(integers_stay_exact) {
    /* clang-format off */
    write_sketch("big.onnx", (sketch){
        .initialisers = I64S("a", "2", "9007199254740993, -9223372036854775807") ","
            I64S("two", "1", "2"),
        .nodes = NODE("ConstantOfShape", "'two'", "'b'",
                      "{'name':'value','type':4,'t':" I64S("", "1", "9007199254740995") "}") ","
            NODE("Add", "'a','b'", "'y'", ""),
        .outputs = "'y', 'a', 'y'"});
    /* clang-format on */
    ck_assert_str_eq(printed("oprun big.onnx"), "y i64[2] 18014398509481988 -9214364837600034812\n"
                                                "a i64[2] 9007199254740993 -9223372036854775807\n");
}
END_TEST

/* Expand hides the rank from the converter of Transpose. */
START_TEST(unknown_sizes_and_ranks_wait_for_the_run) {
    write_sketch("t.onnx", (sketch){.shape = "null, -1",
                                    .initialisers = I64S("one", "1", "1"),
                                    .nodes = NODE("Expand", "'x','one'", "'e'",
                                                  "") "," NODE("Transpose", "'e'", "'y'", "")});
    write_x("(2, 3)", 6);
    ck_assert_str_eq(printed("oprun t.onnx --feed x=x.npy"), "y f32[3,2] 1 4 3 0 -2 5\n");
    ASSERT_CONTAINS(printed("oprun dump t.onnx"), "f32[x_axis0, x_axis1]");
}
END_TEST

START_TEST(functions_are_inlined) {
    /* clang-format off */
    write_sketch("f.onnx", (sketch){
        .shape = "3",
        .nodes = CALL("twice", "'x'", "'t'", FLOAT("leak", "0.25")) ","
            CALL("twice", "'t'", "'y'", ""),
        .functions = "{'domain':'ours','name':'twice','input':['a','low'],'output':['b'],"
            "'11':" FLOAT("leak", "0.5") ",'node':["
            NODE("LeakyRelu", "'a'", "'t'", "{'name':'alpha','type':1,'ref_attr_name':'leak'}") ","
            NODE("Clip", "'t','low'", "'y'", "") "," NODE("Add", "'y','y'", "'b'", "") "]}"});
    /* clang-format on */
    write_x("(3,)", 3);
    ck_assert_str_eq(printed("oprun f.onnx --feed x=x.npy --grad x"),
                     "y f32[3] 4 12 -1\nx.grad f32[3] 4 4 0.5\n");
}
END_TEST

START_TEST(a_custom_node_binds_to_its_plugin) {
    /* clang-format off */
    write_sketch("c.onnx", (sketch){
        .shape = "2",
        .initialisers = F32S("label", "2", "1, 0"),
        .nodes = CALL("naive_rank_loss", "'label','x','x'", "'loss'", "") ","
            CALL("reduce_sum", "'loss'", "'y'", INTS("axes", "0") "," INT("keep_dims", "1"))});
    write_sketch("g.onnx", (sketch){
        .shape = "2",
        .initialisers = F32S("label", "2", "1, 0") "," F32S("right", "2", "1, 3"),
        .nodes = CALL("naive_rank_loss", "'label','x','right'", "'y'", "")});
    /* clang-format on */
    write_x("(2,)", 2);
    const char *rest =
        text_of("--feed x=x.npy --plugin %s", build_path("examples/faults/naive_rank_loss.so"));
    ck_assert_str_eq(printed(text_of("oprun c.onnx %s", rest)), "y f32[1] 1.386294\n");
    ASSERT_CONTAINS(printed(text_of("oprun g.onnx --grad x %s", rest)), "x.grad f32[2] -0.5 0.5");
    ASSERT_EXITS(2, "naive_rank_loss of the domain ours is not supported", "oprun c.onnx");
}
END_TEST

START_TEST(everything_unsupported_is_listed_at_once) {
    /* clang-format off */
    write_sketch("u.onnx", (sketch){
        .shape = "2",
        .type = 17,
        .nodes = NODE("Resize", "'x'", "'a'", "") ","
            NODE("Relu", "'a'", "'b'", INT("leak", "1")) ","
            NODE("Cast", "'b'", "'c'", INT("to", "22")) ","
            NODE("Softmax", "'c'", "'d'", FLOAT("axis", "1")) ","
            NODE("MaxPool", "'d'", "'e'", INTS("kernel_shape", "2, 2, 2")) ","
            NODE("LSTM", "'e','lost'", "'y'", "")});
    /* clang-format on */
    ASSERT_EXITS(2,
                 "u.onnx: cannot import it:\n"
                 "  u.onnx:x: the type FLOAT8E4M3FN is not supported\n"
                 "  u.onnx:Resize#0: the op Resize is not supported\n"
                 "  u.onnx:Relu#1: the attribute 'leak' of Relu is not supported\n"
                 "  u.onnx:Cast#2: the type INT4 is not supported\n"
                 "  u.onnx:Softmax#3: the attribute 'axis' must have the type INT\n"
                 "  u.onnx:MaxPool#4: MaxPool over more than 2 axes is not supported\n"
                 "  u.onnx:LSTM#5: it reads 'lost', which nothing before it defines\n"
                 "  u.onnx:LSTM#5: the op LSTM is not supported\n",
                 "oprun u.onnx");

    const char *nodes = NODE("Relu", "'x'", "'y'", "");
    write_sketch("later.onnx", (sketch){.shape = "2", .nodes = nodes, .opset = 99});
    ASSERT_EXITS(2, "its opset is 99", "oprun later.onnx");
    for (int i = 0; i < 100; i++) {
        nodes = text_of("%s," NODE("Sin", "'x'", "'s%d'", ""), nodes, i);
    }
    write_sketch("many.onnx", (sketch){.shape = "2", .nodes = nodes});
    ASSERT_EXITS(2, "many.onnx:Sin#100: the op Sin is not supported", "oprun many.onnx");
}
END_TEST

TCase *import_tests(void) {
    TCase *tests = tcase_create("import");
    tcase_add_test(tests, a_model_runs_builds_and_dumps);
    tcase_add_test(tests, weights_that_an_exporter_merged_stay_apart);
    tcase_add_test(tests, a_failed_download_is_named);
    tcase_add_test(tests, a_finding_names_the_onnx_node);
    tcase_add_test(tests, training_mode_keeps_the_biased_variance);
    tcase_add_test(tests, training_mode_measures_behind_a_convolution);
    tcase_add_test(tests, log_softmax_keeps_a_confident_loss);
    tcase_add_test(tests, softmax_follows_its_opset);
    tcase_add_test(tests, integers_stay_exact);
    tcase_add_test(tests, unknown_sizes_and_ranks_wait_for_the_run);
    tcase_add_test(tests, functions_are_inlined);
    tcase_add_test(tests, a_custom_node_binds_to_its_plugin);
    tcase_add_test(tests, everything_unsupported_is_listed_at_once);
    return tests;
}
