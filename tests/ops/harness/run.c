/* From a job to a document, a plan and a result. */
#include "tests/ops/harness/internal.h"

#include "core/plugin/isa.h"

#include <stdlib.h>

static const char *latest = "nothing has run";

const char *latest_run(void) {
    return latest;
}

/* ThreadSanitizer is slow, and every instruction set shares its work out by the same source. */
static int first_isa(void) {
    int first = 0;
#if defined(__SANITIZE_THREAD__)
    while (isa_available(first + 1)) {
        first++;
    }
#endif
    return first;
}

const op_variant *op_variant_at(int index) {
    static op_variant variants[32] = {{.reference = true}};
    if (index > 0) {
        const char *isa = isa_available(first_isa() + (index - 1) / 2);
        if (!isa) {
            return NULL;
        }
        variants[index] = (op_variant){.isa = isa, .staged = index % 2 == 0};
    }
    return &variants[index];
}

const op_variant *op_variant_after(const op_variant *variant) {
    return op_variant_at((int)(variant - op_variant_at(0)) + 1);
}

/* Loading the plugins costs more than most runs, so the last runtime is kept for the next. */
static test_runtime *kept_runtime;

static void stop_kept_runtime(void) {
    if (kept_runtime) {
        executor_destroy(kept_runtime->runner);
        registry_destroy(kept_runtime->plugins);
        uv_loop_close(&kept_runtime->loop);
        kept_runtime = NULL;
    }
}

static test_runtime *runtime_for(const op_variant *variant, const op_job *job) {
    const oprun_plugin *plugin = job->plugin;
    static test_runtime_options kept;
    test_runtime_options wanted = {.isa = variant->isa,
                                   .threads = variant->threads > 0 ? variant->threads : 1,
                                   .extra = &harness_plugin,
                                   .request = job->request};
    if (!kept_runtime) {
        atexit(stop_kept_runtime);
    }
    if (!kept_runtime || kept.isa != wanted.isa || kept.threads != wanted.threads ||
        kept.request != wanted.request) {
        stop_kept_runtime();
        kept_runtime = test_runtime_start(wanted);
        kept = wanted;
    }
    if (plugin && !registry_plugin(kept_runtime->plugins, plugin->name)) {
        oprun_error error;
        ASSERT_OK(registry_add(kept_runtime->plugins, plugin, "test", "", &error));
    }
    kept_runtime->notices[0] = '\0';
    return kept_runtime;
}

/* A document and a request in the making. */
typedef struct draft {
    const char *declarations;
    const char *nodes;
    oprun_tensor tensors[OP_MAX_PORTS + 1];
    const oprun_tensor *feeds[OP_MAX_PORTS + 1];
    const char *outputs[OP_MAX_PORTS + 1];
    const char *gradients[OP_MAX_PORTS];
    session_request request;
} draft;

static const char *joined(const char *items, const char *item) {
    return items ? text_of("%s, %s", items, item) : item;
}

/* Returns the name under which the tensor is fed; nodes read it as `name`. */
static const char *add_feed(draft *made, const char *name, const oprun_tensor *tensor,
                            bool staged) {
    const char *fed = staged ? text_of("fed_%s", name) : name;
    const char *dims = NULL;
    for (int32_t axis = 0; axis < tensor->rank; axis++) {
        bool is_batch = axis == tensor->batch_axis;
        dims = joined(dims, is_batch ? "'batch'" : text_of("%lld", (long long)tensor->dims[axis]));
    }
    made->declarations =
        joined(made->declarations, text_of("{'name': '%s', 'type': '%s', 'shape': [%s]}", fed,
                                           oprun_type_name(tensor->type), dims ? dims : ""));
    if (staged) {
        made->nodes =
            joined(made->nodes,
                   text_of("{'op': 'stage', 'inputs': ['%s'], 'outputs': ['%s']}", fed, name));
    }
    int32_t index = made->request.feed_count++;
    made->tensors[index] = *tensor;
    made->tensors[index].name = fed;
    made->feeds[index] = &made->tensors[index];
    return fed;
}

/* "'x0', null, 'x2'" for the prefix "x" and bits 0 and 2. */
static const char *port_names(const char *prefix, uint32_t ports) {
    const char *names = NULL;
    for (int index = 0; ports >> index != 0; index++) {
        names = joined(names, ports >> index & 1 ? text_of("'%s%d'", prefix, index) : "null");
    }
    return names ? names : "";
}

static const char *own_nodes(const op_job *job, uint32_t inputs) {
    if (job->nodes) {
        const char *start = strchr(job->nodes, '[');
        const char *end = strrchr(job->nodes, ']');
        ck_assert_msg(start && end, "the nodes are not a list: %s", job->nodes);
        return text_of("%.*s", (int)(end - start - 1), start + 1);
    }
    return text_of("{'op': '%s', 'inputs': [%s], 'outputs': [%s], 'attrs': %s}", job->op,
                   port_names("x", inputs), port_names("y", job->outputs | 1),
                   job->attrs ? job->attrs : "{}");
}

static bool is_weighted(const op_job *job) {
    return job->gradients != 0 && job->upstream;
}

static model *write_draft(const op_job *job, bool staged, draft *made) {
    session_request *request = &made->request;
    *request = (session_request){.job = JOB_COMPUTE,
                                 .mode = job->mode,
                                 .feeds = made->feeds,
                                 .outputs = made->outputs,
                                 .gradients = made->gradients};
    if (is_weighted(job)) {
        made->outputs[request->output_count++] = "weighted";
    }
    uint32_t inputs = 0;
    for (int index = 0; index < OP_MAX_PORTS; index++) {
        if (job->inputs[index]) {
            const char *fed = add_feed(made, text_of("x%d", index), job->inputs[index], staged);
            inputs |= 1u << index;
            if (job->gradients >> index & 1) {
                made->gradients[request->gradient_count++] = fed;
            }
        }
        if ((job->outputs | 1) >> index & 1) {
            made->outputs[request->output_count++] = text_of("y%d", index);
        }
    }
    ck_assert_msg((job->gradients & ~inputs) == 0, "an absent input has no gradient (%s)", latest);
    made->nodes = joined(made->nodes, own_nodes(job, inputs));
    if (is_weighted(job)) {
        add_feed(made, "upstream", job->upstream, staged);
        made->nodes = joined(
            made->nodes, "{'op': 'mul', 'inputs': ['y0', 'upstream'], 'outputs': ['weighted']}");
    }
    return model_from_json(text_of("{'inputs': [%s], 'nodes': [%s]}",
                                   made->declarations ? made->declarations : "", made->nodes));
}

static void collect(const op_job *job, const plan *work, op_result *result) {
    int32_t next = is_weighted(job) ? 1 : 0;
    for (int index = 0; index < OP_MAX_PORTS; index++) {
        if ((job->outputs | 1) >> index & 1) {
            const oprun_tensor *output = plan_result(work, next++);
            result->outputs[index] = tensor_as(output, output->type);
        }
    }
    for (int index = 0; index < OP_MAX_PORTS; index++) {
        if (job->gradients >> index & 1) {
            const oprun_tensor *gradient = plan_result(work, next++);
            result->gradients[index] = tensor_as(gradient, gradient->type);
        }
    }
    result->kernels = " ";
    LIST_EACH (const plan_task, task, &work->tasks) {
        result->kernels = text_of("%s%s:%s ", result->kernels, task->node->op->about.name,
                                  task->node->kernel->about.name);
    }
}

static const char *describe(const op_job *job, const op_variant *variant) {
    const char *shapes = NULL;
    for (int index = 0; index < OP_MAX_PORTS; index++) {
        if (job->inputs[index]) {
            shapes = joined(shapes, text_of("%s", oprun_shape(job->inputs[index]).text));
        }
    }
    const char *isa = variant->isa ? variant->isa : "fast";
    return text_of("%s%s%s(%s) %s; %s kernels%s%s, %d threads", job->label ? job->label : "",
                   job->label ? ": " : "", job->op ? job->op : "graph", shapes ? shapes : "",
                   job->attrs ? job->attrs : "{}", variant->reference ? "reference" : isa,
                   variant->staged ? ", staged" : "", variant->unfused ? ", unfused" : "",
                   variant->threads > 0 ? variant->threads : 1);
}

oprun_status op_try(const op_job *job, const op_variant *variant, op_result *out_result,
                    oprun_error *error) {
    latest = describe(job, variant);
    *out_result = (op_result){0};
    test_runtime *runtime = runtime_for(variant, job);
    draft made = {0};
    model *source = write_draft(job, variant->staged, &made);
    uint32_t flags =
        (variant->reference ? PLAN_REFERENCE : 0) | (variant->unfused ? PLAN_UNFUSED : 0);
    session *run = NULL;
    plan *work = NULL;
    oprun_status status =
        session_create(source, runtime->plugins, runtime->runner, flags, &run, error);
    if (status == OPRUN_OK) {
        status = session_plan(run, &made.request, &work, error);
    }
    if (status == OPRUN_OK) {
        run->clock = job->clock ? *job->clock : run->clock;
        status = session_run(run, work, made.feeds, error);
    }
    if (status == OPRUN_OK) {
        collect(job, work, out_result);
    }
    out_result->notices = text_of("%s", runtime->notices);
    if (run) {
        session_destroy(run);
    }
    model_destroy(source);
    return status;
}

op_result op_run(const op_job *job, const op_variant *variant) {
    oprun_error error;
    op_result result;
    oprun_status status = op_try(job, variant, &result, &error);
    ck_assert_msg(status == OPRUN_OK, "%s (%s)", error.message, latest);
    return result;
}
