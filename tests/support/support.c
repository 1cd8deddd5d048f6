#include "tests/support/support.h"

#include "core/base/file.h"
#include "core/base/path.h"

#include <ftw.h>
#include <stdlib.h>
#include <unistd.h>

static pool strings;
static char scratch_root[256];

void assert_contains(const char *text, const char *part, const char *file, int line) {
    ck_assert_msg(strstr(text, part), "%s:%d: '%s' is missing from: %.2000s", file, line, part,
                  text);
}

const char *text_of(const char *format, ...) {
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    ck_assert_int_ge(length, 0);
    const char *kept = pool_text(&strings, text);
    free(text);
    return kept;
}

const char *source_path(const char *relative) {
    return path_join(&strings, SOURCE_ROOT, relative);
}

const char *build_path(const char *relative) {
    return path_join(&strings, BUILD_ROOT, relative);
}

const char *scratch_path(const char *relative) {
    oprun_error error;
    const char *folder = text_of("%s/%d", scratch_root, (int)getpid());
    ASSERT_OK(file_make_folder(folder, &error));
    return path_join(&strings, folder, relative);
}

const char *scratch_file(const char *relative, const void *data, size_t bytes) {
    oprun_error error;
    const char *path = scratch_path(relative);
    ASSERT_OK(file_make_folder(path_folder(&strings, path), &error));
    FILE *file = fopen(path, "wb");
    ck_assert_ptr_nonnull(file);
    ck_assert_uint_eq(fwrite(data, 1, bytes, file), bytes);
    ck_assert_int_eq(fclose(file), 0);
    return path;
}

const char *scratch_text(const char *relative, const char *text) {
    return scratch_file(relative, text, strlen(text));
}

char *read_file(const char *path, size_t *out_bytes) {
    FILE *file = fopen(path, "rb");
    ck_assert_msg(file != NULL, "cannot open %s", path);
    ck_assert_int_eq(fseek(file, 0, SEEK_END), 0);
    size_t bytes = (size_t)ftell(file);
    rewind(file);
    char *data = pool_allocate(&strings, bytes + 1, 1);
    ck_assert_uint_eq(fread(data, 1, bytes, file), bytes);
    fclose(file);
    if (out_bytes) {
        *out_bytes = bytes;
    }
    return data;
}

uint64_t random_next(uint64_t *state) {
    *state += 0x9e3779b97f4a7c15u;
    uint64_t bits = (*state ^ *state >> 30) * 0xbf58476d1ce4e5b9u;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebu;
    return bits ^ bits >> 31;
}

int64_t random_between(uint64_t *state, int64_t low, int64_t high) {
    return low + (int64_t)(random_next(state) % (uint64_t)(high - low + 1));
}

double random_real(uint64_t *state) {
    return (double)(random_next(state) >> 11) * 0x1p-52 - 1;
}

static void keep_notice(void *context, const char *text) {
    test_runtime *runtime = context;
    size_t used = strlen(runtime->notices);
    snprintf(runtime->notices + used, sizeof runtime->notices - used, "%s\n", text);
}

test_runtime *test_runtime_start(test_runtime_options options) {
    oprun_error error;
    test_runtime *runtime = POOL_NEW(&strings, test_runtime, 1);
    list folders = {0};
    list requests = {0};
    ck_assert(list_push(&strings, &folders, build_path("plugins")));
    ck_assert(!options.request || list_push(&strings, &requests, options.request));
    ck_assert_int_eq(uv_loop_init(&runtime->loop), 0);
    ASSERT_OK(registry_create(options.isa, keep_notice, runtime, &runtime->plugins, &error));
    if (options.extra) {
        ASSERT_OK(registry_add(runtime->plugins, options.extra, "test", "", &error));
    }
    ASSERT_OK(registry_load(runtime->plugins, &folders, &requests, &error));
    ASSERT_OK(executor_create(&runtime->loop, runtime->plugins,
                              options.threads > 0 ? options.threads : 2, options.shuffle_seed,
                              &runtime->runner, &error));
    return runtime;
}

void test_runtime_stop(test_runtime *runtime) {
    executor_destroy(runtime->runner);
    registry_destroy(runtime->plugins);
    ck_assert_int_eq(uv_loop_close(&runtime->loop), 0);
}

model *model_from_json(const char *text) {
    char *quoted = pool_text(&strings, text);
    for (char *at = strchr(quoted, '\''); at; at = strchr(at, '\'')) {
        *at = '"';
    }
    json_error_t problem;
    json_t *document = json_loads(quoted, 0, &problem);
    ck_assert_msg(document != NULL, "column %d: %s", problem.column, problem.text);
    oprun_error error;
    model *made = NULL;
    ASSERT_OK(model_create(document, scratch_path("test.bin"), &made, &error));
    return made;
}

static int remove_entry(const char *path, const struct stat *about, int kind, struct FTW *walk) {
    (void)about;
    (void)kind;
    (void)walk;
    return remove(path);
}

int main(void) {
    const char *temporary = getenv("TMPDIR");
    snprintf(scratch_root, sizeof scratch_root, "%s/oprun-test-XXXXXX",
             temporary ? temporary : "/tmp");
    if (!mkdtemp(scratch_root)) {
        perror(scratch_root);
        return 1;
    }
    setenv("UV_THREADPOOL_SIZE", "10", 0);
    /* The limit only ends a hang; sanitizers on a busy machine need the room. */
    setenv("CK_DEFAULT_TIMEOUT", "240", 0);

    SRunner *runner = srunner_create(test_suite());
    srunner_run_all(runner, CK_ENV);
    bool passed = srunner_ntests_run(runner) > 0 && srunner_ntests_failed(runner) == 0;
    srunner_free(runner);
    nftw(scratch_root, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    return passed ? 0 : 1;
}
