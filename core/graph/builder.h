/* The host's side of oprun_builder. */
#ifndef CORE_BUILDER_H
#define CORE_BUILDER_H

#include "core/graph/graph.h"

typedef struct graph_builder {
    oprun_builder about; /* first, so that a rule's calls lead back here */
    graph *target;
    const graph_node *owner; /* the node whose rule is running */
    bool is_fusing;
    list emitted;  /* graph_node */
    list replaced; /* graph_value */
    oprun_status status;
    oprun_error error;
} graph_builder;

void builder_begin(graph_builder *builder, graph *target, const graph_node *owner, bool is_fusing);

/* Combines what the rule returned with the builder's own first failure, which is the likelier
 * cause. */
oprun_status builder_end(const graph_builder *builder, oprun_status returned, oprun_error *error);

#endif
