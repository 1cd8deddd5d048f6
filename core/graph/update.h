/* The nodes that write variables: initialisers, the optimizer, running statistics and averages.
 *
 * A step is a transaction. Forward and backward change no variable; a gate then tests everything
 * that the updates will read, and they run only if it passes. */
#ifndef CORE_UPDATE_H
#define CORE_UPDATE_H

#include "core/graph/graph.h"
#include "core/store/model.h"

/* Adds the node that gives `variable` its first value. */
oprun_status graph_add_initialiser(graph *target, const model *source, const json_t *declared,
                                   graph_value *variable, oprun_error *error);

/* The names that graph_add_training() needs in the graph. */
oprun_status training_needs(pool *owner, const model *source, list *out_names, oprun_error *error);

/* Adds backward, the gate and the recipe's updates to a forward graph. */
oprun_status graph_add_training(graph *target, const model *source, oprun_error *error);

/* Adds the gate, and after it the writing of new running statistics alone. */
oprun_status graph_add_statistics(graph *target, oprun_error *error);

/* Adds the recipe's averager to every weight in the graph. */
oprun_status graph_add_averaging(graph *target, const model *source, oprun_error *error);

/* What stands before a variable's name in the averaged model: "OP/PORT/". */
oprun_status average_prefix(pool *owner, const model *source, const registry *plugins,
                            const char **out_prefix, oprun_error *error);

#endif
