#include "reduce.h"

static const oprun_op *const ops[] = {
    &reduce_sum_op, &reduce_sum_grad_op, &reduce_mean_op, &reduce_mean_grad_op,
    &softmax_op,    &softmax_grad_op,    &magnitude_op,   &norm_op,
    NULL,
};

#define KERNELS(id) &id##_reference, KIT_KERNELS(id##_fast)

static const oprun_kernel *const kernels[] = {
    KERNELS(reduce_sum),
    KERNELS(reduce_sum_grad),
    KERNELS(reduce_mean),
    KERNELS(reduce_mean_grad),
    KERNELS(softmax),
    KERNELS(softmax_grad),
    KERNELS(magnitude),
    KERNELS(norm),
    NULL,
};

const oprun_plugin *oprun_plugin_entry(void) {
    static const oprun_plugin plugin = {
        .size = sizeof plugin,
        .abi = OPRUN_ABI,
        .name = "reduce",
        .help = "Sums, means, softmax, magnitudes and norms.",
        .ops = ops,
        .kernels = kernels,
    };
    return &plugin;
}
