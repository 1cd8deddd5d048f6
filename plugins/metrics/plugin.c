#include "accuracy.h"

static oprun_status shape(const oprun_node *node, oprun_tensor *const *outputs,
                          oprun_error *error) {
    outputs[0]->type = OPRUN_F32;
    outputs[1]->type = OPRUN_F64;
    return kit_check_target_shape(node, error);
}

static const oprun_op accuracy_op = {
    .size = sizeof(oprun_op),
    .name = "accuracy",
    .help = "The part of the rows whose highest logit is at the target's class; 0 if none counts",
    .inputs =
        (const oprun_port[]){
            {.name = "logits", .types = OPRUN_FLOATS, .flags = OPRUN_PORT_NO_GRADIENT},
            {.name = "target",
             .types = OPRUN_FLOATS | OPRUN_INTEGERS,
             .flags = OPRUN_PORT_NO_GRADIENT},
            {0}},
    .outputs =
        (const oprun_port[]){{.name = "accuracy", .flags = OPRUN_PORT_NO_GRADIENT},
                             {.name = "count", .flags = OPRUN_PORT_COUNT | OPRUN_PORT_NO_GRADIENT},
                             {0}},
    .attrs =
        (const oprun_attr[]){[ATTR_IGNORE_INDEX] = {.name = "ignore_index",
                                                    .type = OPRUN_ATTR_INT,
                                                    .flags = OPRUN_ATTR_TUNABLE,
                                                    .fallback = "-100",
                                                    .help = "Rows with this class id do not count"},
                             {0}},
    .shape = shape,
};

static const oprun_plugin plugin = {
    .size = sizeof(oprun_plugin),
    .abi = OPRUN_ABI,
    .name = "metrics",
    .help = "Measures of a model's quality",
    .ops = (const oprun_op *const[]){&accuracy_op, NULL},
    .kernels = (const oprun_kernel *const[]){&accuracy_reference, KIT_KERNELS(accuracy_fast), NULL},
};

const oprun_plugin *oprun_plugin_entry(void) {
    return &plugin;
}
