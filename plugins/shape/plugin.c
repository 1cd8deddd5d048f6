#include "shape.h"

static const oprun_op *const ops[] = {
    &reshape_op, &reshape_grad_op, &flatten_op, &identity_op,   &detach_op, &transpose_op,
    &copy_op,    &concat_op,       &slice_op,   &slice_grad_op, NULL,
};

static const oprun_kernel *const kernels[] = {
    &reshape_reference,
    &reshape_grad_reference,
    &flatten_reference,
    &identity_reference,
    &detach_reference,
    &transpose_reference,
    KIT_KERNELS(transpose_fast),
    &copy_reference,
    KIT_KERNELS(copy_fast),
    &concat_reference,
    &concat_fast,
    &slice_reference,
    &slice_grad_reference,
    &slice_fast,
    &slice_grad_fast,
    NULL,
};

const oprun_plugin *oprun_plugin_entry(void) {
    static const oprun_plugin plugin = {
        .size = sizeof plugin,
        .abi = OPRUN_ABI,
        .name = "shape",
        .help = "Views, transposes, joins, slices and changes of layout.",
        .ops = ops,
        .kernels = kernels,
    };
    return &plugin;
}
