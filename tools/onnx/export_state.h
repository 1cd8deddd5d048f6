/* What the parts of the exporter share. Each node of the instantiated graph goes through its op's
 * rule, which emits ONNX nodes; those that no output needs are dropped afterwards. Once memory has
 * been refused, the helpers do nothing and give "", so a rule need not test their results. */
#ifndef TOOLS_ONNX_EXPORT_STATE_H
#define TOOLS_ONNX_EXPORT_STATE_H

#include "core/graph/graph.h"
#include "tools/onnx/export.h"

#include <onnx.pb-c.h>

enum {
    EXPORT_OPSET = 20,
    EXPORT_IR_VERSION = 9,
    EXPORT_MOST_PROBES = 8,
};

#define EXPORT_CUSTOM_DOMAIN "oprun"

typedef struct export_node {
    Onnx__NodeProto proto; /* first, so that a list of these is one of protos */
    list inputs;           /* char */
    list outputs;          /* char */
    list attributes;       /* Onnx__AttributeProto */
    const graph_node *source;
    bool keeps_outputs;  /* their number matters, so none is dropped */
    const char *problem; /* why the outputs cannot be exported, should they be needed */
} export_node;

/* The graph at other sizes of its symbols. */
typedef struct export_probe {
    graph *built;
    const char *symbol; /* the one that was doubled; NULL if all were */
} export_probe;

typedef struct exporter {
    pool pool;
    const model *source;
    const export_options *options;
    list outputs; /* char */
    bool lacks_memory;

    graph *built;
    int64_t probe_size; /* of every free symbol in `built` */
    json_t *symbols;    /* those that stored variables fix */
    export_probe probes[EXPORT_MOST_PROBES];
    int32_t probe_count;
    bool knows_sizes; /* a size that is the same in all probes never changes */

    name_table stored_nodes; /* json_t, by first output */
    name_table taken;        /* every name of a value */
    name_table varying;      /* the values that depend on an input */
    name_table splits;       /* export_node, shared by the parts of one split */
    list nodes;              /* export_node */

    /* The node at hand. */
    const graph_node *node;
    const json_t *stored;
    export_node *last;
    bool has_named_result;
    const char *problem;
    list passed_attrs; /* char: those whose tensors have become inputs */
} exporter;

/* Types that the op of ONNX does not take. */
enum {
    LACKS_BOOL = OPRUN_TYPE(OPRUN_BOOL),
    LACKS_U8 = OPRUN_TYPE(OPRUN_U8),
    LACKS_BF16 = OPRUN_TYPE(OPRUN_BF16),
};

/* The last node that a rule emits gives output 0, unless the rule asks for export_output(0). */
typedef struct export_rule {
    const char *op;
    const char *onnx_op;
    void (*emit)(exporter *state, const char *onnx_op); /* NULL passes all inputs on */
    uint32_t refused_types;                             /* of output 0 */
} export_rule;

/* Each ends with a zeroed entry. */
extern const export_rule export_math_rules[];
extern const export_rule export_layer_rules[];
extern const export_rule export_layout_rules[];

/* export_nodes.c: memory and names */
void *export_allocate(exporter *state, size_t count, size_t size);
#define EXPORT_NEW(state, type, count)                                                             \
    ((type *)export_allocate(state, (size_t)(count), sizeof(type)))
const char *export_checked(exporter *state, const char *text);
#define export_format(state, ...) export_checked(state, pool_format(&(state)->pool, __VA_ARGS__))
void export_push(exporter *state, list *items, const void *item);
void export_put(exporter *state, name_table *table, const char *name, const void *item);
/* NODE/HINT, or the like if that is taken. */
const char *export_fresh_name(exporter *state, const char *hint);
int32_t export_type(int32_t type);
/* Points to the tensor's data. */
Onnx__TensorProto *export_tensor(exporter *state, const oprun_tensor *tensor);

/* The node at hand. An absent input is "". */
const char *export_input(const exporter *state, int32_t index);
const char *export_output(exporter *state, int32_t index);
/* Zeroed if the op has no such attribute. */
const oprun_value *export_attr(const exporter *state, const char *name);
/* The tensor that gives the attribute, which the caller must pass on to ONNX; or NULL. */
const oprun_tensor *export_attr_tensor(exporter *state, const char *name);
/* Whether a tensor gives the attribute, and depends on an input. */
bool export_attr_varies(const exporter *state, const char *name);
/* The attribute as an input: an i64 list; the same, but "" if it is empty; a scalar of `type`. */
const char *export_shape_attr(exporter *state, const char *name);
const char *export_list_attr(exporter *state, const char *name);
const char *export_scalar_attr(exporter *state, const char *name, int32_t type);
void export_refuse(exporter *state, const char *reason);

/* Emitting. Each gives the name of the new node's output. */
const char *export_emit(exporter *state, const char *op, const char *const *inputs, size_t count);
#define EXPORT_EMIT(state, op, ...)                                                                \
    export_emit(state, op, (const char *const[]){__VA_ARGS__},                                     \
                sizeof((const char *const[]){__VA_ARGS__}) / sizeof(const char *))
const char *export_emit_with_inputs(exporter *state, const char *op);
void export_emit_along_axis(exporter *state, const char *op);
/* A single number stands for all elements. */
#define EXPORT_NUMBER(value) (&(const oprun_value){.count = 1, .reals = (const double[]){value}})
Onnx__TensorProto *export_numbers(exporter *state, const oprun_tensor *like,
                                  const oprun_value *numbers);
const char *export_constant(exporter *state, Onnx__TensorProto *tensor);
const char *export_scalar(exporter *state, int32_t type, double value);
const char *export_integers(exporter *state, const int64_t *values, int64_t count);
const char *export_filled(exporter *state, const char *shape, int32_t type,
                          const oprun_value *number);
/* `name` itself if the two types are one. */
const char *export_cast(exporter *state, const char *name, int32_t from, int32_t to);
/* The tensor's elements as a scalar or a list, for a `rank` of 0 or 1. */
const char *export_conform(exporter *state, const oprun_tensor *tensor, int32_t type, int32_t rank);

/* These add to the node emitted last. */
void export_add_output(exporter *state, const char *name);
void export_keep_outputs(exporter *state);
Onnx__AttributeProto *export_set(exporter *state, const char *name,
                                 Onnx__AttributeProto__AttributeType type);
void export_set_integer(exporter *state, const char *name, int64_t value);
void export_set_integers(exporter *state, const char *name, const int64_t *values, int64_t count);
void export_set_real(exporter *state, const char *name, double value);
void export_set_text(exporter *state, const char *name, const char *text);

/* export_probes.c */
oprun_status export_instantiate(exporter *state, oprun_error *error);
bool export_size_is_fixed(const exporter *state, const oprun_tensor *value, int32_t axis);
Onnx__ValueInfoProto *export_describe(exporter *state, const char *name);

/* export_custom.c */
void export_custom_node(exporter *state);
void export_notice_custom(const exporter *state, const list *nodes);

/* export_file.c */
oprun_status export_write(exporter *state, Onnx__GraphProto *body, bool has_custom_nodes,
                          const char *path, oprun_error *error);

#endif
