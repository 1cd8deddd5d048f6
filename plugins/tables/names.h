/* Numbers distinct strings in the order in which they come. A zeroed struct is an empty set. */
#ifndef TABLES_NAMES_H
#define TABLES_NAMES_H

#include "cells.h"

typedef struct name_set {
    int64_t count;
    char *text;
    size_t text_capacity;
    size_t *ends; /* of each name in `text` */
    size_t ends_capacity;
    uint32_t *slots; /* a name's number + 1, or 0 */
    size_t slot_count;
} name_set;

/* The number of `name`, or -1. */
int64_t name_find(const name_set *names, cell name);
/* Gives a name that is not there yet the number `count`. */
oprun_status name_add(name_set *names, cell name, oprun_error *error);
cell name_at(const name_set *names, int64_t index);
void name_set_clear(name_set *names);

#endif
