#include "tests/text/fixture.h"

#include "core/store/safetensors.h"

#include <oprun/element.h>
#include <unistd.h>

#define X "input x f32[batch, 4]\n"
#define LOSS X "param w f32[4] = 1\nloss = reduce_mean(x * w)\n"

static const struct {
    const char *text;
    const char *part;
    const char *expected;
    bool is_fixed;
} uses[] = {
    {"y = x * o", "nodes/0/attrs", "{'value':{'option':'o'}}", false},
    {"block b(x, k) { return x * [k][0] }\ny = b(x, o)", "nodes/0/attrs/value", "{'option':'o'}",
     false},
    {"y = x * (o + 1)", "nodes/0/attrs/value", "3", true},
    {"y = x * -o", "nodes/0/attrs/value", "-2", true},
    {"y = reshape(x, [-1, o])", "nodes/0/attrs/shape", "[-1,2]", true},
    {"param p f32[o] = 0", "variables/0/shape", "[2]", true},
    {"if o > 1 { y = relu(x) }", "nodes/0/op", "'relu'", true},
    {"for i in range(o) { x = relu(x) }", "nodes/1/op", "'relu'", true},
    {"option p = o", "options/p/value", "2", true},
    {"o = relu(x); y = o * option(\"o\")", "nodes/1/attrs/value", "{'option':'o'}", false},
    {"data test(x) = synthetic(o, [])", "data/test/attrs/rows", "{'option':'o'}", false},
};

START_TEST(an_option_is_live_until_it_shapes_the_graph) {
    model *made = must_compile(text_of("option o = 2\n" X "%s", uses[_i].text), NULL);
    ck_assert_str_eq(part_of(made, uses[_i].part), uses[_i].expected);
    ck_assert_str_eq(part_of(made, "options/o/fixed"), uses[_i].is_fixed ? "true" : "absent");
    assert_round_trip(made);
}
END_TEST

START_TEST(the_recipe_keeps_options_live) {
    model *made = must_compile("option rate = 0.01  # learning rate \n"
                               "option n = 2\n" LOSS "average swa(), start_epoch=1, every=n\n"
                               "metric size = reduce_sum(x)\n"
                               "optimizer sgd(rate, momentum=0.9)\n"
                               "train loss, batch=n",
                               "rate=1 rate=0.5");
    ck_assert_str_eq(part_of(made, "options/rate"),
                     "{'at':'net.graph:1','help':'learning rate','set':true,'value':0.5}");
    ck_assert_str_eq(part_of(made, "options/n"), "{'at':'net.graph:2','value':2}");
    ck_assert_str_eq(
        part_of(made, "recipe"),
        "{'at':'net.graph:9','attrs':{'batch':{'option':'n'}},"
        "'average':{'at':'net.graph:6','op':'swa','when':{'every':{'option':'n'},'start_epoch':1}},"
        "'loss':'loss','metrics':{'size':'size'},"
        "'optimizer':[{'at':'net.graph:8','attrs':{'momentum':0.9},'inputs':['rate'],'op':'sgd'}]"
        "}");
    assert_round_trip(made);
}
END_TEST

START_TEST(a_setting_changes_the_structure) {
    const char *text = LAYERS "option widths = [3]\n" X "m = mlp(x, widths)";
    model *made = must_compile(text, "widths=5,6");
    ck_assert_str_eq(part_of(made, "variables/2/shape"), "[6,5]");
    assert_round_trip(made);
    ASSERT_CONTAINS(refusal(dump_of(made), "widths=1"), "was fixed");
    ASSERT_CONTAINS(refusal(text, "width=1"), "did you mean 'widths'?");
    ASSERT_CONTAINS(refusal(text, "widths=a"), "net.graph:2:1: --set widths: 'a' is not");
    ASSERT_CONTAINS(refusal(text, "widths"), "NAME=VALUE");
}
END_TEST

START_TEST(a_path_starts_from_the_file_that_names_it) {
    scratch_text("sets/a.graph", "option data = \"mnist\"\nlabels = \"labels.npy\"");
    scratch_text("work/keep", "");
    const char *text = "include \"sets/a.graph\"\n" X "input y i64[batch]\n"
                       "data test(x, y) = npy([data + \"/x\" + \".npy\", labels])\n"
                       "else synthetic(rows=8, classes=[2])";
    model *made = must_compile(text, NULL);
    ck_assert_str_eq(part_of(made, "options/data"),
                     "{'at':'a.graph:1','path':true,'value':'sets/mnist'}");
    ck_assert_str_eq(part_of(made, "data/test/attrs/files"),
                     "[{'option':'data','suffix':'/x.npy'},{'path':'sets/labels.npy'}]");
    ck_assert_str_eq(part_of(made, "data/test/fallback/reader"), "'synthetic'");
    assert_round_trip(made);

    ck_assert_int_eq(chdir(scratch_path("work")), 0);
    ck_assert_str_eq(part_of(must_compile(text, "data=mine"), "options/data/value"), "'work/mine'");
    ck_assert_str_eq(part_of(must_compile(text, "data=/abs"), "options/data/value"), "'/abs'");
}
END_TEST

static void write_weights(void) {
    static const char *const names[] = {"w", "spare"};
    oprun_error error;
    tensor_set tensors = {0};
    for (int i = 0; i < COUNT(names); i++) {
        const oprun_tensor like = {
            .size = sizeof like, .type = OPRUN_F16, .rank = 1, .dims = {2}, .name = names[i]};
        oprun_tensor *tensor;
        ASSERT_OK(tensor_set_add(&tensors, &like, &tensor, &error));
        oprun_store(tensor, 0, 1.5);
        oprun_store(tensor, 1, -2);
    }
    ASSERT_OK(safetensors_write(scratch_path("init.safetensors"), &tensors, NULL, &error));
    tensor_set_clear(&tensors);
}

START_TEST(weights_load_by_name) {
    oprun_error error;
    write_weights();
    model *made =
        must_compile("weights \"init.safetensors\"\nparam w f32[2]\nparam v f32[] = 0", NULL);
    const float expected[] = {1.5f, -2};
    ck_assert_int_eq(made->tensors.tensors.count, 1);
    ck_assert_mem_eq(tensor_set_find(&made->tensors, "w")->data, expected, sizeof expected);
    ASSERT_CONTAINS(runtime()->notices, "1 unused, since the graph has no such weight: spare");
    ASSERT_CONTAINS(runtime()->notices, "initialised afresh: v");
    assert_round_trip(made);

    model *loaded;
    ASSERT_OK(model_save(made, scratch_path("graph.bin"), &error));
    ASSERT_OK(model_load(scratch_path("graph.bin"), &loaded, &error));
    assert_round_trip(loaded);
    model_destroy(loaded);
}
END_TEST

START_TEST(bad_weights_are_refused) {
    write_weights();
    const char *message = refusal("param w f32[3]\nweights \"init.safetensors\"", NULL);
    ASSERT_CONTAINS(message, "net.graph:2:9: ");
    ASSERT_CONTAINS(message, "'w' is f16[2]");
    ASSERT_CONTAINS(message, "declares f32[3]");
    ASSERT_CONTAINS(refusal("param w i64[2]\nweights \"init.safetensors\"", NULL), "i64[2]");
    ASSERT_CONTAINS(refusal("weights \"absent.bin\"", NULL), "absent.bin");
    ASSERT_CONTAINS(refusal("weights \"net.graph\"", NULL), "cycle");
}
END_TEST

START_TEST(every_misfit_is_reported_at_once) {
    write_weights();
    const char *message = refusal(
        "param w f32[3]\nparam spare f32[2, 1]\nparam v f32[] = 0\nweights \"init.safetensors\"",
        NULL);
    ASSERT_CONTAINS(message, "2 mismatched:\n    'w' is f16[2], but the graph declares f32[3]\n"
                             "    'spare' is f16[2], but the graph declares f32[2,1]\n"
                             "  1 missing: v\n");
    ASSERT_CONTAINS(refusal("param w f32[3]\nweights \"init.safetensors\"", NULL),
                    "1 unused: spare");
    ASSERT_CONTAINS(
        refusal("param w f32[2]; param a f32[]; param b f32[]\nweights \"init.safetensors\"", NULL),
        "2 in no file of weights, and without an initialiser: a, b");
    message = refusal("param trunk.w f32[2] = 0\nweights \"init.safetensors\"", NULL);
    ASSERT_CONTAINS(message, "has none of the graph's weights");
    ASSERT_CONTAINS(message, "prefix=\"trunk.\"");
    ASSERT_CONTAINS(refusal("weights \"init.safetensors\", skips=\"w\"", NULL), "not 'skips'");
    ASSERT_CONTAINS(refusal("weights \"init.safetensors\", skip=[1]", NULL), "must be a string");
}
END_TEST

START_TEST(weights_can_be_skipped_and_renamed) {
    write_weights();
    model *made =
        must_compile("param t.w f32[3] = 0; param t.re f32[2]\n"
                     "weights \"init.safetensors\", skip=[\"w*\"], strip=\"spa\", prefix=\"t.\"",
                     NULL);
    const float expected[] = {1.5f, -2};
    ck_assert_int_eq(made->tensors.tensors.count, 1);
    ck_assert_mem_eq(tensor_set_find(&made->tensors, "t.re")->data, expected, sizeof expected);
    ck_assert_ptr_null(strstr(runtime()->notices, "unused"));
    ASSERT_CONTAINS(runtime()->notices, "initialised afresh: t.w");
}
END_TEST

TCase *option_tests(void) {
    TCase *tests = case_named("options");
    tcase_add_loop_test(tests, an_option_is_live_until_it_shapes_the_graph, 0, COUNT(uses));
    tcase_add_test(tests, the_recipe_keeps_options_live);
    tcase_add_test(tests, a_setting_changes_the_structure);
    tcase_add_test(tests, a_path_starts_from_the_file_that_names_it);
    tcase_add_test(tests, weights_load_by_name);
    tcase_add_test(tests, bad_weights_are_refused);
    tcase_add_test(tests, every_misfit_is_reported_at_once);
    tcase_add_test(tests, weights_can_be_skipped_and_renamed);
    return tests;
}
