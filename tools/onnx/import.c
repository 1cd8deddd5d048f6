#include "tools/onnx/import.h"

oprun_status onnx_import(const char *path, const onnx_options *options, model **out_model,
                         oprun_error *error) {
    (void)options;
    (void)out_model;
    return oprun_fail(error, OPRUN_INVALID, "%s: this oprun does not read ONNX", path);
}
