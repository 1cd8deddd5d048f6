/* Batch normalization. Users write `bn`; its gradient rule and its fusions emit the other ops,
 * which know it through the table that it saves (kit/bn_table.h).
 *
 *   bn_relu           relu(bn(x) + other), where `other` is optional and may have a bn of its own.
 *                     The bn node stays, with its y unread, and only measures.
 *   bn_grad_weights   the gradients of weight and bias
 *   bn_grad_input     the gradient of x. With `relu`, both take the gradient of relu(bn(x))
 *   bn_gate_grad      relu_grad(dy + more, y), and bn_grad_weights of that, in one pass */
#ifndef BN_H
#define BN_H

#include "kit/bn_table.h"
#include "kit/isa.h"

/* Ports and attributes, op by op. */
enum {
    BN_X,
    BN_WEIGHT,
    BN_BIAS,
    BN_MEAN,
    BN_VARIANCE,
    BN_BATCHES,
};
enum {
    BN_Y,
    BN_NEXT_MEAN,
    BN_NEXT_VARIANCE,
    BN_NEXT_BATCHES,
    BN_TABLE,
};
enum {
    BN_EPS,
    BN_MOMENTUM,
    BN_MODE,
    BN_RUNNING_VARIANCE,
};
enum {
    BN_UNBIASED,
    BN_BIASED,
};
enum {
    BN_MODE_TRAIN,
    BN_MODE_FROZEN,
    BN_MODE_CUMULATIVE,
    BN_MODE_BATCH,
};

enum {
    RELU_X,
    RELU_TABLE,
    RELU_OTHER,
    RELU_OTHER_TABLE,
};

/* The three backward ops start alike. */
enum {
    GRAD_DY,
    GRAD_X,
    GRAD_TABLE,
    GRAD_D_WEIGHT = GRAD_TABLE + 1, /* bn_grad_input */
    GRAD_D_BIAS,
    GRAD_Y = GRAD_TABLE + 1, /* bn_gate_grad */
    GRAD_MORE,
};
enum {
    GRAD_RELU,
};

/* The gradients of weight and bias are an op's last two outputs. */
static inline const oprun_tensor *bn_d_weight(const oprun_node *node) {
    return node->outputs[node->output_count - 2];
}

static inline const oprun_tensor *bn_d_bias(const oprun_node *node) {
    return node->outputs[node->output_count - 1];
}

extern const oprun_op bn_op, bn_relu_op, bn_grad_weights_op, bn_grad_input_op, bn_gate_grad_op;
extern const oprun_kernel bn_reference, bn_relu_reference, bn_grad_weights_reference,
    bn_grad_input_reference, bn_gate_grad_reference;
extern const oprun_fusion bn_relu_fusion, bn_gate_fusion;

/* Whether a bn node normalizes by the batch's own statistics. An empty batch has none. */
bool bn_measures(const oprun_node *node);

/* The mean and the biased variance that a channel is normalized by. */
typedef struct bn_moments {
    double mean;
    double variance;
} bn_moments;

bn_moments bn_running_moments(const oprun_call *call, int64_t channel);

/* Writes the next `batches`, and gives the share of this batch in the next running statistics. */
oprun_status bn_count_batch(const oprun_call *call, double *out_share, oprun_error *error);

/* Writes one channel of the table and of the next running statistics. */
void bn_record(const oprun_call *call, int64_t channel, bn_moments moments, double share);

/* Writes one channel's parameter gradients from the sums of dy and of dy * (x - center). */
void bn_record_gradients(const oprun_call *call, int64_t channel, double dy_sum,
                         double product_sum);

#endif
