/* Finds which rows of a row-sparse gradient share an id, in time and memory that follow the number
 * of rows. Rows are numbered through all the pairs of ids and rows, in the order given. */
#ifndef EMBEDDING_GROUPS_H
#define EMBEDDING_GROUPS_H

#include "embedding.h"

typedef struct member {
    int64_t id;
    const void *data; /* the row's elements */
    double scale;     /* on each of them */
    int64_t next;     /* the next row with this id, or 0 */
    bool leads;       /* it is the first with its id, and that is not negative */
} member;

typedef struct groups {
    const member *members;
    int64_t count;
    int64_t width;
} groups;

/* For a scatter_rows, merge_rows or merge_scaled_rows node. */
bool groups_query(const oprun_node *node, oprun_needs *out_needs);
groups groups_find(const oprun_call *call);

/* Writes the sum of the rows in the group that `leader` leads, in their order, to row `row` of
 * output 0. That may be where the leader's own elements are. */
typedef void (*group_adder)(const oprun_call *call, const groups *found, int64_t leader,
                            int64_t row);

oprun_status scatter_rows_run(const oprun_call *call, group_adder add, oprun_error *error);
oprun_status merge_rows_run(const oprun_call *call, group_adder add);

#endif
