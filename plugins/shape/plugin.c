#include "shape.h"

static const oprun_op *const ops[] = {
    &reshape_op,  &reshape_grad_op,  &flatten_op,     &fold_op,       &squeeze_op, &unsqueeze_op,
    &identity_op, &detach_op,        &shape_of_op,    &transpose_op,  &copy_op,    &expand_op,
    &slice_op,    &strided_slice_op, &split_op,       &slice_grad_op, &concat_op,  &pad_op,
    &pad_grad_op, &gather_op,        &gather_grad_op, NULL,
};

#define WITH_FAST(op) &op##_reference, &op##_fast
#define WITH_FAST_BUILDS(op) &op##_reference, KIT_KERNELS(op##_fast)

static const oprun_kernel *const kernels[] = {
    &reshape_reference,
    &reshape_grad_reference,
    &flatten_reference,
    &fold_reference,
    &squeeze_reference,
    &unsqueeze_reference,
    &identity_reference,
    &detach_reference,
    &shape_of_reference,
    WITH_FAST_BUILDS(transpose),
    WITH_FAST_BUILDS(copy),
    WITH_FAST_BUILDS(expand),
    WITH_FAST_BUILDS(slice),
    WITH_FAST_BUILDS(strided_slice),
    WITH_FAST_BUILDS(split),
    WITH_FAST(slice_grad),
    WITH_FAST(concat),
    WITH_FAST(pad),
    WITH_FAST_BUILDS(pad_grad),
    WITH_FAST(gather),
    WITH_FAST_BUILDS(gather_grad),
    NULL,
};

const oprun_plugin *oprun_plugin_entry(void) {
    static const oprun_plugin plugin = {
        .size = sizeof plugin,
        .abi = OPRUN_ABI,
        .name = "shape",
        .help = "Views, transposes, joins, slices, padding, gathering and changes of layout.",
        .ops = ops,
        .kernels = kernels,
    };
    return &plugin;
}
