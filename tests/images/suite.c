#include "suite.h"

#include <stdlib.h>

/* libjpeg brings thread-local storage in through dlopen. The sanitizers of gcc 12 guess such a
 * block's size from its address, and the leak check crashes where the guess is wrong. */
/* NOLINTBEGIN(bugprone-reserved-identifier) */
__attribute__((visibility("default"))) const char *__asan_default_options(void);
const char *__asan_default_options(void) {
    return "intercept_tls_get_addr=0";
}
/* NOLINTEND(bugprone-reserved-identifier) */

const char *image_path(const char *name) {
    return source_path(text_of("tests/images/files/%s", name));
}

const char *place_image(const char *name, const char *relative) {
    size_t bytes = 0;
    const char *data = read_file(image_path(name), &bytes);
    return scratch_file(relative, data, bytes);
}

oprun_status images_open(reading *self, const char *path, const char *more, oprun_error *error) {
    return reading_open(self, "images", text_of("{'files': ['%s']%s}", path, more), error);
}

oprun_status images_read_all(reading *self, const char *path, const char *more,
                             oprun_error *error) {
    OPRUN_TRY(images_open(self, path, more, error));
    return reading_read(self, (oprun_batch){.rows = self->dataset.rows}, error);
}

Suite *test_suite(void) {
    void (*const parts[])(TCase *) = {add_catalog_tests, add_damage_tests, add_pixel_tests,
                                      add_training_tests};
    const char *const names[] = {"catalog", "damage", "pixels", "training"};
    const char *options = getenv("ASAN_OPTIONS"); /* for the commands that tests run */
    char extended[1024];
    snprintf(extended, sizeof extended, "%s:%s", __asan_default_options(), options ? options : "");
    setenv("ASAN_OPTIONS", extended, 1);
    Suite *suite = suite_create("images");
    for (int part = 0; part < 4; part++) {
        TCase *tests = tcase_create(names[part]);
        parts[part](tests);
        suite_add_tcase(suite, tests);
    }
    return suite;
}
