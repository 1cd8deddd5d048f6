/* Each direction of the layer is one matrix product. Empty tensors are left to the reference. */
#include "fc.h"
#include "kit/gemm/product.h"
#include "kit/gemm/sums.h"

typedef struct fc_product {
    gemm_shape shape;
    const oprun_tensor *a;
    const oprun_tensor *b;
    gemm_ending ending;
} fc_product;

static fc_product product_of(const oprun_node *node) {
    const oprun_tensor *x = node->inputs[FC_X];
    const oprun_tensor *weight = node->inputs[FC_WEIGHT];
    int64_t rows = oprun_span(x, 0, x->rank - 1);
    int64_t out = weight->dims[0];
    int64_t in = weight->dims[1];
    bool is_gated = oprun_is_op(node, "relu_fc_grad_input");
    if (is_gated || oprun_is_op(node, "fc_grad_input")) {
        gemm_shape shape = {.rows = rows, .columns = in, .depth = out};
        return (fc_product){
            shape, node->inputs[FC_DY], weight, {.gate = is_gated ? x->data : NULL}};
    }
    if (oprun_is_op(node, "fc_grad_weight")) {
        gemm_shape shape = {.rows = out, .columns = in, .depth = rows, .a_transposed = true};
        return (fc_product){shape, node->inputs[FC_DY], x, {0}};
    }
    gemm_shape shape = {.rows = rows, .columns = out, .depth = in, .b_transposed = true};
    const oprun_tensor *bias = node->inputs[FC_BIAS];
    gemm_ending ending = {.bias = bias ? bias->data : NULL, .relu = oprun_is_op(node, "fc_relu")};
    return (fc_product){shape, x, weight, ending};
}

static bool query_product(const oprun_node *node, oprun_needs *out_needs) {
    gemm_shape shape = product_of(node).shape;
    if (shape.rows == 0 || shape.columns == 0 || shape.depth == 0) {
        return false;
    }
    gemm_product_needs(&shape, out_needs);
    return true;
}

static oprun_status run_product(const oprun_call *call, oprun_error *error) {
    (void)error;
    fc_product product = product_of(call->node);
    gemm_product(call, &product.shape, product.a->data, product.b->data, &product.ending);
    return OPRUN_OK;
}

const oprun_kernel KIT_NAME(fc_fast) = {KIT_FAST_KERNEL("fc"), .query = query_product,
                                        .run = run_product};
const oprun_kernel KIT_NAME(fc_grad_input_fast) = {KIT_FAST_KERNEL("fc_grad_input"),
                                                   .query = query_product, .run = run_product};
const oprun_kernel KIT_NAME(fc_grad_weight_fast) = {KIT_FAST_KERNEL("fc_grad_weight"),
                                                    .query = query_product, .run = run_product};
const oprun_kernel KIT_NAME(fc_grad_bias_fast) = {
    KIT_FAST_KERNEL("fc_grad_bias"), .query = gemm_column_sums_query, .run = gemm_column_sums_run};
const oprun_kernel KIT_NAME(fc_relu_fast) = {KIT_FAST_KERNEL("fc_relu"), .query = query_product,
                                             .run = run_product};
const oprun_kernel KIT_NAME(relu_fc_grad_input_fast) = {KIT_FAST_KERNEL("relu_fc_grad_input"),
                                                        .query = query_product, .run = run_product};
