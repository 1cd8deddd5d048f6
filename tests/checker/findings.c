#include "tests/checker/findings.h"

#include <stdlib.h>
#include <unistd.h>

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define IS_SANITIZED true
#elif defined(__has_feature)
#define IS_SANITIZED (__has_feature(address_sanitizer) || __has_feature(thread_sanitizer))
#else
#define IS_SANITIZED false
#endif

static json_t *kept;

json_t *parse_json(const char *text) {
    json_t *parsed = json_loads(text, 0, NULL);
    ck_assert_msg(parsed != NULL, "not JSON: %.2000s", text);
    kept = kept ? kept : json_array();
    ck_assert_int_eq(json_array_append_new(kept, parsed), 0);
    return parsed;
}

static const json_t *follow(const json_t *at, const char *path) {
    while (*path) {
        size_t length = strcspn(path, ".");
        at = json_is_array(at) ? json_array_get(at, strtoul(path, NULL, 10))
                               : json_object_get(at, text_of("%.*s", (int)length, path));
        path += length + (path[length] == '.');
    }
    return at;
}

const char *field(const json_t *root, const char *path) {
    const json_t *found = follow(root, path);
    if (json_is_string(found)) {
        return json_string_value(found);
    }
    char *dumped = json_dumps(found, JSON_COMPACT | JSON_ENCODE_ANY);
    const char *text = text_of("%s", dumped ? dumped : "");
    free(dumped);
    return text;
}

double number(const json_t *root, const char *path) {
    return json_number_value(follow(root, path));
}

void assert_field(const json_t *root, const char *path, const char *wanted, const char *file,
                  int line) {
    ck_assert_msg(strcmp(field(root, path), wanted) == 0, "%s:%d: %s is not '%s' in %.2000s", file,
                  line, path, wanted, field(root, ""));
}

const char *example(const char *name) {
    const char *plugin = build_path(text_of("examples/faults/%s.so", name));
    return text_of("'%s/%s.graph' %s", source_path("examples/faults"), name,
                   access(plugin, F_OK) == 0 ? text_of("--plugin '%s'", plugin) : "");
}

void write_net(const char *node, const char *reader, const char *optimizer) {
    scratch_text("net.graph", text_of("include \"layers.graph\"\n"
                                      "input x f32[batch, 5]\n"
                                      "first = linear(x, 6, bias=false)\n"
                                      "middle = plant(first, %s)\n"
                                      "after = plant(middle)\n"
                                      "loss = reduce_mean(after * after)\n"
                                      "data train(x) = planted(%s)\n"
                                      "train loss, batch=4, steps=6\n"
                                      "optimizer plant_sgd(0.1, %s)\n",
                                      node ? node : "at=0", reader ? reader : "at=0",
                                      optimizer ? optimizer : "at=0"));
}

json_t *find_fault(const char *format, ...) {
    char line[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    outcome ended = run_command("rm -rf o; oprun %s --out o", line);
    ck_assert_msg(ended.status == 3 && has_file("o/finding.json"), "%s: exit %d: %.2000s", line,
                  ended.status, ended.errors);
    json_t *finding = parse_json(read_file(scratch_path("o/finding.json"), NULL));
    ck_assert_int_eq(json_object_set_new(finding, "printed", json_string(ended.errors)), 0);
    return finding;
}

bool has_file(const char *relative) {
    return access(scratch_path(relative), F_OK) == 0;
}

bool skips_under_sanitizer(void) {
    if (IS_SANITIZED) {
        printf("SKIP: a sanitizer takes over the heap and the signals that the checker watches\n");
        fflush(stdout);
    }
    return IS_SANITIZED;
}
