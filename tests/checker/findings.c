#include "tests/checker/findings.h"

#include <stdlib.h>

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
