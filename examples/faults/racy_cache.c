/* All nodes share a cache, which the first to run creates in place of an empty one, with no lock.
 * When two are first, both free the empty one. In the field that takes bad luck; here each waits
 * for the other at the worst moment, for as many milliseconds as the plugin's option says. */
#include "example.h"

#include <stdatomic.h>
#include <time.h>

typedef struct cache {
    bool is_filled;
    float factor;
} cache;

typedef struct instance {
    cache *_Atomic shared;
    atomic_int arrived;
    long patience;
} instance;

static void wait_for_a_rival(instance *self) {
    self->arrived++;
    for (long waited = 0; self->arrived < 2 && waited < self->patience; waited++) {
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
    }
}

__attribute__((noinline)) static const cache *get_cache(instance *self) {
    cache *seen = self->shared;
    cache *made = seen->is_filled ? NULL : malloc(sizeof *made);
    if (!made) {
        return seen->is_filled ? seen : NULL;
    }
    *made = (cache){.is_filled = true, .factor = 2};
    wait_for_a_rival(self);
    self->shared = made;
    free(seen); /* the fault: another node may have seen the same one */
    return made;
}

static oprun_status run(const oprun_call *call, oprun_error *error) {
    const cache *found = get_cache((instance *)call->state);
    if (!found) {
        return oprun_fail(error, OPRUN_NO_MEMORY, "no memory for the cache");
    }
    for (int64_t i = 0, count = oprun_count(call->outputs[0]); i < count; i++) {
        oprun_store(call->outputs[0], i, found->factor * oprun_load(call->inputs[0], i));
    }
    return OPRUN_OK;
}

static oprun_status init(const oprun_host *host, const char *options, void **out_instance,
                         oprun_error *error) {
    (void)host;
    instance *self = calloc(1, sizeof *self);
    cache *empty = calloc(1, sizeof *empty);
    if (!self || !empty) {
        free(self);
        free(empty);
        return oprun_fail(error, OPRUN_NO_MEMORY, "no memory for the cache");
    }
    self->shared = empty;
    self->patience = *options ? strtol(options, NULL, 10) : 1000;
    *out_instance = self;
    return OPRUN_OK;
}

static void shut_down(void *context) {
    instance *self = context;
    free(self->shared);
    free(self);
}

EXAMPLE_PLUGIN_WITH("racy_cache", EXAMPLE_OP("cached_scale", "Each element times a cached factor"),
                    .kernels = (const oprun_kernel *const[]){EXAMPLE_KERNEL("cached_scale", run),
                                                             NULL},
                    .init = init, .shutdown = shut_down)
