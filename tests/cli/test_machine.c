/* What the command learns about its machine, and the profile that it builds on that. */
#include "core/base/cgroup.h"
#include "tests/cli/command.h"

#include <sched.h>
#include <stdlib.h>

#define TREE "sys/fs/cgroup/"

static const struct {
    const char *membership;
    const char *files[4][2];
    double cores;
    double bytes;
} layouts[] = {
    {"0::/\n",
     {{TREE "cpu.max", "max 100000\n"}, {TREE "memory.max", "max\n"}},
     INFINITY,
     INFINITY},
    /* An ancestor is stricter about one thing, and the group itself about the other. */
    {"0::/jobs/a:b\n",
     {{TREE "jobs/cpu.max", "150000 100000\n"},
      {TREE "jobs/a:b/cpu.max", "200000 50000\n"},
      {TREE "jobs/memory.max", "9000\n"},
      {TREE "jobs/a:b/memory.max", "4096\n"}},
     1.5,
     4096},
    /* Version 1 in a container, whose group is the top of the tree. */
    {"5:cpuset:/other\n4:cpu,cpuacct:/docker/1f\n3:memory:/docker/1f\n0::/\n",
     {{TREE "cpu/cpu.cfs_quota_us", "50000\n"},
      {TREE "cpu/cpu.cfs_period_us", "100000\n"},
      {TREE "memory/memory.limit_in_bytes", "8192\n"}},
     0.5,
     8192},
    {"5:cpuset:/other\n4:cpuacct,cpu:/\n",
     {{TREE "cpu/cpu.cfs_quota_us", "-1\n"},
      {TREE "cpu/cpu.cfs_period_us", "100000\n"},
      {TREE "cpu/other/cpu.cfs_quota_us", "1000\n"},
      {TREE "cpu/other/cpu.cfs_period_us", "100000\n"}},
     INFINITY,
     INFINITY},
    {"nonsense\n1:\n0::/\n",
     {{TREE "cpu.max", "5 0"}, {TREE "memory.max", ""}},
     INFINITY,
     INFINITY},
};

START_TEST(cgroup_limits_are_found) {
    scratch_text("proc/self/cgroup", layouts[_i].membership);
    for (int i = 0; i < 4 && layouts[_i].files[i][0]; i++) {
        scratch_text(layouts[_i].files[i][0], layouts[_i].files[i][1]);
    }
    ck_assert(cgroup_cores(scratch_path(".")) == layouts[_i].cores);
    ck_assert(cgroup_bytes(scratch_path(".")) == layouts[_i].bytes);
}
END_TEST

static double figure(const outcome *ended, const char *key) {
    json_t *result = json_loads(ended->output, 0, NULL);
    ck_assert_msg(json_is_number(json_object_get(result, key)), "%s", ended->errors);
    double value = json_number_value(json_object_get(result, key));
    json_decref(result);
    return value;
}

START_TEST(affinity_sets_the_threads) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    ck_assert_int_eq(sched_setaffinity(0, sizeof one, &one), 0);
    scratch_text("a.graph", "input x f32[1]\noutput y = -x\n");
    outcome ended = run_command("oprun bench a.graph --json --steps 1");
    ck_assert(figure(&ended, "threads") == 1);
}
END_TEST

/* Only arithmetic on the printed figures is tested, never how large they are. */
START_TEST(a_profile_sets_nodes_against_their_floors) {
    scratch_text("a.graph", "input x f32[256, 512]\n"
                            "param weight f32[384, 512] = 1\n"
                            "output y = -fc(x, weight)\n");
    outcome ended = run_command("oprun bench a.graph --json --steps 2 --profile");
    double least = 2.0 * 256 * 512 * 384 / figure(&ended, "peak_gflops") / 1e6;
    char *line = strstr(ended.errors, "floor ms");
    double previous = INFINITY;
    for (int row = 0; row < 2; row++) {
        ck_assert_ptr_nonnull(line);
        double gap = strtod(strchr(line, '\n'), &line);
        double time = strtod(line, &line);
        double floor = strtod(line, &line);
        ck_assert(gap <= previous && time >= 0);
        ck_assert_double_eq_tol(gap, time - floor, 2e-4);
        const char *product = strstr(line, " fc ");
        if (product && product < strchr(line, '\n')) {
            ck_assert_double_ge(floor, least * 0.999 - 1e-4);
        }
        previous = gap;
    }
    ASSERT_CONTAINS(ended.errors, " fc ");
}
END_TEST

Suite *test_suite(void) {
    TCase *tests = tcase_create("machine");
    tcase_set_timeout(tests, 60);
    tcase_add_loop_test(tests, cgroup_limits_are_found, 0, sizeof layouts / sizeof *layouts);
    tcase_add_test(tests, affinity_sets_the_threads);
    tcase_add_test(tests, a_profile_sets_nodes_against_their_floors);
    Suite *suite = suite_create("machine");
    suite_add_tcase(suite, tests);
    return suite;
}
