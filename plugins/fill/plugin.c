#include "fill.h"

static const oprun_op *const ops[] = {&constant_op, &ones_op, &uniform_op, &normal_op, NULL};

static const oprun_kernel *const kernels[] = {
    &constant_reference,    KIT_KERNELS(constant_fast), &ones_reference,
    KIT_KERNELS(ones_fast), &uniform_reference,         KIT_KERNELS(uniform_fast),
    &normal_reference,      KIT_KERNELS(normal_fast),   NULL,
};

const oprun_plugin *oprun_plugin_entry(void) {
    static const oprun_plugin plugin = {
        .size = sizeof plugin,
        .abi = OPRUN_ABI,
        .name = "fill",
        .help = "Constant and random tensors; these are also the initialisers of weights.",
        .ops = ops,
        .kernels = kernels,
    };
    return &plugin;
}
