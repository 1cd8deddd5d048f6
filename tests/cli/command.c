#include "tests/cli/command.h"

#include <stdlib.h>
#include <sys/wait.h>

outcome run_command(const char *format, ...) {
    char line[8192];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    setenv("TEST_FOLDER", scratch_path(""), 1);
    setenv("TEST_BUILD", build_path(""), 1);
    setenv("GRAPHS", source_path("graphs"), 1);
    int status = system(text_of(
        "cd \"$TEST_FOLDER\" && PATH=\"$TEST_BUILD:$PATH\" && (%s\n) >.output 2>.errors", line));
    return (outcome){
        .status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status),
        .output = read_file(scratch_path(".output"), NULL),
        .errors = read_file(scratch_path(".errors"), NULL),
    };
}

json_t *read_rows(const char *relative) {
    json_t *rows = json_array();
    char *rest = read_file(scratch_path(relative), NULL);
    while (rest && *rest) {
        const char *line = strsep(&rest, "\n");
        ck_assert_msg(json_array_append_new(rows, json_loads(line, 0, NULL)) == 0, "not JSON: %s",
                      line);
    }
    return rows;
}

void write_npy(const char *relative, const char *descr, const char *shape, const void *data,
               size_t bytes) {
    const char *header =
        text_of("{'descr': '%s', 'fortran_order': False, 'shape': %s, }", descr, shape);
    FILE *file = fopen(scratch_path(relative), "wb");
    ck_assert_ptr_nonnull(file);
    fprintf(file, "\x93NUMPY\x01%c%c%c%-117s\n", 0, 118, 0, header);
    ck_assert_uint_eq(fwrite(data, 1, bytes, file), bytes);
    ck_assert_int_eq(fclose(file), 0);
}
