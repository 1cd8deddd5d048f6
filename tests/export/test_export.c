/* oprun export. tests/python/test_export.py holds the same graphs to ONNX Runtime. */
#include "core/store/safetensors.h"
#include "kit/data/npy.h"
#include "tests/cli/command.h"
#include "tools/onnx/export.h"

#include <glob.h>
#include <math.h>
#include <onnx.pb-c.h>
#include <oprun/element.h>
#include <stdlib.h>

#define LAYERS "include \"layers.graph\"\n"

static const char net[] = LAYERS "input x f32[batch, 4]\n"
                                 "input label i64[batch]\n"
                                 "norm = batch_norm(x)\n"
                                 "hidden = relu(linear(dropout(norm, 0.5), 300))\n"
                                 "logits = linear(hidden, 2)\n"
                                 "output logits\n"
                                 "loss = xent(logits, label)\n"
                                 "data train(x, label) = synthetic(rows=64, classes=[2])\n"
                                 "train loss, batch=8\n"
                                 "optimizer sgd(0.1, momentum=0.9)\n"
                                 "average swa(), every=1\n";

static void write_floats(const char *relative, const char *shape, size_t count) {
    float *values = malloc(count * sizeof *values);
    uint64_t seed = count;
    ck_assert_ptr_nonnull(values);
    for (size_t i = 0; i < count; i++) {
        values[i] = (float)random_real(&seed);
    }
    write_npy(relative, "<f4", shape, values, count * sizeof *values);
    free(values);
}

static void assert_close_files(const char *expected_path, const char *actual_path) {
    oprun_error error;
    oprun_tensor expected;
    oprun_tensor actual;
    ASSERT_OK(kit_npy_read(expected_path, &expected, &error));
    ASSERT_OK(kit_npy_read(actual_path, &actual, &error));
    ck_assert_msg(actual.type == expected.type && oprun_same_shape(&actual, &expected), "%s is %s",
                  actual_path, oprun_shape(&actual).text);
    for (int64_t i = 0; i < oprun_count(&expected); i++) {
        double wanted = oprun_load(&expected, i);
        double got = oprun_load(&actual, i);
        bool is_close = oprun_is_float(expected.type)
                            ? fabs(got - wanted) <= 1e-5 * (1 + fabs(wanted))
                            : oprun_load_integer(&actual, i) == oprun_load_integer(&expected, i);
        if (!is_close) {
            ck_abort_msg("%s has %.9g at %lld, not %.9g", actual_path, got, (long long)i, wanted);
        }
    }
    free(expected.data);
    free(actual.data);
}

/* Both command lines must give the same outputs. */
static void assert_same_outputs(const char *expected, const char *actual, const char *feeds) {
    ASSERT_RUNS("rm -rf a b; oprun %s %s --out a && oprun %s %s --out b", expected, feeds, actual,
                feeds);
    glob_t found;
    ck_assert_int_eq(glob(scratch_path("a/*.npy"), 0, NULL, &found), 0);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        const char *path = found.gl_pathv[i];
        assert_close_files(path, scratch_path(text_of("b%s", strrchr(path, '/'))));
    }
    globfree(&found);
}

static const char *ports_text(Onnx__ValueInfoProto *const *ports, size_t count) {
    const char *text = "";
    for (size_t i = 0; i < count; i++) {
        const Onnx__TensorShapeProto *shape = ports[i]->type->tensor_type->shape;
        text = text_of("%s%s[", text, ports[i]->name);
        for (size_t axis = 0; axis < shape->n_dim; axis++) {
            const Onnx__TensorShapeProto__Dimension *size = shape->dim[axis];
            const char *word =
                size->value_case == ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_VALUE
                    ? text_of("%lld", (long long)size->dim_value)
                : size->value_case == ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_PARAM
                    ? size->dim_param
                    : "?";
            text = text_of("%s%s%s", text, axis > 0 ? "," : "", word);
        }
        text = text_of("%s] ", text);
    }
    return text;
}

/* "INPUTS | OPS | OUTPUTS | number of weights" */
static const char *outline(const char *relative) {
    size_t bytes;
    const char *data = read_file(scratch_path(relative), &bytes);
    Onnx__ModelProto *whole = onnx__model_proto__unpack(NULL, bytes, (const uint8_t *)data);
    ck_assert_ptr_nonnull(whole);
    const Onnx__GraphProto *body = whole->graph;
    const char *text = text_of("%s|", ports_text(body->input, body->n_input));
    for (size_t i = 0; i < body->n_node; i++) {
        text = text_of("%s %s", text, body->node[i]->op_type);
    }
    text = text_of("%s | %s| %zu", text, ports_text(body->output, body->n_output),
                   body->n_initializer);
    onnx__model_proto__free_unpacked(whole, NULL);
    return text;
}

static const struct {
    const char *name;
    const char *shape;
    size_t count;
    const char *other_feed;
} op_graphs[] = {
    {"arithmetic", "(3, 4, 6)", 72, "ids=ids.npy"},
    {"layout", "(3, 4, 6)", 72, "ids=ids.npy"},
    {"layers", "(3, 4, 7, 8)", 672, "signal=signal.npy"},
};

START_TEST(every_op_comes_back_with_the_same_results) {
    const char *source = source_path(text_of("tests/export/%s.graph", op_graphs[_i].name));
    write_floats("x.npy", op_graphs[_i].shape, op_graphs[_i].count);
    write_floats("signal.npy", "(3, 2, 10)", 60);
    write_npy("ids.npy", "<i8", "(3,)", (const int64_t[]){4, 2, 0}, 3 * sizeof(int64_t));
    const char *feeds = text_of("--feed x=x.npy --feed %s", op_graphs[_i].other_feed);
    ASSERT_RUNS("oprun export '%s' --seed 3 -o once.onnx && oprun export once.onnx -o twice.onnx",
                source);
    assert_same_outputs(text_of("'%s' --seed 3", source), "once.onnx", feeds);
    assert_same_outputs("once.onnx", "twice.onnx", feeds);
}
END_TEST

START_TEST(only_what_the_chosen_outputs_need_is_kept) {
    scratch_text("net.graph", net);
    ASSERT_EXITS(0, "initial ones of seed 0", "oprun export net.graph -o net.onnx");
    ck_assert_str_eq(
        outline("net.onnx"),
        "x[batch,4] | BatchNormalization Identity Gemm Relu Gemm | logits[batch,2] | 8");
    ASSERT_RUNS("oprun export net.graph -o net.onnx --inputs label,hidden --outputs loss,logits");
    ck_assert_str_eq(outline("net.onnx"), "label[batch] hidden[batch,300] | Gemm "
                                          "SoftmaxCrossEntropyLoss | loss[] logits[batch,2] | 2");
    ASSERT_EXITS(2, "also need 'label'",
                 "oprun export net.graph -o b.onnx --inputs x --outputs loss");
    ASSERT_EXITS(2, "no output depends on the input 'x'",
                 "oprun export net.graph -o b.onnx --inputs x,hidden");
    ASSERT_EXITS(2, "did you mean 'hidden'", "oprun export net.graph -o b.onnx --outputs hiden");
    ASSERT_EXITS(2, "FILE.onnx or", "oprun export net.graph -o b.bin");
    ASSERT_EXITS(2, "are for ONNX", "oprun export net.graph -o b.safetensors --outputs loss");
    ASSERT_EXITS(2, "replace the source", "oprun export net.onnx -o net.onnx");
    ASSERT_EXITS(1, "cannot write", "oprun export net.graph -o absent/b.onnx");
}
END_TEST

START_TEST(sizes_follow_their_symbols) {
    scratch_text("net.graph", "input x f32[batch, time, 3]\n"
                              "input y f32[batch, other, 3]\n"
                              "output turned = transpose(x, [1, 2, 0])\n"
                              "output joined = concat(x, y, axis=1)\n"
                              "output sum = x + y\n");
    ASSERT_RUNS("oprun export net.graph -o net.onnx --outputs turned,joined");
    ASSERT_CONTAINS(outline("net.onnx"), "| turned[time,3,batch] joined[batch,?,3] |");
    ASSERT_RUNS("oprun export net.graph -o net.onnx --outputs sum");
    ASSERT_CONTAINS(outline("net.onnx"), ",?,3] |");
    ASSERT_RUNS("oprun export $GRAPHS/line.graph -o net.onnx --set width=4");
    ck_assert_str_eq(outline("net.onnx"), "source[batch] | Gather | vector[batch,4] | 1");
}
END_TEST

START_TEST(a_fed_shape_needs_an_example) {
    scratch_text("net.graph", "input x f32[6]\ninput s i64[2]\noutput y = reshape(x, shape=s)\n");
    write_npy("s.npy", "<i8", "(2,)", (const int64_t[]){2, 3}, 2 * sizeof(int64_t));
    ASSERT_EXITS(2, "--feed", "oprun export net.graph -o net.onnx");
    ASSERT_RUNS("oprun export net.graph -o net.onnx --feed s=s.npy");
    ck_assert_str_eq(outline("net.onnx"), "x[6] s[2] | Reshape | y[?,?] | 0");
}
END_TEST

START_TEST(all_that_onnx_lacks_is_listed_at_once) {
    scratch_text("net.graph", "input x f32[batch, 3]\n"
                              "input label i64[batch]\n"
                              "noise = normal(shape=[3])\n"
                              "noisy = x + noise\n"
                              "output hits = accuracy(noisy, label)\n"
                              "loss, count = xent(x, label)\n"
                              "output count\n"
                              "output tiny = -cast(label, \"u8\")\n"
                              "output steep = leaky_relu(x, slope=reduce_sum(shape_of(x)))\n"
                              "output twice = noisy * 2\n");
    scratch_text("net.onnx", "old");
    outcome refused = run_command("oprun export net.graph -o net.onnx");
    ck_assert_int_eq(refused.status, 2);
    ASSERT_CONTAINS(refused.errors, "5 nodes cannot be exported");
    ASSERT_CONTAINS(refused.errors, "node 'noise'  net.graph:3");
    ASSERT_CONTAINS(refused.errors, "node 'hits'");
    ASSERT_CONTAINS(refused.errors, "further outputs\n    node 'loss'");
    ASSERT_CONTAINS(refused.errors, "for u8\n    node 'tiny'");
    ASSERT_CONTAINS(refused.errors, "'slope' depends on an input");
    ck_assert_str_eq(read_file(scratch_path("net.onnx"), NULL), "old");
    ASSERT_RUNS("oprun export net.graph -o net.onnx --inputs noisy --outputs twice");
}
END_TEST

START_TEST(an_outside_op_becomes_a_custom_node) {
    const char *plugin = text_of("--plugin '%s'", build_path("examples/faults/naive_rank_loss.so"));
    scratch_text("net.graph", "input x f32[batch, 1]\n"
                              "output y = naive_rank_loss(sigmoid(x), x, x * x) + 1\n");
    write_floats("x.npy", "(5, 1)", 5);
    ASSERT_EXITS(0, "'naive_rank_loss' is written as a custom op",
                 "oprun export net.graph -o net.onnx %s", plugin);
    assert_same_outputs("net.graph", "net.onnx", text_of("--feed x=x.npy %s", plugin));
}
END_TEST

START_TEST(trained_weights_go_out_and_come_back) {
    oprun_error error;
    scratch_text("net.graph", net);
    write_floats("x.npy", "(3, 4)", 12);
    ASSERT_RUNS("oprun net.graph --precision bf16 --out run && "
                "oprun export run/checkpoint.bin -o live.safetensors && "
                "oprun export run/checkpoint.bin --averaged -o averaged.onnx");
    tensor_set weights = {0};
    ASSERT_OK(safetensors_read(scratch_path("live.safetensors"), &weights, NULL, &error));
    ck_assert_int_eq(weights.tensors.count, 9);
    ck_assert_int_eq(tensor_set_find(&weights, "logits.weight")->type, OPRUN_F32);
    ck_assert_int_eq(oprun_load_integer(tensor_set_find(&weights, "norm.num_batches_tracked"), 0),
                     8);
    tensor_set_clear(&weights);

    const char *feeds = "--feed x=x.npy --precision f32";
    assert_same_outputs("run/checkpoint.bin --averaged", "averaged.onnx", feeds);
    assert_same_outputs("averaged.onnx", "net.graph --weights run/checkpoint.bin --averaged",
                        feeds);
    assert_same_outputs("averaged.onnx", "net.graph --weights averaged.onnx", feeds);
    assert_same_outputs("run/checkpoint.bin", "averaged.onnx --weights live.safetensors", feeds);
}
END_TEST

START_TEST(a_large_model_keeps_its_weights_beside_it) {
    oprun_error error;
    scratch_text("net.graph", net);
    write_floats("x.npy", "(3, 4)", 12);
    ASSERT_RUNS("oprun net.graph --steps 1 --out run");
    test_runtime *runtime = test_runtime_start((test_runtime_options){0});
    const export_options options = {
        .plugins = runtime->plugins, .bundled_folder = build_path("plugins"), .largest_file = 4096};
    model *trained;
    ASSERT_OK(model_load(scratch_path("run/checkpoint.bin"), &trained, &error));
    ASSERT_OK(onnx_export(trained, &options, scratch_path("net.onnx"), &error));
    ASSERT_CONTAINS(runtime->notices, "net.onnx.data");
    model_destroy(trained);
    test_runtime_stop(runtime);

    size_t bytes;
    read_file(scratch_path("net.onnx"), &bytes);
    ck_assert_uint_le(bytes, options.largest_file);
    assert_same_outputs("run/checkpoint.bin", "net.onnx", "--feed x=x.npy");
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("export");
    TCase *tests = tcase_create("export");
    tcase_set_timeout(tests, 60);
    tcase_add_loop_test(tests, every_op_comes_back_with_the_same_results, 0,
                        sizeof op_graphs / sizeof *op_graphs);
    tcase_add_test(tests, only_what_the_chosen_outputs_need_is_kept);
    tcase_add_test(tests, sizes_follow_their_symbols);
    tcase_add_test(tests, a_fed_shape_needs_an_example);
    tcase_add_test(tests, all_that_onnx_lacks_is_listed_at_once);
    tcase_add_test(tests, an_outside_op_becomes_a_custom_node);
    tcase_add_test(tests, trained_weights_go_out_and_come_back);
    tcase_add_test(tests, a_large_model_keeps_its_weights_beside_it);
    suite_add_tcase(suite, tests);
    return suite;
}
