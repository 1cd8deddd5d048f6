#include "tests/core/suites.h"

#include <fenv.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

/* Each test has a process of its own, so the probes may keep their findings here. */
static atomic_int arrived;
static atomic_int visits[1000];
static pthread_t loop_thread;
static char trace[256];

/* Waits until two have come. The limit only turns a hang into a failure. */
static bool meet(void) {
    atomic_fetch_add(&arrived, 1);
    for (int waited = 0; atomic_load(&arrived) < 2 && waited < 60000; waited++) {
        usleep(1000);
    }
    return atomic_load(&arrived) >= 2;
}

static void visit(void *context, int64_t index, void *scratch) {
    memset(scratch, 1, 256); /* a race, for ThreadSanitizer, if two tasks shared it */
    if (context && index < 2 && !meet()) {
        return;
    }
    atomic_fetch_add(&visits[index], 1);
}

static oprun_status probe_run(const oprun_call *call, oprun_error *error) {
    const char *does = call->attrs[0].text;
    oprun_store(call->outputs[0], 0, fegetround() == FE_TONEAREST);
    if (pthread_equal(pthread_self(), loop_thread)) {
        return oprun_fail(error, OPRUN_FAILED, "it ran on the loop's thread");
    }
    if (strstr(does, "meet") && !meet()) {
        return oprun_fail(error, OPRUN_FAILED, "it ran alone");
    }
    if (strstr(does, "late")) {
        usleep(20000);
    }
    if (strstr(does, "split")) {
        call->parallel_for(call, 1000, visit, strstr(does, "together") ? visits : NULL);
    }
    if (strstr(does, "notice")) {
        call->notice(call, "how odd");
    }
    return strstr(does, "fail") ? oprun_fail(error, OPRUN_INVALID, "as asked") : OPRUN_OK;
}

static oprun_status probe_shape(const oprun_node *node, oprun_tensor *const *outputs,
                                oprun_error *error) {
    (void)node;
    (void)error;
    outputs[0]->type = OPRUN_F32;
    return OPRUN_OK;
}

static bool probe_query(const oprun_node *node, oprun_needs *out_needs) {
    (void)node;
    out_needs->scratch_bytes = 256;
    return true;
}

static const oprun_op probe_op = {
    sizeof probe_op,
    .name = "probe",
    .inputs = (const oprun_port[]){{"after", .flags = OPRUN_PORT_OPTIONAL}, {0}},
    .outputs = (const oprun_port[]){{.name = "y"}, {0}},
    .attrs = (const oprun_attr[]){{"does", OPRUN_ATTR_TEXT, .fallback = "\"\""}, {0}},
    .shape = probe_shape,
};
static const oprun_kernel probe_kernel = {sizeof probe_kernel, .op = "probe", .name = "probe",
                                          .query = probe_query, .run = probe_run};
static const oprun_plugin probes = {sizeof probes, OPRUN_ABI, "probes",
                                    .ops = (const oprun_op *const[]){&probe_op, NULL},
                                    .kernels = (const oprun_kernel *const[]){&probe_kernel, NULL}};

/* Runs two chains of three probes, whose middle ones do what is asked. */
static oprun_status run_branches(test_runtime *runtime, const char *left, const char *right,
                                 int times, oprun_error *error) {
    const char *chains[2];
    for (int i = 0; i < 2; i++) {
        chains[i] = text_of(
            "{'op': 'probe', 'outputs': ['a%d']},"
            "{'op': 'probe', 'inputs': ['a%d'], 'outputs': ['b%d'], 'attrs': {'does': '%s'}},"
            "{'op': 'probe', 'inputs': ['b%d'], 'outputs': ['c%d']}",
            i, i, i, i ? right : left, i, i);
    }
    loop_thread = pthread_self();
    session *run = start_session(
        runtime, model_from_json(text_of("{'nodes': [%s, %s]}", chains[0], chains[1])), 0);
    session_request request = {.outputs = (const char *[]){"c0", "c1"}, .output_count = 2};
    plan *work;
    oprun_status status = session_plan(run, &request, &work, error);
    for (int i = 0; status == OPRUN_OK && i < times; i++) {
        status = session_run(run, work, NULL, error);
    }
    ck_assert(status != OPRUN_OK || oprun_load(plan_result(work, 1), 0) == 1);
    stop_session(run);
    return status;
}

static test_runtime *start_probes(int32_t threads, uint64_t shuffle_seed) {
    return test_runtime_start(
        (test_runtime_options){.threads = threads, .shuffle_seed = shuffle_seed, .extra = &probes});
}

START_TEST(two_branches_overlap) {
    oprun_error error;
    test_runtime *runtime = start_probes(2, 0);
    ASSERT_OK(run_branches(runtime, "meet", "meet", 1, &error));
    test_runtime_stop(runtime);
}
END_TEST

/* "late" lets the other lane fall asleep first. */
START_TEST(an_idle_lane_helps_with_parallel_for) {
    oprun_error error;
    test_runtime *runtime = start_probes(2, 0);
    ASSERT_OK(run_branches(runtime, "late split together", "", 1, &error));
    for (int i = 0; i < 1000; i++) {
        ck_assert_int_eq(atomic_load(&visits[i]), 1);
    }
    test_runtime_stop(runtime);
}
END_TEST

START_TEST(each_index_runs_once_also_on_a_pool_of_one) {
    oprun_error error;
    setenv("UV_THREADPOOL_SIZE", _i == 0 ? "1" : "10", 1);
    test_runtime *runtime = start_probes(8, 0);
    ASSERT_OK(run_branches(runtime, "split", "split", 200, &error));
    for (int i = 0; i < 1000; i++) {
        ck_assert_int_eq(atomic_load(&visits[i]), 400);
    }
    test_runtime_stop(runtime);
}
END_TEST

static void count_chore(void *context) {
    *(int *)context += pthread_equal(pthread_self(), loop_thread) ? 1000 : 1;
}

START_TEST(a_chore_runs_once_within_the_next_run) {
    oprun_error error;
    int counts[2] = {0};
    executor_chore chores[] = {{count_chore, &counts[0]}, {count_chore, &counts[1]}};
    test_runtime *runtime = start_probes(1 + _i, 0);
    ck_assert(executor_add_chore(runtime->runner, &chores[1]));
    ck_assert(!executor_add_chore(runtime->runner, &chores[0]));
    ck_assert(!executor_withdraw_chore(runtime->runner, &chores[0]));
    ck_assert(executor_withdraw_chore(runtime->runner, &chores[1]));
    ck_assert(executor_add_chore(runtime->runner, &chores[0]));
    ASSERT_OK(run_branches(runtime, "", "", 3, &error));
    ck_assert(!executor_withdraw_chore(runtime->runner, &chores[0]));
    ck_assert_int_eq(counts[0], 1);
    ck_assert_int_eq(counts[1], 0);
    test_runtime_stop(runtime);
}
END_TEST

static void arrive(uv_work_t *work) {
    (void)work;
    atomic_fetch_add(&arrived, 1);
}

/* The only thread of the pool is a lane's, and runs follow each other until it has given way. */
START_TEST(lingering_lanes_let_other_work_through) {
    oprun_error error;
    setenv("UV_THREADPOOL_SIZE", "1", 1);
    test_runtime *runtime = start_probes(1, 0);
    session *run = start_session(
        runtime, model_from_json("{'nodes': [{'op': 'probe', 'outputs': ['y']}]}"), 0);
    session_request request = {.outputs = (const char *[]){"y"}, .output_count = 1};
    plan *work;
    uv_work_t other;
    ASSERT_OK(session_plan(run, &request, &work, &error));
    ASSERT_OK(session_run(run, work, NULL, &error));
    ck_assert_int_eq(uv_queue_work(&runtime->loop, &other, arrive, NULL), 0);
    while (atomic_load(&arrived) == 0) {
        ASSERT_OK(session_run(run, work, NULL, &error));
    }
    ck_assert_int_eq(uv_run(&runtime->loop, UV_RUN_DEFAULT), 0); /* nothing keeps it alive */
    ASSERT_OK(session_run(run, work, NULL, &error));
    stop_session(run);
    test_runtime_stop(runtime);
}
END_TEST

START_TEST(the_first_failure_in_graph_order_is_reported) {
    oprun_error error;
    test_runtime *runtime = start_probes(1 + _i % 3, (uint64_t)_i);
    ASSERT_FAILS(run_branches(runtime, "late fail", "fail", 1, &error), OPRUN_INVALID,
                 "node 'b0' (probe): as asked");
    ASSERT_OK(run_branches(runtime, "", "", 1, &error));
    test_runtime_stop(runtime);
}
END_TEST

/* Pool threads inherit the mode of the thread that starts them. */
START_TEST(kernels_get_the_default_fp_mode) {
    oprun_error error;
    test_runtime *runtime = start_probes(2, 0);
    fesetround(FE_UPWARD);
    ASSERT_OK(run_branches(runtime, "", "", 1, &error));
    ck_assert_int_eq(fegetround(), FE_UPWARD);
    test_runtime_stop(runtime);
}
END_TEST

START_TEST(notices_are_shown_once_and_counted) {
    oprun_error error;
    test_runtime *runtime = start_probes(2, 0);
    ASSERT_OK(run_branches(runtime, "notice", "", 5, &error));
    ck_assert_str_eq(runtime->notices,
                     "node 'b0' (probe): how odd\nnode 'b0' (probe) gave 5 notices in all\n");
    test_runtime_stop(runtime);
}
END_TEST

static oprun_status add_to_trace(const void *name, char sign) {
    size_t used = strlen(trace);
    snprintf(trace + used, sizeof trace - used, "%c%s", sign, (const char *)name);
    return OPRUN_OK;
}

static oprun_status trace_before(void *instance, const oprun_call *call, oprun_error *error) {
    (void)error;
    return strcmp(call->node->name, "b1") == 0 ? add_to_trace(instance, '<') : OPRUN_OK;
}

static oprun_status trace_after(void *instance, const oprun_call *call, oprun_error *error) {
    (void)error;
    return strcmp(call->node->name, "b1") == 0 ? add_to_trace(instance, '>') : OPRUN_OK;
}

static oprun_status trace_init(const oprun_host *host, const char *options, void **out_instance,
                               oprun_error *error) {
    (void)host;
    (void)error;
    *out_instance = (void *)options;
    return OPRUN_OK;
}

START_TEST(interposers_nest_and_only_requested_ones_run) {
    oprun_error error;
    static const oprun_interposer hooks = {sizeof hooks, .before_node = trace_before,
                                           .after_node = trace_after};
    static const oprun_extension extensions[] = {
        {"future/9", NULL}, {OPRUN_INTERPOSER, &hooks}, {0}};
    static const char *const options[] = {"outer", NULL, "inner"};
    test_runtime *runtime = start_probes(2, 0);
    for (int i = 0; i < 3; i++) {
        oprun_plugin tracer = {sizeof tracer, OPRUN_ABI, text_of("tracer%d", i),
                               .extensions = extensions, .init = trace_init};
        ASSERT_OK(registry_add(runtime->plugins, &tracer, "test", options[i], &error));
    }
    ASSERT_OK(run_branches(runtime, "", "", 1, &error));
    ck_assert_str_eq(trace, "<outer<inner>inner>outer");
    test_runtime_stop(runtime);
}
END_TEST

TCase *executor_tests(void) {
    TCase *tests = tcase_create("executor");
    tcase_add_test(tests, two_branches_overlap);
    tcase_add_test(tests, an_idle_lane_helps_with_parallel_for);
    tcase_add_loop_test(tests, each_index_runs_once_also_on_a_pool_of_one, 0, 2);
    tcase_add_loop_test(tests, a_chore_runs_once_within_the_next_run, 0, 2);
    tcase_add_test(tests, lingering_lanes_let_other_work_through);
    tcase_add_loop_test(tests, the_first_failure_in_graph_order_is_reported, 0, 6);
    tcase_add_test(tests, kernels_get_the_default_fp_mode);
    tcase_add_test(tests, notices_are_shown_once_and_counted);
    tcase_add_test(tests, interposers_nest_and_only_requested_ones_run);
    return tests;
}
