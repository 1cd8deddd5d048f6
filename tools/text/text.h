/* Graph text, to a model and back. docs/graph-text.md describes the language. */
#ifndef TOOLS_TEXT_H
#define TOOLS_TEXT_H

#include "core/plugin/registry.h"
#include "core/store/model.h"
#include "tools/text/weight_files.h"

typedef struct text_options {
    const registry *plugins;
    const char *library_folder; /* searched by `include` after the including file's own folder */
    const list *settings;       /* char: "NAME=VALUE", as given to --set; may be NULL */
    const weight_file *weights; /* loaded after those that the text names; may be NULL */
} text_options;

/* Errors start with file:line:column. The model has passed model_validate(). */
oprun_status text_compile(const char *path, const text_options *options, model **out_model,
                          oprun_error *error);

/* Writes text that compiles to the same document when saved in the working folder. */
oprun_status text_dump(const model *source, const registry *plugins, FILE *stream,
                       oprun_error *error);

/* Writes the forward graph for Graphviz. */
oprun_status text_dump_dot(const model *source, FILE *stream, oprun_error *error);

#endif
