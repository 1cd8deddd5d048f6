/* Reverse-mode differentiation, from the ops' own rules. */
#ifndef CORE_AUTODIFF_H
#define CORE_AUTODIFF_H

#include "core/graph/graph.h"

/* Appends the nodes that give the gradient of the sum of `output` for each of `sources`. A gradient
 * is NULL where `output` does not depend on the source. */
oprun_status graph_differentiate(graph *target, graph_value *output, const list *sources,
                                 graph_value **out_gradients, oprun_error *error);

/* The same from several `outputs`, each with the gradient in `seeds`, or NULL for none. */
oprun_status graph_backpropagate(graph *target, const list *outputs, graph_value *const *seeds,
                                 const list *sources, graph_value **out_gradients,
                                 oprun_error *error);

#endif
