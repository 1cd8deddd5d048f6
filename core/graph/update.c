#include "core/graph/update.h"

#include "core/base/memory.h"
#include "core/graph/autodiff.h"
#include "core/graph/gate.h"
#include "core/graph/instantiate.h"

#include <float.h>

/* Optimizers square gradients, and the square must still fit in f32. */
static const double largest_gradient = 1e19;

static const json_t *recipe_part(const model *source, const char *key) {
    return json_object_get(json_object_get(source->document, "recipe"), key);
}

static oprun_status write_to(graph_value *variable, graph_value *value, oprun_error *error) {
    if (value->tensor.type != variable->tensor.type ||
        !oprun_same_shape(&value->tensor, &variable->tensor)) {
        oprun_describe(error, "it gives %s for '%s', which is %s", oprun_shape(&value->tensor).text,
                       variable->tensor.name, oprun_shape(&variable->tensor).text);
        node_blame(&value->producer->about, error);
        return OPRUN_INVALID;
    }
    value->variable = variable;
    value->tensor.name = variable->tensor.name;
    return OPRUN_OK;
}

/* The stored initialiser, with the variable's type and shape among its attributes. */
static json_t *complete_initialiser(const json_t *stored, const oprun_tensor *variable) {
    json_t *shape = json_array();
    bool done = true;
    for (int32_t axis = 0; axis < variable->rank; axis++) {
        done &= json_array_append_new(shape, json_integer(variable->dims[axis])) == 0;
    }
    json_t *attrs =
        json_pack("{s:s, s:o}", "type", oprun_type_name(variable->type), "shape", shape);
    json_t *given = json_object_get(stored, "attrs");
    if (!done || (given && json_object_update_missing(attrs, given) != 0)) {
        json_decref(attrs);
        return NULL;
    }
    return json_pack("{s:s, s:o}", "op", json_text_at(stored, "op"), "attrs", attrs);
}

oprun_status graph_add_initialiser(graph *target, const model *source, const json_t *declared,
                                   graph_value *variable, oprun_error *error) {
    const char *origin = model_origin(source, declared);
    node_spec spec = {.name = json_text_at(declared, "name")};
    if (!json_object_get(declared, "init")) {
        return oprun_fail(error, OPRUN_INVALID,
                          "%s: '%s' has neither a stored value nor an initialiser", origin,
                          spec.name);
    }
    json_t *stored = complete_initialiser(json_object_get(declared, "init"), &variable->tensor);
    oprun_status status =
        stored ? node_spec_read(target, source, stored, &spec, error) : no_memory(error);
    json_decref(stored);
    TRY_IN(status, error, "%s: the initialiser of '%s'", origin, spec.name);
    spec.origin = origin;
    graph_node *node;
    OPRUN_TRY(graph_add_node(target, &spec, &node, error));
    return write_to(variable, node->values, error);
}

static oprun_status read_rule(graph *target, const model *source, const char *key, int32_t role,
                              node_spec *out_spec, oprun_error *error) {
    const json_t *stored = recipe_part(source, key);
    if (!stored) {
        return oprun_fail(error, OPRUN_INVALID, "%s: the recipe has no %s",
                          model_origin(source, json_object_get(source->document, "recipe")), key);
    }
    TRY_IN(node_spec_read(target, source, stored, out_spec, error), error, "%s",
           model_origin(source, stored));
    if (out_spec->op->about.role != role) {
        return oprun_fail(error, OPRUN_INVALID, "%s: the op '%s' cannot be a recipe's %s",
                          model_origin(source, stored), out_spec->op->about.name, key);
    }
    return OPRUN_OK;
}

static oprun_status add_slot(graph *target, const loaded_op *op, const oprun_port *port,
                             const oprun_tensor *weight, const oprun_tensor **out_slot,
                             oprun_error *error) {
    oprun_tensor like = tensor_scalar(
        pool_format(&target->pool, "%s/%s/%s", op->about.name, port->name, weight->name),
        OPRUN_I64);
    if (!like.name) {
        return no_memory(error);
    }
    if (port->flags & OPRUN_PORT_SLOT) {
        oprun_like(&like, weight);
    }
    graph_value *slot;
    OPRUN_TRY(graph_add_external(target, VALUE_VARIABLE, &like, &slot, error));
    *out_slot = &slot->tensor;
    return OPRUN_OK;
}

/* Applies an optimizer or averager to given[0]; its slots fill the ports after those given. */
static oprun_status add_rule(graph *target, node_spec spec, const list *given, oprun_error *error) {
    const loaded_op *op = spec.op;
    const oprun_tensor *weight = given->items[0];
    const oprun_tensor **inputs =
        POOL_NEW(&target->pool, const oprun_tensor *, op->input_count + given->count);
    if (!inputs) {
        return no_memory(error);
    }
    int32_t used = 0;
    for (int32_t i = 0; i < op->input_count; i++) {
        const oprun_port *port = &op->about.inputs[i];
        if (port->flags & (OPRUN_PORT_SLOT | OPRUN_PORT_COUNTER)) {
            OPRUN_TRY(add_slot(target, op, port, weight, &inputs[i], error));
        } else if (used < given->count) {
            inputs[i] = given->items[used++];
        }
    }
    if (used < given->count) {
        return oprun_fail(error, OPRUN_INVALID, "%s: %s is given too many inputs", spec.origin,
                          op->about.name);
    }
    spec.name = weight->name;
    spec.inputs = inputs;
    spec.input_count = op->input_count;
    graph_node *node;
    OPRUN_TRY(graph_add_node(target, &spec, &node, error));
    for (int32_t i = 0; i < op->output_count; i++) {
        int32_t index = op_input_named(op, op->about.outputs[i].updates);
        if (index >= 0 && inputs[index] && value_of(inputs[index])->kind == VALUE_VARIABLE) {
            OPRUN_TRY(write_to(value_of(inputs[index]), &node->values[i], error));
        }
    }
    return OPRUN_OK;
}

static oprun_status list_weights(graph *target, list *out_weights, oprun_error *error) {
    LIST_EACH (graph_value, value, &target->externals) {
        if (value->is_weight && !list_push(&target->pool, out_weights, value)) {
            return no_memory(error);
        }
    }
    return OPRUN_OK;
}

/* Closes the gate, which also tests the new running statistics, and then writes those. */
static oprun_status commit_statistics(graph *target, gate *tests, oprun_error *error) {
    LIST_EACH (graph_value, variable, &target->externals) {
        if (variable->next) {
            OPRUN_TRY(gate_watch(
                target, tests, variable->next, DBL_MAX,
                pool_format(&target->pool, "the new value of '%s'", variable->tensor.name), error));
        }
    }
    OPRUN_TRY(gate_close(target, tests, error));
    LIST_EACH (graph_value, variable, &target->externals) {
        if (variable->next) {
            const oprun_tensor *next = &variable->next->tensor;
            graph_value *copy;
            OPRUN_TRY(graph_add_role(target, OPRUN_ROLE_COPY, variable->next->producer, &next, 1,
                                     &copy, error));
            OPRUN_TRY(write_to(variable, copy, error));
        }
    }
    return OPRUN_OK;
}

oprun_status graph_add_statistics(graph *target, oprun_error *error) {
    gate tests = {0};
    return commit_statistics(target, &tests, error);
}

oprun_status training_needs(pool *owner, const model *source, list *out_names, oprun_error *error) {
    bool done = list_push(owner, out_names, json_string_value(recipe_part(source, "loss")));
    size_t index;
    json_t *name;
    json_array_foreach (json_object_get(recipe_part(source, "optimizer"), "inputs"), index, name) {
        done &= json_is_null(name) || list_push(owner, out_names, json_string_value(name));
    }
    return done ? OPRUN_OK : no_memory(error);
}

/* Lists the optimizer's inputs, with room for weight and gradient at the front. */
static oprun_status list_arguments(graph *target, const model *source, gate *tests,
                                   list *out_inputs, oprun_error *error) {
    for (int i = 0; i < 2; i++) {
        if (!list_push(&target->pool, out_inputs, NULL)) {
            return no_memory(error);
        }
    }
    size_t index;
    json_t *name;
    json_array_foreach (json_object_get(recipe_part(source, "optimizer"), "inputs"), index, name) {
        graph_value *value =
            json_is_null(name) ? NULL : graph_find(target, json_string_value(name));
        if (!list_push(&target->pool, out_inputs, value)) {
            return no_memory(error);
        }
        if (value) {
            OPRUN_TRY(gate_watch(target, tests, value, largest_gradient,
                                 pool_format(&target->pool, "'%s'", value->tensor.name), error));
        }
    }
    return OPRUN_OK;
}

static oprun_status watch_gradients(graph *target, const list *weights, graph_value **gradients,
                                    gate *tests, oprun_error *error) {
    bool any = false;
    for (int32_t i = 0; i < weights->count; i++) {
        if (!gradients[i]) {
            continue;
        }
        any = true;
        if (gradients[i]->kind == VALUE_VARIABLE) {
            /* A rule handed back a weight as a gradient, and that weight is about to change. */
            const oprun_tensor *input = &gradients[i]->tensor;
            OPRUN_TRY(
                graph_add_role(target, OPRUN_ROLE_COPY, NULL, &input, 1, &gradients[i], error));
        }
        const char *name = ((const oprun_tensor *)weights->items[i])->name;
        OPRUN_TRY(gate_watch(target, tests, gradients[i], largest_gradient,
                             pool_format(&target->pool, "the gradient of '%s'", name), error));
    }
    return any ? OPRUN_OK : oprun_fail(error, OPRUN_INVALID, "the loss depends on no weight");
}

oprun_status graph_add_training(graph *target, const model *source, oprun_error *error) {
    const char *origin = model_origin(source, json_object_get(source->document, "recipe"));
    graph_value *loss = graph_find(target, json_string_value(recipe_part(source, "loss")));
    if (oprun_count(&loss->tensor) != 1) {
        return oprun_fail(error, OPRUN_INVALID, "%s: the loss '%s' is %s; it must be one number",
                          origin, loss->tensor.name, oprun_shape(&loss->tensor).text);
    }
    node_spec optimizer = {0};
    list weights = {0};
    OPRUN_TRY(read_rule(target, source, "optimizer", OPRUN_ROLE_OPTIMIZER, &optimizer, error));
    OPRUN_TRY(list_weights(target, &weights, error));
    graph_value **gradients = POOL_NEW(&target->pool, graph_value *, weights.count);
    if (!gradients) {
        return no_memory(error);
    }
    OPRUN_TRY(graph_differentiate(target, loss, &weights, gradients, error));

    gate tests = {0};
    list inputs = {0};
    OPRUN_TRY(gate_watch(target, &tests, loss, DBL_MAX, "the loss", error));
    TRY_IN(watch_gradients(target, &weights, gradients, &tests, error), error, "%s", origin);
    OPRUN_TRY(list_arguments(target, source, &tests, &inputs, error));
    OPRUN_TRY(commit_statistics(target, &tests, error));
    for (int32_t i = 0; i < weights.count; i++) {
        if (gradients[i]) {
            inputs.items[0] = weights.items[i];
            inputs.items[1] = gradients[i];
            OPRUN_TRY(add_rule(target, optimizer, &inputs, error));
        }
    }
    return OPRUN_OK;
}

oprun_status graph_add_averaging(graph *target, const model *source, oprun_error *error) {
    node_spec averager = {0};
    list weights = {0};
    OPRUN_TRY(read_rule(target, source, "average", OPRUN_ROLE_AVERAGER, &averager, error));
    OPRUN_TRY(list_weights(target, &weights, error));
    target->phase = OPRUN_PHASE_UPDATE;
    for (int32_t i = 0; i < weights.count; i++) {
        OPRUN_TRY(add_rule(target, averager, &(list){&weights.items[i], 1, 1}, error));
    }
    return OPRUN_OK;
}

oprun_status average_prefix(pool *owner, const model *source, const registry *plugins,
                            const char **out_prefix, oprun_error *error) {
    const loaded_op *op;
    OPRUN_TRY(
        registry_need_op(plugins, json_text_at(recipe_part(source, "average"), "op"), &op, error));
    for (int32_t i = 0; i < op->input_count; i++) {
        if (op->about.inputs[i].flags & OPRUN_PORT_SLOT) {
            *out_prefix = pool_format(owner, "%s/%s/", op->about.name, op->about.inputs[i].name);
            return *out_prefix ? OPRUN_OK : no_memory(error);
        }
    }
    return oprun_fail(error, OPRUN_INVALID, "the op '%s' keeps no average", op->about.name);
}
