/* What the fusions around a bn share. */
#ifndef BN_FUSION_H
#define BN_FUSION_H

#include "bn.h"

#include "kit/match.h"

/* The bn node whose y is `value`, if nothing else reads that. */
static inline const oprun_node *bn_private(oprun_builder *builder, const oprun_tensor *value) {
    const oprun_node *node = kit_private_producer(builder, value, "bn");
    return node && node->outputs[BN_Y] == value ? node : NULL;
}

/* The inputs that stand for the second operand of a residual sum: x and table, or itself. */
typedef struct bn_addend {
    const oprun_tensor *other;
    const oprun_tensor *table;
} bn_addend;

static inline bn_addend bn_addend_of(oprun_builder *builder, const oprun_tensor *value) {
    const oprun_node *bn = bn_private(builder, value);
    return bn ? (bn_addend){bn->inputs[BN_X], bn->outputs[BN_TABLE]} : (bn_addend){value, NULL};
}

/* Emits `op`, which takes the inputs of bn_gate_grad, for the relu_grad node `gate`. */
static inline const oprun_node *bn_emit_gate(oprun_builder *builder, const char *op,
                                             const oprun_node *like, const oprun_node *gate,
                                             const oprun_tensor *x, const oprun_tensor *table) {
    const oprun_node *sum = kit_private_producer(builder, gate->inputs[0], "sum");
    /* A sum in half precision may overflow, and the weights' gradients must then see that. */
    bool is_pair = sum && sum->input_count == 2 && !oprun_is_half(gate->inputs[0]->type);
    return OPRUN_EMIT_NODE(builder, op, like, NULL, is_pair ? sum->inputs[0] : gate->inputs[0], x,
                           table, gate->inputs[1], is_pair ? sum->inputs[1] : NULL);
}

#endif
