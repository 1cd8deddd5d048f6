/* The harness must catch what it claims to, so here it meets a kernel with each fault. */
#include "tests/ops/harness/harness.h"

#include "plugins/kit/isa.h"

#include <stdlib.h>

enum {
    NO_FAULT,
    SKIPS_AN_ELEMENT,
    READS_OLD_WORKSPACE,
    READS_OLD_SCRATCH,
    ANNOUNCES_PART,
    ANNOUNCES_TWICE,
    ANNOUNCES_EARLY,
    ANNOUNCES_BEYOND,
    WRONG_GRADIENT,
};

static oprun_status shape(const oprun_node *node, oprun_tensor *const *outputs,
                          oprun_error *error) {
    (void)error;
    oprun_like(outputs[0], node->inputs[0]);
    return OPRUN_OK;
}

static oprun_status gradient(oprun_builder *builder, const oprun_node *node,
                             const oprun_tensor *const *output_gradients,
                             const oprun_tensor **out_input_gradients, oprun_error *error) {
    (void)error;
    out_input_gradients[0] = node->attrs[0].integer == WRONG_GRADIENT
                                 ? output_gradients[0]
                                 : OPRUN_EMIT(builder, "twice", node, output_gradients[0]);
    return OPRUN_OK;
}

static bool query(const oprun_node *node, oprun_needs *out_needs) {
    (void)node;
    out_needs->workspace_bytes = sizeof(float);
    out_needs->scratch_bytes = sizeof(float);
    return true;
}

static void read_scratch(void *context, int64_t index, void *scratch) {
    (void)index;
    *(float *)context = *(const float *)scratch;
}

static oprun_status run(const oprun_call *call, oprun_error *error) {
    (void)error;
    int64_t fault = call->attrs[0].integer;
    int64_t count = oprun_count(call->outputs[0]);
    float old = fault == READS_OLD_WORKSPACE ? *(const float *)call->workspace : 0;
    if (fault == READS_OLD_SCRATCH) {
        call->parallel_for(call, 1, read_scratch, &old);
    }
    if (fault == ANNOUNCES_EARLY || fault == ANNOUNCES_TWICE) {
        oprun_wrote(call, 0, 0, count);
    }
    for (int64_t index = fault == SKIPS_AN_ELEMENT; index < count; index++) {
        oprun_store(call->outputs[0], index, 2 * oprun_load(call->inputs[0], index) + 0 * old);
    }
    if (fault != ANNOUNCES_EARLY) {
        oprun_wrote(call, 0, fault == ANNOUNCES_BEYOND, count - (fault == ANNOUNCES_PART));
    }
    return OPRUN_OK;
}

static const oprun_op twice_op = {
    .size = sizeof(oprun_op),
    .name = "twice",
    .help = "2 * x, with a fault",
    .inputs = (const oprun_port[]){{.name = "x"}, {0}},
    .outputs = (const oprun_port[]){{.name = "y"}, {0}},
    .attrs = (const oprun_attr[]){{.name = "fault", .type = OPRUN_ATTR_INT}, {0}},
    .shape = shape,
    .gradient = gradient,
};

static const oprun_kernel twice_kernel = {KIT_REFERENCE_KERNEL("twice"), .query = query,
                                          .run = run};

static const oprun_plugin faulty_plugin = {
    .size = sizeof(oprun_plugin),
    .abi = OPRUN_ABI,
    .name = "faulty",
    .ops = (const oprun_op *const[]){&twice_op, NULL},
    .kernels = (const oprun_kernel *const[]){&twice_kernel, NULL},
};

static op_job job_with(int fault) {
    return (op_job){.op = "twice",
                    .attrs = text_of("{'fault': %d}", fault),
                    .inputs = {TENSOR("f32[1,2,2]", 1, 2, 3, 4)},
                    .plugin = &faulty_plugin};
}

START_TEST(a_sound_kernel_passes) {
    op_job job = job_with(NO_FAULT);
    job.gradients = 1;
    job.upstream = TENSOR("f32[1,2,2]", 5, 6, 7, 8);
    EACH_VARIANT (variant) {
        op_result result = op_run(&job, variant);
        assert_same_bits(result.outputs[0], TENSOR("f32[1,2,2]", 2, 4, 6, 8), "y");
        assert_same_bits(result.gradients[0], TENSOR("f32[1,2,2]", 10, 12, 14, 16), "gradient");
    }
    assert_finite_differences(&job);
}
END_TEST

START_TEST(old_contents_show_as_nan) {
    op_job job = job_with(_i);
    ck_assert(isnan(oprun_load(op_run(&job, OP_FAST).outputs[0], 0)));
}
END_TEST

START_TEST(false_announcements_are_faults) {
    const char *const messages[] = {[ANNOUNCES_PART] = "element 3 of output 0, f32[1,2,2], was not",
                                    [ANNOUNCES_TWICE] = "more than once",
                                    [ANNOUNCES_EARLY] = "changed after",
                                    [ANNOUNCES_BEYOND] = "outside"};
    oprun_error error;
    op_result result;
    op_job job = job_with(_i);
    ASSERT_FAILS(op_try(&job, OP_FAST, &result, &error), OPRUN_FAULT, messages[_i]);
}
END_TEST

/* Each of these must end its test as a failed assertion does. */
START_TEST(an_assertion_fails) {
    const oprun_tensor *one = TENSOR("f32[1]", 1);
    op_job job = job_with(WRONG_GRADIENT);
    job.gradients = 1;
    switch (_i) {
    case 0:
        assert_close(TENSOR("f32[1]", NAN), one, 1, 1, "NaN");
        break;
    case 1:
        assert_close(one, TENSOR("f32[1]", INFINITY), 1, 1, "inf");
        break;
    case 2:
        assert_close(one, TENSOR("f32[1]", 1.001), 1e-4, 1e-4, "a near miss");
        break;
    case 3:
        assert_close(one, TENSOR("f32[1,1]", 1), 1, 1, "another shape");
        break;
    case 4:
        assert_same_bits(TENSOR("f32[1]", 0), TENSOR("f32[1]", -0.0), "a sign");
        break;
    default:
        assert_finite_differences(&job);
        break;
    }
}
END_TEST

START_TEST(assertions_can_fail) {
    const char *const messages[] = {"is nan, not 1", "is 1, not inf", "a near miss",
                                    "not f32[1,1]",  "the bits of",   "finite differences give"};
    Suite *suite = suite_create("inner");
    TCase *tests = tcase_create("inner");
    tcase_add_loop_test(tests, an_assertion_fails, _i, _i + 1);
    suite_add_tcase(suite, tests);
    SRunner *runner = srunner_create(suite);
    srunner_run(runner, "inner", "inner", CK_SILENT);
    TestResult **failures = srunner_failures(runner);
    const char *message =
        srunner_ntests_failed(runner) == 1 ? text_of("%s", tr_msg(failures[0])) : "passed";
    free(failures);
    srunner_free(runner);
    ASSERT_CONTAINS(message, messages[_i]);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("op harness");
    TCase *tests = tcase_create("harness");
    tcase_add_test(tests, a_sound_kernel_passes);
    tcase_add_loop_test(tests, old_contents_show_as_nan, SKIPS_AN_ELEMENT, ANNOUNCES_PART);
    tcase_add_loop_test(tests, false_announcements_are_faults, ANNOUNCES_PART, WRONG_GRADIENT);
    tcase_add_loop_test(tests, assertions_can_fail, 0, 6);
    suite_add_tcase(suite, tests);
    return suite;
}
