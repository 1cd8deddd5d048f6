#include "tests/text/fixture.h"

#include <math.h>

static const char *const hostile_names[] = {
    "/conv/Conv_output:0",
    "a b",
    "if",
    "none",
    "inf",
    "_",
    "0.weight",
    "x.shape",
    "x.",
    "input",
    "train",
    "return",
    "option",
    "sqrt",
    "`\"\\",
    "a\nb",
    "# no",
    "batch",
    "f32",
    "\x01\t",
    "\xc3\xa9\xe2\x82\xac",
    "else",
    " pad ",
    "-inf",
    "@",
    "<b>&lt;",
    "x",
};

/* The name stands as an option, its help, an origin, a symbol, a metric, and each kind of tensor.
 */
START_TEST(any_name_survives) {
    for (int role = 0; role < 3; role++) {
        oprun_error error;
        const char *name = hostile_names[_i];
        const char *names[] = {"in0", "weight0", "sum0"};
        names[role] = name;
        json_t *document = json_pack(
            "{s:{s:{s:f,s:s}}, s:[{s:s,s:s,s:[s],s:s}], s:[{s:s,s:s,s:s,s:[],s:{s:s}}],"
            "s:[{s:s,s:[s,s],s:[s]}, {s:s,s:[s],s:[s]}, {s:s,s:[s],s:{s:{s:s}}}], s:[s],"
            "s:{s:s,s:{s:s},s:{s:i},s:{s:s,s:[s]}}}",
            "options", name, "value", 0.5, "help", name, "inputs", "name", names[0], "type", "f32",
            "shape", name, "at", name, "variables", "name", names[1], "kind", "weight", "type",
            "f32", "shape", "init", "op", "normal", "nodes", "op", "mul", "inputs", names[0],
            names[1], "outputs", names[2], "op", "reduce_mean", "inputs", names[2], "outputs",
            "loss", "op", "constant", "outputs", "rate", "attrs", "value", "option", name,
            "outputs", names[2], "recipe", "loss", "loss", "metrics", name, "loss", "attrs",
            "batch", 2, "optimizer", "op", "sgd", "inputs", "rate");
        model *source;
        ASSERT_OK(model_create(document, scratch_path("a.bin"), &source, &error));
        assert_round_trip(source);
        model_destroy(source);
    }
}
END_TEST

START_TEST(numbers_keep_their_bits) {
    uint64_t seed = 7;
    model *source = must_compile("option reals = [-0.0, 5e-324, 1e308, 1e22, 3.0, inf, nan]\n"
                                 "option least = -9223372036854775807 - 1",
                                 NULL);
    json_t *reals = json_object_get(
        json_object_get(json_object_get(source->document, "options"), "reals"), "value");
    /* More than one line can hold. */
    for (int i = 0; i < 5000; i++) {
        double real = ldexp(random_real(&seed), (int)random_between(&seed, -300, 300));
        ck_assert_int_eq(json_array_append_new(reals, json_real(real)), 0);
    }
    assert_round_trip(source);
    ASSERT_CONTAINS(dump_of(source), "[-0.0, ");
}
END_TEST

START_TEST(nodes_are_put_in_order) {
    model *source = model_from_json("{'inputs': [{'name': 'x', 'type': 'f32', 'shape': ['batch']}],"
                                    " 'nodes': [{'op': 'add', 'inputs': ['a', 'a'], 'outputs': "
                                    "['b']}, {'op': 'relu', 'inputs': ['x'], 'outputs': ['a'],"
                                    " 'at': 'n.graph:2'}], 'outputs': ['b']}");
    ck_assert_str_eq(dump_of(source), "input x f32[batch]  @ none\n"
                                      "a = relu(x)  @ \"n.graph:2\"\n"
                                      "b = add(a, a)  @ none\n"
                                      "output b\n");
    model_destroy(source);
}
END_TEST

START_TEST(tensors_give_attributes) {
    model *source =
        must_compile(LAYERS "input x f32[batch, 12]\n"
                            "input fed i64[2]\n"
                            "sizes = constant([-1, 2, 3], shape=[3], type=\"i64\") * [1, 2, 1]\n"
                            "output y = linear(reshape(x, shape=sizes), 5)\n"
                            "output z = relu(reshape(x, fed))",
                     NULL);
    ck_assert_str_eq(part_of(source, "variables/0/shape"), "[5,3]");
    ASSERT_CONTAINS(dump_of(source), "reshape(x, shape=sizes)");
    assert_round_trip(source);
    ASSERT_CONTAINS(
        refusal(LAYERS "input x f32[4]\ninput s i64[2]\ny = linear(reshape(x, s), 1)", NULL),
        "the value of 's' is not known before the run");
}
END_TEST

START_TEST(dot_keeps_text_as_text) {
    oprun_error error;
    model *source = must_compile("input `a\"];\\\\N&lt;\\n` f32[batch]\n"
                                 "param w f32[] = 0\n"
                                 "output y = `a\"];\\\\N&lt;\\n` * w",
                                 NULL);
    FILE *stream = fopen(scratch_path("a.dot"), "w");
    ck_assert_ptr_nonnull(stream);
    ASSERT_OK(text_dump_dot(source, stream, &error));
    ck_assert_int_eq(fclose(stream), 0);
    const char *text = read_file(scratch_path("a.dot"), NULL);
    ASSERT_CONTAINS(text, "label=\"a\\\"];\\\\N&amp;lt;\\\\x0a\\nf32[batch]\"];\n");
    ASSERT_CONTAINS(text, "input0 -> node0;\n    variable0 -> node0;\n");
    ASSERT_CONTAINS(text, "node0 -> output0;\n}\n");
}
END_TEST

START_TEST(a_failed_write_is_reported) {
    oprun_error error;
    model *source = must_compile("input x f32[1]", NULL);
    FILE *stream = fopen(scratch_text("read-only", ""), "r");
    ck_assert_ptr_nonnull(stream);
    ASSERT_FAILS(text_dump(source, runtime()->plugins, stream, &error), OPRUN_FAILED, "write");
    ASSERT_FAILS(text_dump_dot(source, stream, &error), OPRUN_FAILED, "write");
    fclose(stream);
}
END_TEST

TCase *dump_tests(void) {
    TCase *tests = case_named("dump");
    tcase_add_loop_test(tests, any_name_survives, 0, COUNT(hostile_names));
    tcase_add_test(tests, numbers_keep_their_bits);
    tcase_add_test(tests, nodes_are_put_in_order);
    tcase_add_test(tests, tensors_give_attributes);
    tcase_add_test(tests, dot_keeps_text_as_text);
    tcase_add_test(tests, a_failed_write_is_reported);
    return tests;
}
