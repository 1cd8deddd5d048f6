/* Good graphs under the checker: no finding, no leak, the same bits, and bounded memory. Each
 * bundled one is also stopped and resumed here, where its small sizes are at hand. */
#include "tests/checker/findings.h"

#include <glob.h>

/* A graph that declares the first option gets the settings beside it. */
static const char *const small_settings[][2] = {
    {"batch", "--set batch=4"},  {"size", "--set size=32"},     {"blocks", "--set blocks=1,1,1,1"},
    {"width", "--set width=32"}, {"nodes", "--set nodes=1000"}, {"data", "--set data=mnist"},
};

/* Twenty rows in place of Fashion-MNIST, whose test pass alone would take seconds. */
static void write_mnist(void) {
    uint8_t images[16 + 20 * 784] = {0, 0, 8, 3, 0, 0, 0, 20, 0, 0, 0, 28, 0, 0, 0, 28};
    uint8_t labels[8 + 20] = {0, 0, 8, 1, 0, 0, 0, 20};
    uint64_t seed = 1;
    for (size_t i = 16; i < sizeof images; i++) {
        images[i] = (uint8_t)random_next(&seed);
        labels[8 + i % 20] = images[i] % 10;
    }
    for (int i = 0; i < 2; i++) {
        const char *split = i ? "t10k" : "train";
        scratch_file(text_of("mnist/%s-images-idx3-ubyte.gz", split), images, sizeof images);
        scratch_file(text_of("mnist/%s-labels-idx1-ubyte.gz", split), labels, sizeof labels);
    }
}

static int find_graphs(glob_t *out_found) {
    glob(source_path("graphs/*.graph"), 0, NULL, out_found);
    glob(source_path("graphs/bench/*.graph"), GLOB_APPEND, NULL, out_found);
    return (int)out_found->gl_pathc;
}

START_TEST(a_bundled_graph_is_clean_and_unchanged) {
    glob_t found;
    find_graphs(&found);
    const char *line = text_of("oprun '%s' --steps 2", found.gl_pathv[_i]);
    const char *dumped = run_command("oprun dump '%s'", found.gl_pathv[_i]).output;
    globfree(&found);
    if (strstr(line, "finetune.graph")) {
        return; /* it needs a model and images, and is checked with the image reader */
    }
    write_mnist();
    for (int i = 0; i < COUNT_OF(small_settings); i++) {
        if (strstr(dumped, text_of("option %s =", small_settings[i][0]))) {
            line = text_of("%s %s", line, small_settings[i][1]);
        }
    }
    ASSERT_RUNS("%s --out plain", line);
    static const char *const modes[] = {"numerics", "memory", "guard"};
    for (int i = 0; i < COUNT_OF(modes); i++) {
        outcome ended = run_command("%s --check=%s --out checked && "
                                    "cmp plain/checkpoint.bin checked/checkpoint.bin >&2 && "
                                    "rm -r checked",
                                    line, modes[i]);
        ck_assert_msg(ended.status == 0 && !strstr(ended.errors, "leak"), "%s, %s: %.2000s", line,
                      modes[i], ended.errors);
    }
    ASSERT_RUNS("%s --steps 1 --out parts && %s --out parts --resume && "
                "cmp plain/checkpoint.bin parts/checkpoint.bin >&2 && rm -r plain parts",
                line, line);
}
END_TEST

static double peak_after(int steps) {
    outcome ended =
        run_command("oprun bench net.graph " PLANTED " --check --json --steps %d", steps);
    ck_assert_msg(ended.status == 0, "%s", ended.errors);
    return number(parse_json(ended.output), "peak_mb");
}

START_TEST(memory_stays_flat) {
    if (skips_under_sanitizer()) {
        return;
    }
    write_net(NULL, NULL, NULL);
    double early = peak_after(1000);
    ck_assert_double_gt(early, 1);
    ck_assert_double_lt(peak_after(10000), early + 1);
}
END_TEST

TCase *bundled_tests(void) {
    TCase *tests = tcase_create("bundled");
    glob_t found;
    /* One run even with no graph, so that it fails. */
    int count = find_graphs(&found);
    globfree(&found);
    tcase_add_loop_test(tests, a_bundled_graph_is_clean_and_unchanged, 0, count > 0 ? count : 1);
    tcase_add_test(tests, memory_stays_flat);
    return tests;
}
