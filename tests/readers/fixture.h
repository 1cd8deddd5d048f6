/* Drives a reader plugin as the host would. */
#ifndef TESTS_READERS_FIXTURE_H
#define TESTS_READERS_FIXTURE_H

#include "tests/support/support.h"

enum {
    MOST_FIELDS = 4
};

typedef struct reading {
    /* Set these before reading_open(); a zeroed field ends the list. */
    oprun_tensor fields[MOST_FIELDS];
    uint64_t seed;

    pool pool;
    test_runtime *runtime;
    const oprun_reader *reader;
    oprun_tensor *pointers[MOST_FIELDS];
    oprun_dataset dataset;
    void *state;
    int64_t nodes; /* the size that the reader bound */

    /* The latest batch. */
    oprun_tensor batch[MOST_FIELDS];
    int64_t *row_ids;
} reading;

/* An input of rank `axes`; the sizes start with the batch's, which readers ignore. */
#define FIELD(label, element, axes, ...)                                                           \
    ((oprun_tensor){.name = (label), .type = (element), .rank = (axes), .dims = {__VA_ARGS__}})

/* `attrs` is JSON, where ' stands for ". After a failure there is nothing to close. */
oprun_status reading_open(reading *self, const char *reader, const char *attrs, oprun_error *error);
/* Takes `first`, `rows`, `epoch`, `seed` and `shuffle` from `request`. */
oprun_status reading_read(reading *self, oprun_batch request, oprun_error *error);
const char *reading_locate(const reading *self, int64_t row_id);
void reading_close(reading *self);

/* Opens a text reader on a scratch file `data` that holds `text`, unless that is NULL; `attrs` are
 * further members. */
oprun_status reading_open_text(reading *self, const char *reader, const char *text,
                               const char *attrs, oprun_error *error);
/* One epoch in order, as "1 2 | 3; 4 5 | 6": elements, then fields, then rows. */
const char *reading_as_text(reading *self);

/* One of the files that make_files.py wrote. */
const char *sample_path(const char *name);

void add_convert_tests(TCase *tests);
void add_csv_tests(TCase *tests);
void add_edge_tests(TCase *tests);
void add_letor_tests(TCase *tests);
void add_format_tests(TCase *tests);
void add_shuffle_tests(TCase *tests);
void add_synthetic_tests(TCase *tests);
void add_table_tests(TCase *tests);

#endif
