/* What the tests of the images reader share. */
#ifndef TESTS_IMAGES_SUITE_H
#define TESTS_IMAGES_SUITE_H

#include "tests/readers/fixture.h"

/* One of the files that make_files.py wrote. */
const char *image_path(const char *name);
/* Copies such a file into the scratch folder, and returns its path there. */
const char *place_image(const char *name, const char *relative);

/* Opens the reader on one list or folder; `more` is "" or further attributes after a comma. */
oprun_status images_open(reading *self, const char *path, const char *more, oprun_error *error);
/* Opens it likewise, and reads all rows in order. Close it unless opening is what failed. */
oprun_status images_read_all(reading *self, const char *path, const char *more, oprun_error *error);

#define IMAGE(type, channels, height, width) FIELD("image", type, 4, 1, channels, height, width)

void add_catalog_tests(TCase *tests);
void add_damage_tests(TCase *tests);
void add_pixel_tests(TCase *tests);
void add_training_tests(TCase *tests);

#endif
