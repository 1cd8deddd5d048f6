/* Small ONNX models, written in JSON with the schema's field names. ' may stand for ". */
#ifndef TESTS_ONNX_SUITE_H
#define TESTS_ONNX_SUITE_H

#include "tests/cli/command.h"

#define NODE(op, inputs, outputs, attributes)                                                      \
    "{'op_type':'" op "','input':[" inputs "],'output':[" outputs "],'attribute':[" attributes "]" \
    "}"
#define CALL(op, inputs, outputs, attributes)                                                      \
    "{'domain':'ours','op_type':'" op "','input':[" inputs "],'output':[" outputs                  \
    "],'attribute':[" attributes "]}"
#define FLOAT(name, value) "{'name':'" name "','type':1,'f':" value "}"
#define INT(name, value) "{'name':'" name "','type':2,'i':" value "}"
#define INTS(name, values) "{'name':'" name "','type':7,'ints':[" values "]}"
#define F32S(name, dims, values)                                                                   \
    "{'name':'" name "','data_type':1,'dims':[" dims "],'float_data':[" values "]}"
#define I64S(name, dims, values)                                                                   \
    "{'name':'" name "','data_type':7,'dims':[" dims "],'int64_data':[" values "]}"

typedef struct sketch {
    const char *shape; /* of the input x, in JSON: sizes, symbols and nulls. NULL for no input */
    const char *nodes;
    const char *initialisers;
    const char *outputs; /* names; NULL for 'y' */
    const char *functions;
    const char *more_inputs;
    int type;  /* ONNX's number for the type of x; 0 for FLOAT */
    int opset; /* 0 for 23 */
} sketch;

/* Writes the model in the scratch folder, and gives its path. A key that is a number stands for a
 * field that the schema may lack, which holds a string or an AttributeProto. */
const char *write_sketch(const char *relative, sketch parts);

/* Imports a model and computes all its outputs. They live until the session is destroyed. */
typedef struct computation {
    model *source;
    session *run;
    plan *work;
} computation;

oprun_status computation_run(computation *job, const test_runtime *runtime, const list *feeds,
                             oprun_error *error);
void computation_clear(computation *job);

TCase *batch_tests(void);
TCase *conformance_tests(void);
TCase *damage_tests(void);
TCase *import_tests(void);

#endif
