/* The activations that fusions take into the kernels of other ops. */
#ifndef KIT_ACTIVATION_H
#define KIT_ACTIVATION_H

#include <math.h>

/* As an attribute: each choice but the first is the name of the op that it stands for. */
#define KIT_ACTIVATIONS "none|relu|hard_swish|silu"

typedef enum kit_activation {
    ACTIVATION_NONE,
    ACTIVATION_RELU,
    ACTIVATION_HARD_SWISH,
    ACTIVATION_SILU,
} kit_activation;

static inline double kit_activate(kit_activation activation, double z) {
    switch (activation) {
    case ACTIVATION_RELU:
        return z < 0 ? 0 : z;
    case ACTIVATION_HARD_SWISH:
        return z * (z <= -3 ? 0 : z >= 3 ? 1 : (z + 3) / 6);
    case ACTIVATION_SILU:
        return z / (1 + exp(-z));
    default:
        return z;
    }
}

#endif
