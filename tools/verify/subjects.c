/* What there is to try: the plugin's ops, and examples that reach them. */
#include "tools/verify/survey.h"

#include <fnmatch.h>

enum {
    PARSED_ALTERNATIVES = 64,
};

bool survey_admits(const survey *self, const char *name) {
    return !self->options->filter || fnmatch(self->options->filter, name, 0) == 0;
}

op_record *survey_op(const survey *self, const char *name) {
    for (int32_t i = 0; i < self->op_count; i++) {
        if (strcmp(self->ops[i].name, name) == 0) {
            return &self->ops[i];
        }
    }
    return NULL;
}

static size_t length_of(const void *items) {
    size_t count = 0;
    while (items && ((const void *const *)items)[count]) {
        count++;
    }
    return count;
}

static void add_op(survey *self, const char *name, const char *kernel) {
    bool is_admitted = survey_admits(self, name) || (kernel && survey_admits(self, kernel));
    if (is_admitted && !survey_op(self, name)) {
        self->ops[self->op_count++].name = name;
    }
}

static oprun_status list_ops(survey *self, oprun_error *error) {
    const oprun_plugin *about = self->about;
    self->ops =
        shared_allocate(length_of(about->ops) + length_of(about->kernels), sizeof(op_record));
    self->kernels = shared_allocate(length_of(about->kernels), sizeof(kernel_record));
    self->fusions_applied = shared_allocate(length_of(about->fusions), sizeof(bool));
    if (!self->ops || !self->kernels || !self->fusions_applied) {
        return no_memory(error);
    }
    for (size_t i = 0; i < length_of(about->ops); i++) {
        add_op(self, about->ops[i]->name, NULL);
    }
    for (size_t i = 0; i < length_of(about->kernels); i++) {
        add_op(self, about->kernels[i]->op, about->kernels[i]->name);
    }
    bool has_any = self->op_count > 0;
    for (size_t i = 0; i < length_of(about->fusions); i++) {
        has_any |= survey_admits(self, about->fusions[i]->name);
    }
    if (self->options->filter && !has_any) {
        return oprun_fail(error, OPRUN_INVALID,
                          "the filter '%s' matches no op, kernel or fusion of the plugin %s",
                          self->options->filter, about->name);
    }
    return OPRUN_OK;
}

typedef struct gathering {
    survey *owner;
    list texts;
    list probed; /* loaded_op */
    probe_result *result;
    const loaded_op *op; /* that is being probed */
} gathering;

static oprun_status add_text(gathering *self, const char *text, oprun_error *error) {
    return text && (list_has(&self->texts, text) ||
                    list_push(&self->owner->pool, &self->texts, text))
               ? OPRUN_OK
               : no_memory(error);
}

static oprun_status probe_in_child(void *context, oprun_error *error) {
    gathering *self = context;
    return probe_op(self->op, self->result, error);
}

/* A call that crashes the shape rule becomes an example, and so is shrunk and saved like others. */
static oprun_status probe(gathering *self, const loaded_op *op, oprun_error *error) {
    survey *owner = self->owner;
    self->op = op;
    oprun_status status =
        isolate(owner->cell, owner->options->timeout_seconds, probe_in_child, self, error);
    if (status == OPRUN_FAULT) {
        oprun_error text;
        probe_latest(op, self->result, &text);
        return add_text(self, pool_text(&owner->pool, text.message), error);
    }
    op_record *record = survey_op(owner, op->about.name);
    if (record) {
        snprintf(record->refusal, sizeof record->refusal, "%s",
                 status == OPRUN_OK ? self->result->refusal : error->message);
    }
    for (int group = 0; status == OPRUN_OK && group < PROBE_GROUPS; group++) {
        const char *text = self->result->examples[group];
        OPRUN_TRY(*text ? add_text(self, pool_text(&owner->pool, text), error) : OPRUN_OK);
    }
    return status == OPRUN_INVALID ? OPRUN_OK : status;
}

/* The examples that the op's plugin has for it, or else what probing finds. */
static oprun_status add_examples_of(gathering *self, const loaded_op *op, oprun_error *error) {
    if (list_has(&self->probed, op)) {
        return OPRUN_OK;
    }
    if (!list_push(&self->owner->pool, &self->probed, op)) {
        return no_memory(error);
    }
    bool has_example = false;
    for (const char *const *text = op->plugin->about.examples; text && *text; text++) {
        if (example_mentions(*text, op->about.name)) {
            has_example |= example_ends_in(*text, op->about.name);
            OPRUN_TRY(add_text(self, *text, error));
        }
    }
    return has_example || !op->about.help ? OPRUN_OK : probe(self, op, error);
}

/* A hidden op is emitted by some other op of its plugin, or by one of its fusions. */
static oprun_status reach(gathering *self, const char *name, oprun_error *error) {
    const registry *plugins = self->owner->catalog.plugins;
    const loaded_op *op = registry_op(plugins, name);
    LIST_EACH (const loaded_op, other, &plugins->ops) {
        if (op && (other == op || (!op->about.help && other->plugin == op->plugin))) {
            OPRUN_TRY(add_examples_of(self, other, error));
        }
    }
    return OPRUN_OK;
}

static oprun_status check_example(const survey *self, const char *text, oprun_error *error) {
    for (int i = 0; i < (strchr(text, '{') ? PARSED_ALTERNATIVES : 1); i++) {
        sketch parsed;
        draw chosen = {.example = text, .choice_seed = chance(0, (uint64_t)i)};
        oprun_status status = example_parse(self->catalog.plugins, &chosen, &parsed, error);
        sketch_clear(&parsed);
        TRY_IN(status, error, "plugin %s, example \"%s\"", self->about->name, text);
    }
    return OPRUN_OK;
}

oprun_status survey_prepare(survey *self, oprun_error *error) {
    OPRUN_TRY(list_ops(self, error));
    gathering found = {.owner = self, .result = shared_allocate(1, sizeof(probe_result))};
    if (!found.result) {
        return no_memory(error);
    }
    for (const char *const *text = self->about->examples; text && *text; text++) {
        OPRUN_TRY(check_example(self, *text, error));
        OPRUN_TRY(add_text(&found, *text, error));
    }
    int32_t own_count = found.texts.count;
    for (int32_t i = 0; i < self->op_count; i++) {
        OPRUN_TRY(reach(&found, self->ops[i].name, error));
    }
    for (const oprun_fusion *const *fusion = self->about->fusions; fusion && *fusion; fusion++) {
        bool is_due = own_count == 0 && survey_admits(self, (*fusion)->name);
        OPRUN_TRY(is_due ? reach(&found, (*fusion)->op, error) : OPRUN_OK);
    }
    self->examples = shared_allocate((size_t)found.texts.count, sizeof(example_record));
    for (int32_t i = 0; self->examples && i < found.texts.count; i++) {
        self->examples[self->example_count++] =
            (example_record){.text = found.texts.items[i], .is_own = i < own_count};
    }
    return self->examples ? OPRUN_OK : no_memory(error);
}
