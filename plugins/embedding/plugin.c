#include "embedding.h"

#define OP(id) &id##_op,
#define KERNELS(id) &id##_reference, KIT_KERNELS(id##_fast),

static const oprun_plugin plugin = {
    .size = sizeof(oprun_plugin),
    .abi = OPRUN_ABI,
    .name = "embedding",
    .help = "Rows of tables, their row-sparse gradients and their dot products",
    .ops = (const oprun_op *const[]){&drop_padding_op, EMBEDDING_OPS(OP) NULL},
    .kernels = (const oprun_kernel *const[]){&drop_padding_reference, EMBEDDING_OPS(KERNELS) NULL},
    .fusions = embedding_fusions,
};

const oprun_plugin *oprun_plugin_entry(void) {
    return &plugin;
}
