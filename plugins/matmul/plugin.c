#include "matmul.h"

static const oprun_op *const ops[] = {&matmul_op, NULL};
static const oprun_kernel *const kernels[] = {&matmul_reference, KIT_KERNELS(matmul_fast), NULL};
static const oprun_fusion *const fusions[] = {&matmul_input_fusion, &matmul_output_fusion, NULL};

const oprun_plugin *oprun_plugin_entry(void) {
    static const oprun_plugin plugin = {
        .size = sizeof plugin,
        .abi = OPRUN_ABI,
        .name = "matmul",
        .help = "Products of matrices, and of stacks of them.",
        .ops = ops,
        .kernels = kernels,
        .fusions = fusions,
    };
    return &plugin;
}
