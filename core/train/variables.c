#include "core/train/variables.h"

#include "core/graph/update.h"

static oprun_status bind_variable(session *run, const plan_buffer *buffer, graph *initialisers,
                                  oprun_error *error) {
    const graph_value *variable = buffer->external;
    const oprun_tensor *wanted = &variable->tensor;
    oprun_tensor *stored = tensor_set_find(&run->model->tensors, wanted->name);
    if (stored && (stored->type != wanted->type || !oprun_same_shape(stored, wanted))) {
        return oprun_fail(error, OPRUN_INVALID, "%s: '%s' is stored as %s, and must be %s",
                          run->model->path, wanted->name, oprun_shape(stored).text,
                          oprun_shape(wanted).text);
    }
    if (!stored) {
        bool is_declared = strcmp(wanted->name, json_text_at(variable->declared, "name")) == 0;
        if (is_declared) {
            graph_value *copy;
            OPRUN_TRY(graph_add_external(initialisers, VALUE_VARIABLE, wanted, &copy, error));
            OPRUN_TRY(
                graph_add_initialiser(initialisers, run->model, variable->declared, copy, error));
        }
        OPRUN_TRY(tensor_set_add(&run->model->tensors, wanted, &stored, error));
        if (!is_declared) {
            memset(stored->data, 0, oprun_bytes(stored));
        }
    }
    plan_bind_buffer(buffer, stored->data);
    return OPRUN_OK;
}

/* Takes the graph. Initial values are those of step 0, whenever they are made. */
static oprun_status initialise(session *run, graph *initialisers, oprun_error *error) {
    plan *work;
    OPRUN_TRY(plan_create(initialisers, run->plan_flags, &work, error));
    LIST_EACH (plan_buffer, buffer, &work->variables) {
        const char *name = buffer->external->tensor.name;
        plan_bind_buffer(buffer, tensor_set_find(&run->model->tensors, name)->data);
    }
    oprun_clock now = run->clock;
    run->clock = (oprun_clock){.size = sizeof now, .seed = now.seed};
    oprun_status status = session_run(run, work, NULL, error);
    run->clock = now;
    plan_destroy(work);
    return status;
}

oprun_status variables_bind(session *run, plan *work, oprun_error *error) {
    graph *initialisers = graph_create(run->plugins, OPRUN_MODE_INFER);
    if (!initialisers) {
        return no_memory(error);
    }
    oprun_status status = OPRUN_OK;
    for (int32_t i = 0; status == OPRUN_OK && i < work->variables.count; i++) {
        status = bind_variable(run, work->variables.items[i], initialisers, error);
    }
    bool has_new_tensors = initialisers->first != NULL;
    if (status == OPRUN_OK && has_new_tensors) {
        status = initialise(run, initialisers, error);
    } else {
        graph_destroy(initialisers);
    }
    run->tainted |= status != OPRUN_OK && has_new_tensors;
    return status;
}
