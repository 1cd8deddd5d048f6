#include "elementwise.h"

#define LIST_OP(id, ...) &id##_op,
#define LIST_FUNCTION_OPS(id, ...) LIST_OP(id, ) LIST_OP(id##_grad, )
#define LIST_KERNELS(id, ...) &id##_reference, KIT_KERNELS(id##_fast),
#define LIST_FUNCTION_KERNELS(id, ...) LIST_KERNELS(id, ) LIST_KERNELS(id##_grad, )

/* clang-format off */
static const oprun_op *const ops[] = {
    ELEMENTWISE_OPERATORS(LIST_OP)
    ELEMENTWISE_FUNCTIONS(LIST_FUNCTION_OPS)
    ELEMENTWISE_SLOPES(LIST_OP)
    &pow_op, &equal_op, &where_op,
    &neg_op, &sum_op, &cast_op, &lookup_op, &clamp_op, &clamp_grad_op, NULL,
};

static const oprun_kernel *const kernels[] = {
    ELEMENTWISE_OPERATORS(LIST_KERNELS)
    ELEMENTWISE_FUNCTIONS(LIST_FUNCTION_KERNELS)
    ELEMENTWISE_SLOPES(LIST_KERNELS)
    LIST_KERNELS(pow, ) LIST_KERNELS(equal, ) LIST_KERNELS(where, )
    LIST_KERNELS(neg, ) LIST_KERNELS(sum, ) LIST_KERNELS(cast, ) &lookup_reference,
    LIST_FUNCTION_KERNELS(clamp, ) NULL,
};
/* clang-format on */

static const oprun_fusion *const fusions[] = {&gated_backward_fusion, &gated_forward_fusion, NULL};

const oprun_plugin *oprun_plugin_entry(void) {
    static const oprun_plugin plugin = {
        .size = sizeof plugin,
        .abi = OPRUN_ABI,
        .name = "elementwise",
        .help = "Arithmetic, activations and conversions, element by element.",
        .ops = ops,
        .kernels = kernels,
        .fusions = fusions,
    };
    return &plugin;
}
