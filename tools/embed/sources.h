/* Where plugins and graphs come from, for the command and the library alike. */
#ifndef EMBED_SOURCES_H
#define EMBED_SOURCES_H

#include "tools/text/text.h"

/* The folders that come with oprun. */
typedef struct bundle {
    const char *plugins;
    const char *library; /* of graph text */
} bundle;

/* Looks from `file`, which was installed in `installed_in` under a prefix that may have moved
 * since, or is still in the build tree; NULL if it is not known. False if memory is refused. */
bool bundle_find(pool *owner, const char *file, const char *installed_in, bundle *out_bundle);

/* Loads those in OPRUN_PLUGIN_PATH, the bundled ones, and `requests`; see registry_load(). */
oprun_status bundle_load_plugins(const bundle *bundled, const list *requests, registry *plugins,
                                 oprun_error *error);

/* The folders that it searches; false if memory is refused. */
bool bundle_folders(const bundle *bundled, pool *owner, list *out_folders);

typedef struct graph_source {
    const char *path;
    const void *bytes; /* the contents of a graph file; if NULL, `path` is read */
    size_t byte_count;
    bool frees_batch;  /* of an ONNX model */
    text_options text; /* its settings and weights apply to every kind of file */
} graph_source;

bool graph_source_is_text(const char *path);

/* Reads a .graph, .onnx or .bin file. The model has passed model_validate(); it is also given on
 * failure if there is one to destroy. */
oprun_status graph_source_open(const graph_source *source, model **out_model, oprun_error *error);

/* Sets each "NAME=VALUE", and validates the result. */
oprun_status model_apply_settings(model *target, const list *settings, const registry *plugins,
                                  oprun_error *error);

#endif
