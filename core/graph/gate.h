/* The one test between computing a step and applying it. */
#ifndef CORE_GATE_H
#define CORE_GATE_H

#include "core/graph/graph.h"

/* A zeroed gate tests nothing. */
typedef struct gate {
    list magnitudes; /* graph_value */
    list limits;     /* double */
} gate;

/* Has the gate refuse inf, NaN and magnitudes over `limit` in `value`. Messages call it `what`. */
oprun_status gate_watch(graph *target, gate *tests, graph_value *value, double limit,
                        const char *what, oprun_error *error);

/* Adds the gate as a barrier. Nodes added after it are in the update phase. */
oprun_status gate_close(graph *target, const gate *tests, oprun_error *error);

#endif
