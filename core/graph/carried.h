/* What the batches of an accumulated step hand on: to one another, and to the step's update.
 *
 * These values are results of one run and feeds of the next, named "carried/KIND/OWNER". So no run
 * but the update has any state, and each can be repeated from its feeds alone. */
#ifndef CORE_CARRIED_H
#define CORE_CARRIED_H

#include "core/graph/graph.h"

typedef enum carried_kind {
    CARRIED_NOTHING,
    CARRIED_TOTAL, /* of a summary: its value over the whole step */
    CARRIED_COUNT, /* of a mean: its count over the whole step */
    CARRIED_NEXT,  /* of a buffer: its value after the batches so far */
    CARRIED_SUM,   /* of a weight: its gradient so far */
    CARRIED_ROWS,  /* the same, if row-sparse: the rows of one batch after those of another */
    CARRIED_IDS,
} carried_kind;

carried_kind carried_kind_of(const char *name);
/* NULL if memory is refused. */
const char *carried_name(pool *memory, carried_kind kind, const char *owner);
/* The OWNER in the name of a carried value. */
const char *carried_owner(const char *name);

/* Gives NULL if the graph is not fed it. */
oprun_status carried_find(graph *target, carried_kind kind, const char *owner,
                          graph_value **out_value, oprun_error *error);

/* Adds the input, shaped as `like`, if the graph is not fed it. */
oprun_status carried_input(graph *target, carried_kind kind, const char *owner,
                           const graph_value *like, graph_value **out_value, oprun_error *error);

#endif
