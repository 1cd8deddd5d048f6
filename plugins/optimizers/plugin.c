#include "optimizers.h"

#define OP(id, kind) &id##_op,
#define KERNELS(id, kind) &id##_reference, KIT_KERNELS(id##_fast),

static const oprun_plugin plugin = {
    .size = sizeof(oprun_plugin),
    .abi = OPRUN_ABI,
    .name = "optimizers",
    .help = "SGD, Adam, AdamW, Adamax and Adagrad, for dense and row-sparse gradients",
    .ops = (const oprun_op *const[]){OPTIMIZERS(OP) NULL},
    .kernels = (const oprun_kernel *const[]){OPTIMIZERS(KERNELS) NULL},
};

const oprun_plugin *oprun_plugin_entry(void) {
    return &plugin;
}
