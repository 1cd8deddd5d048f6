/* Mixed precision in the forward graph, by the ops' own declarations.
 *
 * A name always stands for a value of the type that the source gave it. Where a node computes that
 * value in half precision, the name goes to a cast back to f32; readers that want the half value
 * reach past the cast, and it is pruned if nobody else reads it. So losses, metrics and outputs
 * need not know of precision. */
#ifndef CORE_AUTOCAST_H
#define CORE_AUTOCAST_H

#include "core/graph/graph.h"

/* graph_add_node() with the casts that `precision` calls for; f32 and 0 call for none. Gives one
 * value for each output, in the graph's pool. Uses the values' notes. */
oprun_status autocast_add_node(graph *target, int32_t precision, node_spec spec,
                               graph_node **out_node, graph_value ***out_values,
                               oprun_error *error);

/* Whether a named value is only the widened form of a half one. Valid until the next pass. */
static inline bool autocast_is_half(const graph_value *value) {
    return value->kind == VALUE_COMPUTED && value->note;
}

/* Adds a cast, which keeps the value's name. It takes the name and origin of `served` and has that
 * as its source, so that an overflow is blamed on a node that the user wrote. */
oprun_status graph_add_cast(graph *target, const graph_value *value, int32_t type,
                            const graph_node *served, graph_value **out_value, oprun_error *error);

#endif
