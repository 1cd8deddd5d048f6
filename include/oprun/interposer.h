/* An interposer watches a run from inside. It is active only if its plugin was asked for by name.
 * Several stack: "before" hooks go in the order of loading and "after" hooks in reverse. Every
 * hook is optional, and one that fails stops the step with its status. */
#ifndef OPRUN_INTERPOSER_H
#define OPRUN_INTERPOSER_H

#include "kernel.h"

#define OPRUN_INTERPOSER "interposer/1"

typedef struct oprun_interposer {
    uint32_t size;
    uint32_t reserved;

    /* On the loop thread, around each run of a plan. `status` is how the run ended. */
    oprun_status (*before_step)(void *instance, const oprun_clock *clock, oprun_error *error);
    oprun_status (*after_step)(void *instance, const oprun_clock *clock, oprun_status status,
                               oprun_error *error);

    /* On the lane that runs the node, so for several nodes at once. */
    oprun_status (*before_node)(void *instance, const oprun_call *call, oprun_error *error);
    oprun_status (*after_node)(void *instance, const oprun_call *call, oprun_error *error);

    /* On the thread that calls oprun_wrote_rows(), with its arguments. */
    void (*wrote)(void *instance, const oprun_call *call, int32_t output, int64_t first,
                  int64_t count, int64_t rows, int64_t stride);

    /* On any thread, after host->allocate() and before host->release(). */
    void (*allocated)(void *instance, void *block, size_t bytes);
    void (*releasing)(void *instance, void *block);
} oprun_interposer;

#endif
