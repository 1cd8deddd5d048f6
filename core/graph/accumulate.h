/* The graphs of a step that is made of several batches. */
#ifndef CORE_ACCUMULATE_H
#define CORE_ACCUMULATE_H

#include "core/graph/gradients.h"

/* Adds one batch's share of the step's gradient to a forward graph. Each of `summaries`, and its
 * count, gives way to the carried total of the step. The results are the new values of the other
 * carried inputs, in their order. */
oprun_status graph_add_accumulation(graph *target, const model *source, const list *summaries,
                                    oprun_error *error);

/* For the step's update: adds the carried gradients, if the graph is fed any, to those in `set`,
 * and makes the carried statistics the next values of their buffers. */
oprun_status graph_take_accumulated(graph *target, gradient_set *set, oprun_error *error);

#endif
