/* The fast kernel takes a short cut that is wrong for negative numbers; the reference is right. */
#include "example.h"

static oprun_status run_reference(const oprun_call *call, oprun_error *error) {
    (void)error;
    for (int64_t i = 0, count = oprun_count(call->outputs[0]); i < count; i++) {
        oprun_store(call->outputs[0], i, cbrt(oprun_load(call->inputs[0], i)));
    }
    return OPRUN_OK;
}

static oprun_status run_fast(const oprun_call *call, oprun_error *error) {
    (void)error;
    const float *x = call->inputs[0]->data;
    float *y = call->outputs[0]->data;
    for (int64_t i = 0, count = oprun_count(call->outputs[0]); i < count; i++) {
        y[i] = powf(x[i], 1.0f / 3); /* the fault */
    }
    return OPRUN_OK;
}

EXAMPLE_PLUGIN_WITH("kernel_mismatch", EXAMPLE_OP("cube_root", "The real cube root"),
                    .kernels = (const oprun_kernel *const[]){
                        OPRUN_REFERENCE("cube_root", run_reference),
                        EXAMPLE_KERNEL("cube_root", run_fast), NULL})
