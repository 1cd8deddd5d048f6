#include "tests/text/fixture.h"

/* Each text follows two lines that include the layers and declare x. */
static const char *const mistakes[][3] = {
    {"y = rleu(x)", "3:5", "did you mean 'relu'?"},
    {"y = nothing_like_it(x)", "3:5", "/plugins"},
    {"y = linaer(x, 2)", "3:5", "did you mean 'linear'?"},
    {"hidden = relu(x)\ny = relu(hiden)", "4:10", "did you mean 'hidden'?"},
    {"y = softmax(x, axes=1)", "3:16", "did you mean 'axis'?"},
    {"y = linear(x, 2, bais=false)", "3:18", "did you mean 'bias'?"},
    {"y = linear(x, 2, bias=False)", "3:23", "did you mean 'false'?"},
    {"ouput x", "3:1", "did you mean 'output'?"},
    {"data test(x) = synthetik(rows=1)", "3:16", "did you mean 'synthetic'?"},
    {"a = add(b, x)\nb = relu(a)", "3:9", "cycle: b (line 4) -> a (line 3) -> b"},
    {"a = relu(a)", "3:10", "cycle: a (line 3) -> a"},
    {"y = relu(a)\na = relu(b)\nb = relu(a)", "3:10", "cycle: a (line 4) -> b (line 5) -> a"},
    {"y = relu(a)\na = relu(x)", "3:10", "before its definition on line 4"},
    {"for i in [1] { h = relu(x) }\noutput h", "4:8", "in a loop"},
    {"block f(x) { return g(x) }\nblock g(x) { return f(x) }\ny = f(x)", "4:21", "f -> g -> f"},
    {"include \"net.graph\"", "3:9", "cycle: net.graph -> net.graph"},
    {"include \"absent.graph\"", "3:9", "graphs/lib"},
    {"input z f32[batch, 5]\ny = x + z", "4:7", "f32[batch,5]"},
    {"input z f32[batch, 5]\ny = linear(x + z, 2)", "4:14", ",5]"},
    {"param a f32[2] = 0; param b f32[3] = 0\ny = a * b", "4:7", "f32[3]"},
    {"n = x.shape[0] * 2", "3:16", "follows a symbol"},
    {"y = reshape(x, x.shape)", "3:16", "follows a symbol"},
    {"y = conv2d(x, 8, 3)", "3:5", "4 axes, not 2"},
    {"y = linear(x, 2.5)", "3:5", "inside layers.graph:"},
    {"block b(x) { return x + \"s\" }\ny = b(x)", "3:25", "called from net.graph:4"},
    {"shared t = linear(3)\ny = t(t(x))", "4:5", "'t.weight' is f32[3,4], but this call needs"},
    {"shared t = relu()", "3:12", "takes a block"},
    {"block b(x) { y = x }\ny = b(x)", "4:5", "without 'return'"},
    {"block b(x) { return x }\nblock b(y) { return y }", "4:7", "already defined on line 3"},
    {"block b(x, x) { }", "3:12", "listed twice"},
    {"block b(x) { input y f32[] }", "3:14", "inside a block or loop"},
    {"return x", "3:1", "belongs in a block"},
    {"y = linear(x)", "3:5", "needs the argument 'features'"},
    {"y = linear(x, 2, true, 4)", "3:24", "too many"},
    {"y = linear(x, 2, features=2)", "3:18", "given twice"},
    {"y = add(x)", "3:5", "needs the input 'b'"},
    {"y = relu(x, 1)", "3:13", "too many"},
    {"y = softmax(x, 1, axis=1)", "3:19", "given twice"},
    {"y = softmax(x, axis=[x])", "3:16", "cannot hold a tensor"},
    {"y = softmax(x, axis=\"a\")", "3:5", "axis"},
    {"y = softmax(axis=1, x)", "3:21", "cannot follow"},
    {"a, b = relu(x)", "3:1", "2 names for 1 result"},
    {"input i i64[batch]\ny = i * 0.5", "4:9", "cast()"},
    {"y = x + [[1], [1, 2]]", "3:9", "differ in length"},
    {"input x f32[1]", "3:7", "already declared"},
    {"x = relu(x)\noutput x", "4:8", "its own name"},
    {"output x, x", "3:11", "already an output"},
    {"input y float[1]", "3:9", "unknown type 'float'"},
    {"input y f32[-1, 3]", "3:13", "cannot be -1"},
    {"input y f32[1, 1, 1, 1, 1, 1, 1, 1, 1]", "3:37", "at most 8 axes"},
    {"input y f32[4611686018427387904, 4]", "3:1", "2^48"},
    {"width = 3\nparam w f32[widht] = 0", "4:13", "did you mean 'width'?"},
    {"param w f32[1] = relu(x)", "3:18", "cannot be an initialiser"},
    {"param w f32[1] = uniform(shape=[2])", "3:18", "from the declaration"},
    {"n = 9223372036854775807 + 1", "3:25", "64 bits"},
    {"n = 9223372036854775808", "3:5", "too large"},
    {"n = 1 / 0", "3:7", "division by zero"},
    {"n = [1][1]", "3:8", "outside a list of 1"},
    {"n = 1 < 2 < 3", "3:11", "do not chain"},
    {"if 1 { }", "3:4", "must be a boolean"},
    {"assert 1 > 2, \"no \" + \"way\"", "3:1", "no way"},
    {"y = relu(x\nz = y", "4:1", "'(' on line 3 is still open"},
    {"y = relu(x", "3:9", "never closed"},
    {"if true {", "3:9", "never closed"},
    {"s = \"open", "3:5", "closing \" is missing"},
    {"s = \"C:\\data\"", "3:8", "unknown escape"},
    {"s = 'a'", "3:5", "double quotes"},
    {"`\xc3\xa9` = \xe2\x80\x9cx", "3:7", "not ASCII"},
    {"s = \"\xe9\"", "3:5", "UTF-8"},
    {"y = 3x", "3:5", "'3x' is not a number"},
    {"option o = 1\noption o = 2", "4:8", "already declared"},
    {"option o = x", "3:12", "not a tensor"},
    {"data valid(x) = synthetic(1, [])", "3:6", "'train', 'test' or 'predict'"},
    {"data test(y) = synthetic(1, [])", "3:11", "not an input"},
    {"metric m = reduce_sum(x)", "3:1", "train loss"},
    {"train reduce_sum(x), bacth=2", "3:22", "did you mean 'batch'?"},
    {"optimizer relu()", "3:11", "not an optimizer"},
    {"optimizer sgd()", "3:11", "needs the input 'rate'"},
    {"y = linear(x, 2)\ntrain y, batch=2\noptimizer sgd(1)", "4", "must be one number"},
};

START_TEST(a_mistake_is_placed_and_explained) {
    const char *message =
        refusal(text_of(LAYERS "input x f32[batch, 4]\n%s", mistakes[_i][0]), NULL);
    const char *place = text_of("net.graph:%s: ", mistakes[_i][1]);
    ck_assert_msg(strncmp(message, place, strlen(place)) == 0, "not at %s%s", place, message);
    ASSERT_CONTAINS(message, mistakes[_i][2]);
}
END_TEST

START_TEST(the_caret_stands_under_the_fault) {
    ck_assert_str_eq(refusal("size = 1\n\t`\xc3\xa9` = 2 * szie # why\n", NULL),
                     "net.graph:2:12: 'szie' is not defined; did you mean 'size'?\n"
                     "    \t`\xc3\xa9` = 2 * szie # why\n"
                     "    \t          ^");
}
END_TEST

START_TEST(a_forgotten_include_is_pointed_out) {
    ASSERT_CONTAINS(refusal("input x f32[1]\ny = linear(x, 2)", NULL), "include \"layers.graph\"");
}
END_TEST

START_TEST(an_include_cycle_lists_its_members) {
    scratch_text("a.graph", "include \"b.graph\"");
    scratch_text("b.graph", "\ninclude \"a.graph\"");
    ASSERT_CONTAINS(refusal("include \"a.graph\"", NULL),
                    "b.graph:2:9: the includes form a cycle: a.graph -> b.graph -> a.graph");
}
END_TEST

START_TEST(an_unreadable_file_is_named) {
    oprun_error error;
    model *made;
    ASSERT_CONTAINS(refusal("", NULL), "net.graph:1:1: the file defines no input");
    ASSERT_FAILS(compile_path(scratch_path("no.graph"), NULL, &made, &error), OPRUN_INVALID,
                 "no.graph: No such file");
    ASSERT_FAILS(compile_path(scratch_path(""), NULL, &made, &error), OPRUN_INVALID, "directory");
    ASSERT_FAILS(compile_path(scratch_file("a", "\xff\xfe#\0", 4), NULL, &made, &error),
                 OPRUN_INVALID, "UTF-16");
    ASSERT_FAILS(compile_path(scratch_file("a", "n = 1\n#\0\n", 9), NULL, &made, &error),
                 OPRUN_INVALID, "a:2:2: found a zero byte");
}
END_TEST

TCase *error_tests(void) {
    TCase *tests = case_named("errors");
    tcase_add_loop_test(tests, a_mistake_is_placed_and_explained, 0, COUNT(mistakes));
    tcase_add_test(tests, the_caret_stands_under_the_fault);
    tcase_add_test(tests, a_forgotten_include_is_pointed_out);
    tcase_add_test(tests, an_include_cycle_lists_its_members);
    tcase_add_test(tests, an_unreadable_file_is_named);
    return tests;
}
