/* Attributes that tensors give. Their values are computed while the graph is built, so that a shape
 * rule sees only plain attributes and the arithmetic behind them never runs in a step. */
#ifndef CORE_FOLD_H
#define CORE_FOLD_H

#include "core/graph/graph.h"

#include <jansson.h>

/* Sets the attribute `name` of `op` in `attrs`, an object for attrs_parse(), to the elements of
 * `value`. Sets target->lacks_data if it fails because an input or variable has no `known` data. */
oprun_status graph_fold_attr(graph *target, const loaded_op *op, const char *name,
                             graph_value *value, json_t *attrs, oprun_error *error);

#endif
