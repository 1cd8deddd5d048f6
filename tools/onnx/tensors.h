/* ONNX's element types, and reading a TensorProto. */
#ifndef TOOLS_ONNX_TENSORS_H
#define TOOLS_ONNX_TENSORS_H

#include "core/base/names.h"

#include <onnx.pb-c.h>
#include <oprun/tensor.h>

/* The files behind one model. */
typedef struct onnx_files {
    pool *owner;
    const char *folder; /* absolute and without symbolic links; external data lies within it */
    name_table seen;
    uint64_t bytes;       /* of all the files */
    uint64_t bytes_taken; /* by the tensors, which a model could make share one range many times */
} onnx_files;

/* Refuses by name a type that oprun lacks. */
oprun_status onnx_type_read(int64_t data_type, int32_t *out_type, oprun_error *error);

/* Gives the type and shape, once it is sure that the data is there and has that size. */
oprun_status onnx_tensor_describe(onnx_files *files, const Onnx__TensorProto *proto,
                                  oprun_tensor *out_tensor, oprun_error *error);

/* Fills the data of a tensor so described. */
oprun_status onnx_tensor_read(onnx_files *files, const Onnx__TensorProto *proto,
                              const oprun_tensor *out_tensor, oprun_error *error);

/* The file that holds its data, or NULL if the model does. */
const char *onnx_tensor_location(const Onnx__TensorProto *proto);

#endif
