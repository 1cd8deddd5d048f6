/* The graph behind each kind of session job. */
#include "core/graph/accumulate.h"
#include "core/graph/autocast.h"
#include "core/graph/autodiff.h"
#include "core/graph/average.h"
#include "core/graph/carried.h"
#include "core/graph/instantiate.h"
#include "core/graph/scaling.h"
#include "core/graph/summary.h"
#include "core/graph/update.h"
#include "core/train/session.h"

static oprun_status list_wanted(graph *target, const model *source, const session_request *request,
                                list *out_names, oprun_error *error) {
    bool done = true;
    for (int32_t i = 0; i < request->output_count; i++) {
        done &= list_push(&target->pool, out_names, request->outputs[i]);
    }
    for (int32_t i = 0; i < request->gradient_count; i++) {
        done &= list_push(&target->pool, out_names, request->gradients[i]);
    }
    for (int32_t i = 0; request->job == JOB_TRAIN && i < request->feed_count; i++) {
        const char *name = request->feeds[i]->name;
        if (carried_kind_of(name) != CARRIED_NOTHING) {
            done &= list_push(&target->pool, out_names, carried_owner(name));
        }
    }
    if (request->job == JOB_AVERAGE) {
        size_t index;
        json_t *variable;
        json_array_foreach (json_object_get(source->document, "variables"), index, variable) {
            done &= list_push(&target->pool, out_names, json_text_at(variable, "name"));
        }
    } else if (request->job != JOB_COMPUTE && request->job != JOB_TALLY) {
        OPRUN_TRY(training_needs(&target->pool, source, out_names, error));
    }
    return done ? OPRUN_OK : no_memory(error);
}

static oprun_status add_zeros(graph *target, const graph_value *like, graph_value **out_zeros,
                              oprun_error *error) {
    OPRUN_TRY(graph_add_external(target, VALUE_ZEROS, &like->tensor, out_zeros, error));
    (*out_zeros)->tensor.data = pool_allocate(&target->pool, oprun_bytes(&like->tensor), 1);
    return (*out_zeros)->tensor.data ? OPRUN_OK : no_memory(error);
}

static oprun_status add_gradients(graph *target, const session_request *request,
                                  oprun_error *error) {
    list sources = {0};
    graph_value **gradients = POOL_NEW(&target->pool, graph_value *, request->gradient_count);
    for (int32_t i = 0; i < request->gradient_count; i++) {
        graph_value *source = graph_find(target, request->gradients[i]);
        if (!oprun_is_float(source->tensor.type)) {
            return oprun_fail(error, OPRUN_INVALID, "'%s' is %s, and only floats have gradients",
                              request->gradients[i], oprun_shape(&source->tensor).text);
        }
        if (autocast_is_half(source)) {
            return oprun_fail(error, OPRUN_INVALID,
                              "'%s' is computed in half precision; ask for the gradient of an "
                              "input or a weight",
                              request->gradients[i]);
        }
        if (!gradients || !list_push(&target->pool, &sources, source)) {
            return no_memory(error);
        }
    }
    if (request->output_count == 0) {
        return oprun_fail(error, OPRUN_INVALID, "there is no output to differentiate");
    }
    OPRUN_TRY(graph_differentiate(target, graph_find(target, request->outputs[0]), &sources,
                                  gradients, error));
    for (int32_t i = 0; i < sources.count; i++) {
        if (!gradients[i]) {
            OPRUN_TRY(add_zeros(target, sources.items[i], &gradients[i], error));
        }
        OPRUN_TRY(graph_add_result(target, gradients[i], error));
    }
    return OPRUN_OK;
}

static oprun_status build_job(session *run, const session_request *request, graph *target,
                              oprun_error *error) {
    recipe settings = {.precision = run->model->progress.precision};
    if (recipe_part(run->model, "loss")) {
        OPRUN_TRY(recipe_read(run->model, &settings, error));
    }
    list wanted = {0};
    instantiation forward = {
        .source = run->model,
        .symbols = run->symbols,
        .feeds = request->feeds,
        .feed_count = request->feed_count,
        .wanted = &wanted,
        .precision = settings.precision,
    };
    if (request->averaged) {
        OPRUN_TRY(average_prefix(&target->pool, run->model, run->plugins, &forward.variable_prefix,
                                 error));
    }
    OPRUN_TRY(list_wanted(target, run->model, request, &wanted, error));
    OPRUN_TRY(graph_instantiate(target, &forward, error));
    if (settings.loss_scale > 0 && !request->is_half_step &&
        (request->job == JOB_TRAIN || request->job == JOB_ACCUMULATE)) {
        OPRUN_TRY(graph_add_loss_scale(target, error));
    }
    list outputs = {0};
    for (int32_t i = 0; i < request->output_count; i++) {
        if (!list_push(&target->pool, &outputs, graph_find(target, request->outputs[i]))) {
            return no_memory(error);
        }
    }
    if (request->job == JOB_ACCUMULATE) {
        return graph_add_accumulation(target, run->model, &outputs, error);
    }
    LIST_EACH (graph_value, output, &outputs) {
        graph_value *result = output;
        if (request->job == JOB_TRAIN && output->kind == VALUE_VARIABLE) {
            /* It is read after the step, which changes it. */
            const oprun_tensor *input = &output->tensor;
            OPRUN_TRY(graph_add_role(target, OPRUN_ROLE_COPY, NULL, &input, 1, &result, error));
        }
        OPRUN_TRY(graph_add_result(target, result, error));
        if (request->job == JOB_TALLY) {
            graph_value *count = summary_count(output);
            OPRUN_TRY(graph_add_result(target, count ? count : output, error));
        }
    }
    switch (request->job) {
    case JOB_TRAIN:
        return graph_add_training(target, run->model, error);
    case JOB_AVERAGE:
        return graph_add_averaging(target, run->model, error);
    case JOB_REFRESH:
        return graph_add_statistics(target, error);
    default:
        OPRUN_TRY(request->gradient_count > 0 ? add_gradients(target, request, error) : OPRUN_OK);
        LIST_EACH (graph_value, variable, &target->externals) {
            if (request->is_half_step && variable->next) {
                OPRUN_TRY(graph_add_result(target, variable->next, error));
            }
        }
        return OPRUN_OK;
    }
}

oprun_status session_build(session *run, const session_request *request, graph **out_graph,
                           oprun_error *error) {
    bool trains = request->job == JOB_TRAIN || request->job == JOB_ACCUMULATE;
    int32_t mode = trains                        ? OPRUN_MODE_TRAIN
                   : request->job == JOB_REFRESH ? OPRUN_MODE_REFRESH
                                                 : request->mode;
    graph *target = graph_create(run->plugins, mode);
    oprun_status status = target ? build_job(run, request, target, error) : no_memory(error);
    if (status != OPRUN_OK) {
        graph_destroy(target);
        return status;
    }
    *out_graph = target;
    return OPRUN_OK;
}
