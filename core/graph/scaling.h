/* Loss scaling in the graph: the backward pass starts from the scale, and the weights' gradients
 * are divided by it. The scale is a variable that only the trainer changes, between steps. */
#ifndef CORE_SCALING_H
#define CORE_SCALING_H

#include "core/graph/gradients.h"

#define LOSS_SCALE_VALUE "loss_scale/value"
#define LOSS_SCALE_GOOD_STEPS "loss_scale/good_steps"

/* Adds both variables. Without this, the functions below do nothing. */
oprun_status graph_add_loss_scale(graph *target, oprun_error *error);

oprun_status scale_seed(graph *target, graph_value **seed, oprun_error *error);
oprun_status unscale_gradients(graph *target, gradient_set *set, oprun_error *error);

#endif
