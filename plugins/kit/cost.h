/* oprun_op.cost for layers that take x and then a weight [out, ...], and in which each element of y
 * uses one row of that weight. */
#ifndef KIT_COST_H
#define KIT_COST_H

#include <oprun/plugin.h>

static inline double kit_multiply_adds(const oprun_tensor *y, const oprun_tensor *weight) {
    return (double)oprun_count(y) * (double)oprun_span(weight, 1, weight->rank);
}

static inline void kit_layer_cost(const oprun_node *node, oprun_cost *cost) {
    cost->multiply_adds = kit_multiply_adds(node->outputs[0], node->inputs[1]);
}

/* For the gradient of x or of the weight, whose third input is dy. */
static inline void kit_layer_gradient_cost(const oprun_node *node, oprun_cost *cost) {
    cost->multiply_adds = kit_multiply_adds(node->inputs[2], node->inputs[1]);
}

#endif
