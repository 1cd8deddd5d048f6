/* What the one-op examples share, so that each of them shows little but its fault. */
#ifndef EXAMPLE_H
#define EXAMPLE_H

#include <oprun/helpers.h>

#include <stdlib.h>

/* Hands the plugin's instance to run() as call->state. Without init(), that is the host. */
static inline oprun_status example_create(void *instance, const oprun_node *node, void **out_state,
                                          oprun_error *error) {
    (void)node;
    (void)error;
    *out_state = instance;
    return OPRUN_OK;
}

static inline int example_ascending(const void *left, const void *right) {
    float a = *(const float *)left;
    float b = *(const float *)right;
    return (a > b) - (a < b);
}

/* The field `ops` of a plugin with one op, whose output y is like its f32 input x. */
#define EXAMPLE_OP(op_name, op_help)                                                               \
    .ops = OPRUN_OPS(                                                                              \
        &(const oprun_op){.size = sizeof(oprun_op),                                                \
                          .name = (op_name),                                                       \
                          .help = (op_help),                                                       \
                          .inputs = OPRUN_PORTS({.name = "x", .types = OPRUN_TYPE(OPRUN_F32)}),    \
                          .outputs = OPRUN_PORTS({.name = "y"}),                                   \
                          .shape = oprun_shape_like_inputs})

#define EXAMPLE_KERNEL(op_name, function)                                                          \
    &(const oprun_kernel) {                                                                        \
        .size = sizeof(oprun_kernel), .priority = 100, .float_types = OPRUN_TYPE(OPRUN_F32),       \
        .op = (op_name), .name = "fast", .create = example_create, .run = (function)               \
    }

/* Defines the plugin; the other arguments are further fields of it. */
#define EXAMPLE_PLUGIN_WITH(plugin_name, ...)                                                      \
    OPRUN_PLUGIN(.name = (plugin_name), .help = "Faulty on purpose", __VA_ARGS__)

/* The whole of a plugin with one op and one kernel. */
#define EXAMPLE_PLUGIN(plugin_name, op_name, op_help, function)                                    \
    EXAMPLE_PLUGIN_WITH(plugin_name, EXAMPLE_OP(op_name, op_help),                                 \
                        .kernels = OPRUN_KERNELS(EXAMPLE_KERNEL(op_name, function)))

#endif
