/* Every kernel, given PyTorch's gradients for 50 steps, must end where PyTorch did. */
#include "tests/ops/harness/stepper.h"
#include "tests/optimizers/expected.h"

static const oprun_tensor *row_of(const oprun_tensor *series, const char *shape, int64_t row) {
    oprun_tensor *part = tensor_new(shape);
    memcpy(part->data, (char *)series->data + row * oprun_bytes(part), oprun_bytes(part));
    return part;
}

static op_job job_of(const json_t *run) {
    return (op_job){.op = json_text_at(run, "op"), .attrs = json_text_at(run, "attrs")};
}

static void follow_optimizer(const json_t *run, const op_variant *variant) {
    op_job job = job_of(run);
    bool is_sparse = json_is_true(json_object_get(run, "sparse"));
    optimizer_inputs(&job, given("start"), 0.03125);
    stepper steps;
    stepper_start(&job, variant, &steps);
    for (int step = 0; step < STEPS; step++) {
        steps.inputs[1] = row_of(given("gradients"), "f32[4,19]", step);
        steps.inputs[steps.node.input_count - 1] =
            is_sparse ? row_of(given("ids"), "i64[4]", step) : NULL;
        stepper_step(&steps);
    }
    ck_assert_ptr_nonnull(expected_result(run, "weight"));
    for (int32_t index = 0; index < steps.node.output_count; index++) {
        const char *name = steps.node.op->outputs[index].updates;
        const oprun_tensor *wanted =
            strcmp(name, "step") == 0 ? TENSOR("i64[]", STEPS) : expected_result(run, name);
        if (wanted) {
            assert_close(
                steps.outputs[index], wanted, 3e-6, 3e-6,
                text_of("%s of %s %s %s", name, is_sparse ? "sparse" : "dense", job.op, job.attrs));
        }
    }
    stepper_stop(&steps);
}

START_TEST(optimizers_follow_pytorch) {
    const json_t *runs = expected_runs("optimizer");
    EACH_VARIANT (variant) {
        for (size_t index = 0; !variant->staged && index < json_array_size(runs); index++) {
            follow_optimizer(json_array_get(runs, index), variant);
        }
    }
}
END_TEST

/* Backwards, since the rate may depend on nothing but the step. */
static void follow_schedule(op_job job, double rate, const oprun_tensor *wanted) {
    job.inputs[0] = TENSOR("f32[]", rate);
    oprun_tensor *rates = tensor_new(oprun_shape(wanted).text);
    stepper steps;
    stepper_start(&job, OP_FAST, &steps);
    steps.clock.steps_per_epoch = STEPS_PER_EPOCH;
    for (int64_t step = oprun_count(wanted) - 1; step >= 0; step--) {
        steps.clock.step = step;
        stepper_step(&steps);
        oprun_store(rates, step, oprun_load(steps.outputs[0], 0));
    }
    assert_close(rates, wanted, 3e-7, 0, text_of("%s %s", job.op, job.attrs));
    stepper_stop(&steps);
}

START_TEST(schedules_follow_pytorch) {
    const json_t *runs = expected_runs("schedule");
    for (size_t index = 0; index < json_array_size(runs); index++) {
        const json_t *run = json_array_get(runs, index);
        follow_schedule(job_of(run), 0.03125, expected_result(run, "rates"));
    }
}
END_TEST

START_TEST(a_cosine_stays_at_its_end) {
    follow_schedule((op_job){.op = "cosine", .attrs = "{'steps': 4}"}, 0.1,
                    TENSOR("f32[7]", 0.1, 0.08535534, 0.05, 0.01464466, 0, 0, 0));
}
END_TEST

START_TEST(schedules_refuse_bad_settings) {
    static const char *const cases[][3] = {
        {"cosine", "{}", "give a length"},
        {"cosine", "{'steps': -4}", "steps is -4"},
        {"cosine", "{'epochs': 'nan'}", "epochs is nan"},
        {"cosine", "{'epochs': 2}", "no training data"},
        {"warmup", "{'per_epoch': true}", "no training data"},
        {"warmup", "{'start_step': -1}", "start_step is -1"},
        {"multiplicative", "{'steps': 1, 'factor': -2}", "factor is -2"},
        {"swalr", "{'swa_rate': 'inf'}", "swa_rate is inf"},
        {"piecewise", "{'boundaries': [1, 2], 'values': [1, 2]}", "need 3 values, not 2"},
        {"piecewise", "{'boundaries': [2, 2], 'values': [1, 2, 3]}", "boundaries[1] is 2"},
        {"piecewise", "{'boundaries': [2], 'values': [1, -2]}", "values[1] is -2"},
        {"piecewise", "{'boundaries': [], 'values': [1], 'unit': 'epochs'}", "no training data"},
    };
    oprun_error error;
    op_result result;
    for (size_t index = 0; index < sizeof cases / sizeof *cases; index++) {
        op_job job = {.op = cases[index][0], .attrs = cases[index][1]};
        job.inputs[0] = strcmp(job.op, "piecewise") == 0 ? NULL : TENSOR("f32[]", 1);
        ASSERT_FAILS(op_try(&job, OP_FAST, &result, &error), OPRUN_INVALID, cases[index][2]);
    }
}
END_TEST

START_TEST(averagers_follow_pytorch) {
    const json_t *runs = expected_runs("averager");
    EACH_VARIANT (variant) {
        for (size_t index = 0; !variant->staged && index < json_array_size(runs); index++) {
            const json_t *run = json_array_get(runs, index);
            op_job job = job_of(run);
            job.inputs[1] = given("start");
            job.inputs[2] = tensor_new("i64[]");
            stepper steps;
            stepper_start(&job, variant, &steps);
            for (int step = 0; step < STEPS; step++) {
                steps.inputs[0] = row_of(given("gradients"), "f32[4,19]", step);
                stepper_step(&steps);
            }
            assert_close(steps.outputs[0], expected_result(run, "average"), 1e-6, 1e-6, job.op);
            assert_same_bits(steps.outputs[1], TENSOR("i64[]", STEPS), "count");
            stepper_stop(&steps);
        }
    }
}
END_TEST

TCase *steps_tests(void) {
    TCase *tests = tcase_create("steps");
    tcase_add_test(tests, optimizers_follow_pytorch);
    tcase_add_test(tests, schedules_follow_pytorch);
    tcase_add_test(tests, a_cosine_stays_at_its_end);
    tcase_add_test(tests, schedules_refuse_bad_settings);
    tcase_add_test(tests, averagers_follow_pytorch);
    return tests;
}
