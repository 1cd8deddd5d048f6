#include "core/graph/scaling.h"

#include "core/base/memory.h"

oprun_status graph_add_loss_scale(graph *target, oprun_error *error) {
    oprun_tensor value = tensor_scalar(LOSS_SCALE_VALUE, OPRUN_F32);
    oprun_tensor good_steps = tensor_scalar(LOSS_SCALE_GOOD_STEPS, OPRUN_I64);
    graph_value *unread;
    OPRUN_TRY(graph_add_external(target, VALUE_VARIABLE, &good_steps, &unread, error));
    return graph_add_external(target, VALUE_VARIABLE, &value, &target->loss_scale, error);
}

static oprun_status apply_scale(graph *target, int32_t role, graph_value **value,
                                oprun_error *error) {
    const oprun_tensor *inputs[] = {&(*value)->tensor, &target->loss_scale->tensor};
    if (inputs[0]->type != OPRUN_F32) {
        return oprun_fail(error, OPRUN_INVALID,
                          "'%s' is %s, and loss scaling needs the loss and the weights in f32; "
                          "loss_scale=1 turns it off",
                          inputs[0]->name, oprun_shape(inputs[0]).text);
    }
    return graph_add_role_after(target, role, inputs, 2, value, error);
}

oprun_status scale_seed(graph *target, graph_value **seed, oprun_error *error) {
    return target->loss_scale ? apply_scale(target, OPRUN_ROLE_MULTIPLY, seed, error) : OPRUN_OK;
}

oprun_status unscale_gradients(graph *target, gradient_set *set, oprun_error *error) {
    for (int32_t i = 0; target->loss_scale && i < set->weights.count; i++) {
        if (set->values[i]) {
            OPRUN_TRY(apply_scale(target, OPRUN_ROLE_DIVIDE, &set->values[i], error));
        }
    }
    return OPRUN_OK;
}
