/* sgd and swa: what a fixture of one step cannot show. */
#include "tests/ops/harness/harness.h"

#include "core/plugin/attrs.h"

#include <float.h>

static op_job sgd_job(const char *attrs, const char *shape, uint64_t seed) {
    return (op_job){.op = "sgd",
                    .attrs = attrs,
                    .inputs = {tensor_random(shape, -1, 1, &seed),
                               tensor_random(shape, -1, 1, &seed), TENSOR("f32[]", 0.125),
                               tensor_random(shape, -1, 1, &seed)},
                    .outputs = 3};
}

static op_job swa_job(const oprun_tensor *weight, const oprun_tensor *average, double count) {
    return (op_job){.op = "swa", .inputs = {weight, average, TENSOR("i64[]", count)}, .outputs = 3};
}

static const char *const sgd_settings[] = {
    "{}",
    "{\"momentum\": 0.9, \"decay\": 0.01}",
    "{\"momentum\": 0.5, \"nesterov\": true}",
};

START_TEST(sgd_kernels_agree_across_tasks) {
    op_job job = sgd_job(sgd_settings[_i], "f32[33001]", 1);
    assert_variants_agree(&job, 3e-7);
}
END_TEST

START_TEST(swa_kernels_agree_across_tasks) {
    uint64_t seed = 2;
    op_job job = swa_job(tensor_random("f32[33001]", -1, 1, &seed),
                         tensor_random("f32[33001]", -1, 1, &seed), _i * 6);
    assert_variants_agree(&job, 3e-7);
}
END_TEST

static void run_in_order(const oprun_call *call, int64_t count, oprun_task task, void *context) {
    (void)call;
    for (int64_t index = 0; index < count; index++) {
        task(context, index, NULL);
    }
}

/* Calls a kernel as a training step does, with each output on top of the input that it updates. */
static void assert_same_in_place(const op_job *job, const op_variant *variant) {
    oprun_error error;
    op_result expected = op_run(job, variant);
    test_runtime *runtime = test_runtime_start((test_runtime_options){.isa = variant->isa});
    const loaded_op *op = registry_op(runtime->plugins, job->op);
    const list *kernels = registry_kernels(runtime->plugins, job->op);
    const loaded_kernel *kernel = kernels->items[variant->reference ? kernels->count - 1 : 0];

    const oprun_tensor *inputs[OP_MAX_PORTS] = {0};
    const oprun_tensor *outputs[OP_MAX_PORTS] = {0};
    for (int32_t index = 0; index < op->input_count; index++) {
        const oprun_tensor *input = job->inputs[index];
        inputs[index] = input ? tensor_as(input, input->type) : NULL;
    }
    for (int32_t index = 0; index < op->output_count; index++) {
        outputs[index] = inputs[op_input_named(op, op->about.outputs[index].updates)];
    }
    pool owner = {0};
    oprun_node node = {.op = &op->about, .input_count = op->input_count, .inputs = inputs};
    oprun_call call = {
        .node = &node, .inputs = inputs, .outputs = outputs, .parallel_for = run_in_order};
    json_t *attrs = json_loads(job->attrs ? job->attrs : "{}", 0, NULL);
    ASSERT_OK(attrs_parse(&owner, op->about.attrs, attrs, &call.attrs, &error));
    ASSERT_OK(kernel->about.run(&call, &error));
    for (int32_t index = 0; index < op->output_count; index++) {
        assert_same_bits(outputs[index], expected.outputs[index], op->about.outputs[index].name);
    }
    json_decref(attrs);
    pool_clear(&owner);
    test_runtime_stop(runtime);
}

START_TEST(updates_give_the_same_bits_in_place) {
    op_job sgd = sgd_job(sgd_settings[_i], "f32[16421]", 3);
    op_job swa = swa_job(sgd.inputs[0], sgd.inputs[1], _i);
    EACH_VARIANT (variant) {
        assert_same_in_place(&sgd, variant);
        assert_same_in_place(&swa, variant);
    }
}
END_TEST

START_TEST(a_fading_velocity_is_flushed_but_nan_is_not) {
    op_job job = sgd_job("{'momentum': 0.5}", "f32[5]", 4);
    job.inputs[1] = tensor_new("f32[5]");
    job.inputs[3] = TENSOR("f32[5]", FLT_MIN, -FLT_MIN, 4 * FLT_TRUE_MIN, 2 * FLT_MIN, NAN);
    EACH_VARIANT (variant) {
        assert_close(op_run(&job, variant).outputs[1], TENSOR("f32[5]", 0, 0, 0, FLT_MIN, NAN), 0,
                     0, "velocity");
    }
}
END_TEST

START_TEST(weights_of_any_float_type_take_an_f32_rate) {
    const char *shape = (const char *const[]){"f64[2]", "f16[2]", "bf16[2]"}[_i];
    op_job job = sgd_job("{'momentum': 0.5}", shape, 5);
    job.inputs[0] = TENSOR(shape, 1, 2);
    job.inputs[1] = TENSOR(shape, 2, -4);
    job.inputs[3] = TENSOR(shape, 4, 0);
    op_result result = op_run(&job, OP_FAST);
    assert_same_bits(result.outputs[0], TENSOR(shape, 0.5, 2.5), "weight");
    assert_same_bits(result.outputs[1], TENSOR(shape, 4, -4), "velocity");
}
END_TEST

START_TEST(sgd_refuses_bad_settings) {
    const char *const refusals[][2] = {
        {"{'momentum': -0.1}", "momentum is -0.1"}, {"{'momentum': 9}", "momentum is 9"},
        {"{'momentum': 'nan'}", "momentum is nan"}, {"{'decay': -1}", "decay is -1"},
        {"{'decay': 'inf'}", "decay is inf"},       {"{'nesterov': true}", "nesterov needs"},
    };
    for (size_t index = 0; index < sizeof refusals / sizeof *refusals; index++) {
        op_job job = sgd_job(refusals[index][0], "f32[3]", 6);
        assert_refused(&job, refusals[index][1]);
    }
    op_job job = sgd_job(NULL, "f32[3]", 6);
    job.inputs[2] = TENSOR("f32[]", -0.5);
    assert_refused(&job, "rate is -0.5");
    job.inputs[2] = TENSOR("f32[]", INFINITY);
    assert_refused(&job, "rate is inf");
    job.inputs[2] = tensor_new("f32[3]");
    assert_refused(&job, "rate is f32[3]");
    job.inputs[1] = tensor_new("f32[3,1]");
    assert_refused(&job, "gradient is f32[3,1]");
}
END_TEST

START_TEST(swa_takes_the_first_weight_exactly) {
    const oprun_tensor *weight = TENSOR("f32[4]", 1e-30, -0.0, 0.1, FLT_TRUE_MIN);
    op_job job = swa_job(weight, TENSOR("f32[4]", 1e30, 1, NAN, INFINITY), 0);
    EACH_VARIANT (variant) {
        assert_same_bits(op_run(&job, variant).outputs[0], weight, "average");
    }
}
END_TEST

START_TEST(swa_is_the_running_mean) {
    const double weights[] = {1, 2, 6};
    EACH_VARIANT (variant) {
        op_job job = swa_job(NULL, tensor_new("f32[2]"), 0);
        for (int index = 0; index < 3; index++) {
            job.inputs[0] = TENSOR("f32[2]", weights[index], index == 0 ? -3e38 : 3e38);
            op_result result = op_run(&job, variant);
            job.inputs[1] = result.outputs[0];
            job.inputs[2] = result.outputs[1];
        }
        assert_close(job.inputs[1], TENSOR("f32[2]", 3, 1e38), 1e-7, 0, "average");
        assert_same_bits(job.inputs[2], TENSOR("i64[]", 3), "count");
    }
}
END_TEST

START_TEST(swa_refuses_a_damaged_state) {
    op_job job = swa_job(tensor_new("f32[3]"), tensor_new("f32[3]"), -1);
    assert_refused(&job, "count is -1");
    job.inputs[2] = TENSOR("i64[]", INFINITY);
    assert_refused(&job, "count is 9223372036854775807");
    job.inputs[2] = tensor_new("i64[0]");
    assert_refused(&job, "count is i64[0]");
    job.inputs[1] = tensor_new("f32[4]");
    assert_refused(&job, "average is f32[4]");
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("updates");
    TCase *tests = tcase_create("updates");
    tcase_add_loop_test(tests, sgd_kernels_agree_across_tasks, 0, 3);
    tcase_add_loop_test(tests, swa_kernels_agree_across_tasks, 0, 2);
    tcase_add_loop_test(tests, updates_give_the_same_bits_in_place, 0, 3);
    tcase_add_test(tests, a_fading_velocity_is_flushed_but_nan_is_not);
    tcase_add_loop_test(tests, weights_of_any_float_type_take_an_f32_rate, 0, 3);
    tcase_add_test(tests, sgd_refuses_bad_settings);
    tcase_add_test(tests, swa_takes_the_first_weight_exactly);
    tcase_add_test(tests, swa_is_the_running_mean);
    tcase_add_test(tests, swa_refuses_a_damaged_state);
    suite_add_tcase(suite, tests);
    return suite;
}
