/* The ops of other people's plugins, as nodes of a custom domain. */
#include "core/plugin/attrs.h"
#include "tools/onnx/export_state.h"

static void set_reals(exporter *state, const char *name, const oprun_value *value) {
    float *floats = EXPORT_NEW(state, float, value->count);
    Onnx__AttributeProto *attribute =
        export_set(state, name, ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__FLOATS);
    if (!floats || !attribute) {
        return;
    }
    for (int64_t i = 0; i < value->count; i++) {
        floats[i] = (float)value->reals[i];
    }
    attribute->n_floats = (size_t)value->count;
    attribute->floats = floats;
}

static void set_attr(exporter *state, const oprun_attr *attr, const oprun_value *value) {
    switch (attr->type) {
    case OPRUN_ATTR_INT:
    case OPRUN_ATTR_BOOL:
        export_set_integer(state, attr->name, value->integer);
        break;
    case OPRUN_ATTR_REAL:
        export_set_real(state, attr->name, value->real);
        break;
    case OPRUN_ATTR_INTS:
        export_set_integers(state, attr->name, value->integers, value->count);
        break;
    case OPRUN_ATTR_REALS:
        set_reals(state, attr->name, value);
        break;
    default:
        export_set_text(state, attr->name, value->text);
    }
}

void export_custom_node(exporter *state) {
    const graph_node *node = state->node;
    const oprun_attr *attrs = node->op->about.attrs;
    export_emit_with_inputs(state, node->op->about.name);
    if (state->last) {
        state->last->proto.domain = EXPORT_CUSTOM_DOMAIN;
    }
    for (size_t i = 1; i < json_array_size(json_object_get(state->stored, "outputs")); i++) {
        export_add_output(state, export_output(state, (int32_t)i));
    }
    /* A default is left to the plugin, which has it in more digits than ONNX's f32. */
    for (int32_t i = 0; i < attrs_count(attrs); i++) {
        if (json_object_get(json_object_get(state->stored, "attrs"), attrs[i].name)) {
            set_attr(state, &attrs[i], &node->about.attrs[i]);
        }
    }
}

void export_notice_custom(const exporter *state, const list *nodes) {
    const registry *plugins = state->options->plugins;
    LIST_EACH (const loaded_op, op, &plugins->ops) {
        int32_t count = 0;
        LIST_EACH (const export_node, node, nodes) {
            count += node->proto.domain && node->source->op == op;
        }
        if (count > 0) {
            registry_notice(plugins,
                            "'%s' is written as a custom op of the domain '%s' (%d node%s). oprun "
                            "runs it with the plugin %s; another runtime needs its own kernel",
                            op->about.name, EXPORT_CUSTOM_DOMAIN, count, count == 1 ? "" : "s",
                            op->plugin->path);
        }
    }
}
