/* A model's forward graph for Graphviz. Vertices are numbered, so users' text is only ever inside
 * a quoted label. */
#include "core/base/error.h"
#include "tools/text/text.h"

#include <errno.h>

typedef struct drawing {
    pool pool;
    FILE *stream;
    name_table vertices; /* char: the vertex that makes each value */
} drawing;

/* Graphviz reads backslash codes and HTML entities even in plain labels. */
static void write_label_text(FILE *stream, const char *text) {
    for (; *text; text++) {
        if (*text == '"' || *text == '\\') {
            fprintf(stream, "\\%c", *text);
        } else if (*text == '&') {
            fputs("&amp;", stream);
        } else if ((unsigned char)*text < ' ' || *text == 0x7f) {
            fprintf(stream, "\\\\x%02x", (unsigned)*text);
        } else {
            fputc(*text, stream);
        }
    }
}

static void open_vertex(FILE *stream, const char *vertex, const char *style, const char *title) {
    fprintf(stream, "    %s [%s, label=\"", vertex, style);
    write_label_text(stream, title);
}

static bool draw_declarations(drawing *out, const json_t *entries, const char *prefix,
                              const char *style) {
    size_t index;
    const json_t *entry;
    json_array_foreach (entries, index, entry) {
        const char *name = json_text_at(entry, "name");
        const char *vertex = pool_format(&out->pool, "%s%zu", prefix, index);
        if (!vertex || !names_put(&out->pool, &out->vertices, name, vertex)) {
            return false;
        }
        size_t axis;
        const json_t *size;
        open_vertex(out->stream, vertex, style, name);
        fprintf(out->stream, "\\n%s[", json_text_at(entry, "type"));
        json_array_foreach (json_object_get(entry, "shape"), axis, size) {
            fputs(axis > 0 ? ", " : "", out->stream);
            if (json_is_string(size)) {
                write_label_text(out->stream, json_string_value(size));
            } else {
                fprintf(out->stream, "%lld", (long long)json_integer_value(size));
            }
        }
        fputs("]\"];\n", out->stream);
    }
    return true;
}

static bool draw_nodes(drawing *out, const json_t *nodes) {
    size_t index;
    const json_t *node;
    json_array_foreach (nodes, index, node) {
        const char *vertex = pool_format(&out->pool, "node%zu", index);
        if (!vertex) {
            return false;
        }
        size_t position;
        const json_t *output;
        open_vertex(out->stream, vertex, "shape=box, style=rounded", json_text_at(node, "op"));
        json_array_foreach (json_object_get(node, "outputs"), position, output) {
            const char *name = json_string_value(output);
            if (name && !names_put(&out->pool, &out->vertices, name, vertex)) {
                return false;
            }
            fputs(name ? "\\n" : "", out->stream);
            write_label_text(out->stream, name ? name : "");
        }
        fputs("\"];\n", out->stream);
    }
    return true;
}

static void draw_edge(const drawing *out, const char *name, const char *prefix, size_t index) {
    const char *from = name ? names_get(&out->vertices, name) : NULL;
    if (from) {
        fprintf(out->stream, "    %s -> %s%zu;\n", from, prefix, index);
    }
}

static void draw_edges(const drawing *out, const json_t *document) {
    size_t index;
    const json_t *entry;
    json_array_foreach (json_object_get(document, "nodes"), index, entry) {
        for (size_t i = 0; i < model_node_operand_count(entry); i++) {
            draw_edge(out, model_node_operand(entry, i), "node", index);
        }
    }
    json_array_foreach (json_object_get(document, "outputs"), index, entry) {
        char vertex[32];
        snprintf(vertex, sizeof vertex, "output%zu", index);
        open_vertex(out->stream, vertex, "shape=ellipse, peripheries=2", json_string_value(entry));
        fputs("\"];\n", out->stream);
        draw_edge(out, json_string_value(entry), "output", index);
    }
}

oprun_status text_dump_dot(const model *source, FILE *stream, oprun_error *error) {
    const json_t *document = source->document;
    drawing out = {.stream = stream};
    fputs("digraph model {\n    node [fontname=\"sans-serif\", fontsize=10];\n", stream);
    bool is_drawn =
        draw_declarations(&out, json_object_get(document, "inputs"), "input", "shape=ellipse") &&
        draw_declarations(&out, json_object_get(document, "variables"), "variable",
                          "shape=box, style=filled, fillcolor=gray92") &&
        draw_nodes(&out, json_object_get(document, "nodes"));
    if (is_drawn) {
        draw_edges(&out, document);
        fputs("}\n", stream);
    }
    pool_clear(&out.pool);
    if (!is_drawn) {
        return no_memory(error);
    }
    if (fflush(stream) != 0 || ferror(stream)) {
        return oprun_fail(error, OPRUN_FAILED, "cannot write the graph: %s", strerror(errno));
    }
    return OPRUN_OK;
}
