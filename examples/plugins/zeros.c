/* An interposer: `--plugin ./zeros.so:OP` tells at the end how many of an op's results were zero,
 * which shows dead ReLUs. It sees the ops after fusion, as `oprun dump --plan` lists them. */
#include <oprun/helpers.h>

#include <stdatomic.h>

/* One for each runtime, so two in a process do not meet. */
typedef struct tally {
    const oprun_host *host;
    char op[128];
    atomic_llong zeros; /* several nodes end at once, on different threads */
    atomic_llong elements;
} tally;

static oprun_status init(const oprun_host *host, const char *options, void **out_instance,
                         oprun_error *error) {
    tally *self = host->allocate(host, sizeof *self);
    if (!self) {
        return oprun_fail(error, OPRUN_NO_MEMORY, "no memory for the tally");
    }
    *self = (tally){.host = host};
    /* `options` is only lent. */
    snprintf(self->op, sizeof self->op, "%s", *options ? options : "relu");
    *out_instance = self;
    return OPRUN_OK;
}

static oprun_status after_node(void *instance, const oprun_call *call, oprun_error *error) {
    (void)error;
    tally *self = instance;
    const oprun_tensor *result = call->outputs[0];
    if (result && oprun_is_op(call->node, self->op)) {
        long long zeros = 0;
        for (int64_t i = 0, count = oprun_count(result); i < count; i++) {
            zeros += oprun_load(result, i) == 0;
        }
        self->zeros += zeros;
        self->elements += oprun_count(result);
    }
    return OPRUN_OK;
}

static void conclude(void *instance) {
    tally *self = instance;
    char text[256];
    snprintf(text, sizeof text, "%lld of %lld results of %s were zero", (long long)self->zeros,
             (long long)self->elements, self->op);
    self->host->notice(self->host, text);
    self->host->release(self->host, self);
}

static const oprun_interposer interposer = {.size = sizeof interposer, .after_node = after_node};

OPRUN_PLUGIN(.name = "zeros", .help = "an example of an interposer", .init = init,
             .shutdown = conclude,
             .extensions = (const oprun_extension[]){{OPRUN_INTERPOSER, &interposer}, {0}})
