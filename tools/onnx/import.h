/* From an ONNX file to a model. docs/onnx.md says what is supported. */
#ifndef TOOLS_ONNX_IMPORT_H
#define TOOLS_ONNX_IMPORT_H

#include "core/plugin/registry.h"
#include "core/store/model.h"

typedef struct onnx_options {
    const registry *plugins;
    bool frees_batch; /* axis 0 of the inputs becomes the symbol `batch` */
} onnx_options;

/* Values keep their ONNX names. Errors start with the path. The model has passed
 * model_validate(). */
oprun_status onnx_import(const char *path, const onnx_options *options, model **out_model,
                         oprun_error *error);

#endif
