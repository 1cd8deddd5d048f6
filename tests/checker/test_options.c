/* What --check=LIST takes. */
#include "tests/checker/findings.h"

#define NET "net.graph " PLANTED
#define RUN_NET "rm -rf o; oprun " NET " --out o "

/* tanh makes the inf harmless, so the gate lets it pass and only the checker can see it. */
static void write_hidden_inf(const char *steps) {
    scratch_text("net.graph", text_of("include \"layers.graph\"\n"
                                      "input x f32[batch, 5]\n"
                                      "early = plant(x, \"inf\", step=%s)\n"
                                      "late = plant_mask(x, \"inf\", step=%s)\n"
                                      "loss = reduce_mean(linear(tanh(early) + tanh(late), 1))\n"
                                      "data train(x) = planted()\n"
                                      "train loss, batch=4, steps=30\n"
                                      "optimizer sgd(0.1)\n",
                                      steps, steps));
}

START_TEST(each_mode_checks_what_it_names) {
    write_hidden_inf("2");
    ASSERT_RUNS(RUN_NET);
    ASSERT_RUNS(RUN_NET "--check=memory");
    static const char *const numeric[] = {"--check",
                                          "--check=numerics",
                                          "--check=guard",
                                          "--check=memory,numerics",
                                          "--plugin checker",
                                          "--plugin checker:numerics",
                                          "--check=action=stop"};
    for (int i = 0; i < COUNT_OF(numeric); i++) {
        ASSERT_FIELD(find_fault(NET " %s", numeric[i]), "node", "early");
    }
    write_net("\"change_input\"", NULL, NULL);
    ASSERT_RUNS(RUN_NET "--check=numerics");
    ASSERT_FIELD(find_fault(NET " --plugin checker:memory"), "kind", "changed_input");
}
END_TEST

START_TEST(the_plugin_flag_reaches_the_heap_too) {
    if (skips_under_sanitizer()) {
        return;
    }
    write_net("\"double_free_reused\"", NULL, NULL);
    ASSERT_FIELD(find_fault(NET " --plugin checker"), "kind", "double_free");
}
END_TEST

START_TEST(warn_goes_on_and_changes_nothing) {
    write_hidden_inf("[2, 5]");
    ASSERT_RUNS("oprun " NET " --out plain");
    ASSERT_EXITS(0, "inf at step 2", RUN_NET "--check=action=warn");
    ASSERT_RUNS("cmp plain/checkpoint.bin o/checkpoint.bin");
}
END_TEST

START_TEST(warn_does_not_open_the_gate) {
    write_net("\"nan\", step=2", NULL, NULL);
    ASSERT_EXITS(0, "skipped 1 step", RUN_NET "--check=action=warn");
    ASSERT_RUNS("oprun scan o/checkpoint.bin");
}
END_TEST

static const char *weights_in(const char *folder) {
    return field(parse_json(run_command("oprun scan %s/checkpoint.bin --json", folder).output),
                 "tensors");
}

START_TEST(a_skipped_step_changes_no_weight) {
    write_net("\"nan\", when=\"backward\", step=[5, 6]", NULL, NULL);
    ASSERT_RUNS("oprun " NET " --steps 4 --out four");
    ASSERT_EXITS(0, "skipped", RUN_NET "--check=action=skip");
    ck_assert_str_eq(weights_in("o"), weights_in("four"));
    ck_assert(!has_file("o/finding.json"));
}
END_TEST

START_TEST(skips_are_capped) {
    write_hidden_inf("[]");
    ASSERT_FIELD(find_fault(NET " --check=action=skip"), "step", "11");
    write_hidden_inf("[2, 4, 9]");
    ASSERT_RUNS(RUN_NET "--check=action=skip,max_skips=3");
    ASSERT_FIELD(find_fault(NET " --check=action=skip,max_skips=2"), "step", "9");
    ASSERT_FIELD(find_fault(NET " --check=action=skip,max_skips=0"), "step", "2");
}
END_TEST

START_TEST(a_memory_fault_always_stops) {
    write_net("\"overrun\", step=2", NULL, NULL);
    ASSERT_FIELD(find_fault(NET " --check=action=warn"), "kind", "overrun");
    ASSERT_FIELD(find_fault(NET " --check=action=skip"), "kind", "overrun");
}
END_TEST

START_TEST(every_nth_step_is_checked) {
    write_hidden_inf("[2, 3, 4, 7, 8, 9, 10, 11]");
    double step = number(find_fault(NET " --check=every=5"), "step");
    ck_assert(step == 10 || step == 11);
    /* Between them the gate still holds, and its step is repeated under the checker. */
    write_net("\"nan\", step=3", NULL, NULL);
    json_t *finding = find_fault(NET " --check=every=5");
    ASSERT_BLAMES(finding, "nan", "forward", "middle", "planted");
    ASSERT_FIELD(finding, "step", "3");
}
END_TEST

START_TEST(filters_take_node_and_op_names) {
    write_hidden_inf("2");
    ASSERT_FIELD(find_fault(NET " '--check=only=la*'"), "node", "late");
    ASSERT_FIELD(find_fault(NET " --check=only=plant_mask"), "node", "late");
    ASSERT_FIELD(find_fault(NET " --check=only=loss,only=late"), "node", "late");
    ASSERT_FIELD(find_fault(NET " '--check=only=plant*,except=e?rly'"), "node", "late");
    ASSERT_RUNS(RUN_NET "--check=except=early,except=late");
    ASSERT_RUNS(RUN_NET "--check=only=fc");
    ASSERT_EXITS(0, "no node to check", RUN_NET "--check=only=misspelt");
}
END_TEST

static const char *const refused[][2] = {
    {"numeric", "'numeric'"}, {"action=ignore", "ignore"}, {"every=0", "every"},
    {"every=x", "every"},     {"max_skips=-1", "-1"},      {"every=99999999999999999999", "every"},
    {"only=", "only"},
};

START_TEST(a_bad_option_is_refused) {
    write_net(NULL, NULL, NULL);
    ASSERT_EXITS(2, refused[_i][1], RUN_NET "--check=%s", refused[_i][0]);
}
END_TEST

TCase *options_tests(void) {
    TCase *tests = tcase_create("options");
    tcase_add_test(tests, each_mode_checks_what_it_names);
    tcase_add_test(tests, the_plugin_flag_reaches_the_heap_too);
    tcase_add_test(tests, warn_goes_on_and_changes_nothing);
    tcase_add_test(tests, warn_does_not_open_the_gate);
    tcase_add_test(tests, a_skipped_step_changes_no_weight);
    tcase_add_test(tests, skips_are_capped);
    tcase_add_test(tests, a_memory_fault_always_stops);
    tcase_add_test(tests, every_nth_step_is_checked);
    tcase_add_test(tests, filters_take_node_and_op_names);
    tcase_add_loop_test(tests, a_bad_option_is_refused, 0, COUNT_OF(refused));
    return tests;
}
