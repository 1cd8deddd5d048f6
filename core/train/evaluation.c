#include "core/train/evaluation.h"

typedef struct running_mean {
    oprun_tensor total;
    double storage; /* the total's data */
    bool is_counted;
    double sum;
    double weight;
} running_mean;

/* The output that tells how many things `value` is the mean of, if there is one. */
static graph_value *count_of(const graph_value *value) {
    const graph_node *node = value->producer;
    for (int32_t i = 1; node && value == node->values && i < node->about.output_count; i++) {
        if (node->op->about.outputs[i].flags & OPRUN_PORT_COUNT) {
            return &node->values[i];
        }
    }
    return NULL;
}

/* Afterwards a value has a note if it depends on the data. */
static void mark_data(graph *target) {
    graph_clear_notes(target);
    LIST_EACH (graph_value, value, &target->externals) {
        value->note = value->kind == VALUE_INPUT ? value : NULL;
    }
    for (graph_node *node = target->first; node; node = node->next) {
        node->mark = 0;
        bool has_data = false;
        for (int32_t i = 0; i < node->about.input_count; i++) {
            has_data |= node->inputs[i] && value_of(node->inputs[i])->note;
        }
        for (int32_t i = 0; has_data && i < node->about.output_count; i++) {
            node->values[i].note = node;
        }
    }
}

/* Whether the node takes nothing from the data but single numbers that sum up a batch. */
static bool only_combines(const graph_node *node) {
    for (int32_t i = 0; i < node->about.input_count; i++) {
        const oprun_tensor *input = node->inputs[i];
        if (input && value_of(input)->note &&
            (oprun_count(input) != 1 || input->batch_axis != OPRUN_NO_AXIS)) {
            return false;
        }
    }
    return true;
}

static bool add_mean(evaluation *job, pool *owner, const graph_value *value) {
    LIST_EACH (running_mean, mean, &job->means) {
        if (strcmp(mean->total.name, value->tensor.name) == 0) {
            return true;
        }
    }
    running_mean *mean = POOL_NEW(owner, running_mean, 1);
    if (!mean) {
        return false;
    }
    mean->total = value->tensor;
    mean->total.name = pool_text(owner, value->tensor.name);
    mean->total.data = &mean->storage;
    mean->is_counted = count_of(value) != NULL;
    return mean->total.name && list_push(owner, &job->means, mean);
}

/* Walks back from the results to the places where rows become one number. */
static bool find_means(evaluation *job, pool *owner, graph *target) {
    mark_data(target);
    list pending = {0};
    bool done = true;
    LIST_EACH (graph_value, result, &target->results) {
        done &= list_push(&target->pool, &pending, result);
    }
    while (done && pending.count > 0) {
        const graph_value *value = pending.items[--pending.count];
        graph_node *node = value->producer;
        if (!value->note) {
            continue;
        }
        if (!node || count_of(value) || !only_combines(node)) {
            done = add_mean(job, owner, value);
        } else if (node->mark++ == 0) {
            for (int32_t i = 0; i < node->about.input_count; i++) {
                done &= !node->inputs[i] || list_push(&target->pool, &pending, node->inputs[i]);
            }
        }
    }
    return done;
}

/* Swaps the graph's results for pairs: each mean, then its count or itself again. */
static oprun_status expose_means(void *context, graph *target, oprun_error *error) {
    evaluation *job = context;
    if (!job->batches.full && !find_means(job, &job->batches.source->run->pool, target)) {
        return no_memory(error);
    }
    LIST_EACH (graph_value, result, &target->results) {
        result->result_count--;
    }
    target->results.count = 0;
    LIST_EACH (running_mean, mean, &job->means) {
        graph_value *value = graph_find(target, mean->total.name);
        OPRUN_TRY(graph_add_result(target, value, error));
        OPRUN_TRY(graph_add_result(target, mean->is_counted ? count_of(value) : value, error));
    }
    return OPRUN_OK;
}

oprun_status evaluation_plan(evaluation *job, const char *const *outputs, int32_t output_count,
                             bool averaged, oprun_error *error) {
    session *run = job->batches.source->run;
    session_request request = {
        .averaged = averaged, .outputs = outputs, .output_count = output_count};
    OPRUN_TRY(pass_plan(&job->batches, request, false, expose_means, job, error));
    job->totals = POOL_NEW(&run->pool, const oprun_tensor *, job->means.count);
    if (!job->totals) {
        return no_memory(error);
    }
    for (int32_t i = 0; i < job->means.count; i++) {
        job->totals[i] = &((running_mean *)job->means.items[i])->total;
    }
    request.feeds = job->totals;
    request.feed_count = job->means.count;
    return session_plan(run, &request, &job->finish, error);
}

static void add_batch(evaluation *job, const plan *work, int64_t rows) {
    for (int32_t i = 0; i < job->means.count; i++) {
        running_mean *mean = job->means.items[i];
        double weight =
            mean->is_counted ? oprun_load(plan_result(work, 2 * i + 1), 0) : (double)rows;
        if (weight != 0) {
            mean->sum += weight * oprun_load(plan_result(work, 2 * i), 0);
            mean->weight += weight;
        }
    }
}

oprun_status evaluation_run(evaluation *job, double *out_values, oprun_error *error) {
    LIST_EACH (running_mean, mean, &job->means) {
        mean->sum = mean->weight = 0;
    }
    int64_t rows;
    for (int64_t first = 0; first < job->batches.epoch_rows; first += rows) {
        plan *work;
        OPRUN_TRY(pass_run(&job->batches, 0, first, false, &work, &rows, error));
        add_batch(job, work, rows);
    }
    LIST_EACH (running_mean, mean, &job->means) {
        oprun_store(&mean->total, 0, mean->weight != 0 ? mean->sum / mean->weight : 0);
    }
    OPRUN_TRY(session_run(job->batches.source->run, job->finish, job->totals, error));
    for (int32_t i = 0; i < job->finish->graph->results.count; i++) {
        out_values[i] = oprun_load(plan_result(job->finish, i), 0);
    }
    return OPRUN_OK;
}
