/* The one header that a plugin includes. A plugin is a shared object that exports one symbol, links
 * to nothing in the host and has no mutable globals. docs/plugins.md gives threads and lifetimes.
 *
 * A struct that starts with `size` can grow: set it to sizeof the struct, and the host treats the
 * fields beyond it as zero, which always means the older behaviour. */
#ifndef OPRUN_PLUGIN_H
#define OPRUN_PLUGIN_H

#include "builder.h"
#include "element.h"
#include "interposer.h"
#include "kernel.h"
#include "reader.h"

#define OPRUN_ABI 1

typedef struct oprun_host oprun_host;

/* Valid from init() until shutdown() returns; its functions may be called from any thread. */
struct oprun_host {
    uint32_t size;
    uint32_t abi;
    const char *isa; /* "portable", "avx2", "avx512" or "neon" */

    /* Dirty and 64-byte aligned; NULL if refused. Releasing NULL does nothing. */
    void *(*allocate)(const oprun_host *host, size_t bytes);
    void (*release)(const oprun_host *host, void *block);

    /* Passes one line to whoever runs the host. Plugins never print. */
    void (*notice)(const oprun_host *host, const char *text);

    /* Hands over the details of a fault that is about to stop the run; the host copies them. */
    void (*report)(const oprun_host *host, const oprun_finding *finding);
};

/* Something beside ops, such as a reader. A host skips ids that it does not know. */
typedef struct oprun_extension {
    const char *id; /* "name/revision" */
    const void *table;
} oprun_extension;

/* Constant, as is all that it points to. Any list may be NULL, and ends with a zeroed entry. */
typedef struct oprun_plugin {
    uint32_t size;
    uint32_t abi; /* OPRUN_ABI */
    const char *name;
    const char *help;
    const oprun_op *const *ops;
    const oprun_kernel *const *kernels;
    const oprun_fusion *const *fusions;
    const oprun_extension *extensions;

    /* Optional; without it the instance is the `const oprun_host *`. Called once for each runtime,
     * on the thread that creates it. `options` is "" unless the user gave some. */
    oprun_status (*init)(const oprun_host *host, const char *options, void **out_instance,
                         oprun_error *error);

    /* Optional. Called last, when nothing else of this instance is running or alive. */
    void (*shutdown)(void *instance);

    /* Optional: calls for `oprun verify` to try, such as "xent(f32[n,c], i64[n] in 0..c)". Without
     * one, it finds shapes for an op by asking its shape rule. See docs/verify.md. */
    const char *const *examples;
} oprun_plugin;

#ifdef __cplusplus
extern "C"
#endif
    __attribute__((visibility("default"))) const oprun_plugin *
    oprun_plugin_entry(void);

#endif
