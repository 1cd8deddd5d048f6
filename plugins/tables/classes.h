/* Class names in a table, each of which stands for its position in a list. */
#ifndef TABLES_CLASSES_H
#define TABLES_CLASSES_H

#include "names.h"

/* `list` is as the attribute of csv: "setosa,versicolor,virginica", or "" for no names. */
oprun_status classes_parse(const char *list, name_set *out_classes, oprun_error *error);

/* As cell_number() for an integer `type`, but the cell may also be one of `classes`. */
oprun_status cell_class(const name_set *classes, dialect *style, cell given, int64_t column,
                        int32_t type, void *out_element, oprun_error *error);

#endif
