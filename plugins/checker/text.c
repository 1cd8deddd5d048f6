/* A finding as people read it. */
#include "finding.h"

#include <stdlib.h>

static const char *text_at(const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

static long long count_at(const json_t *object, const char *key) {
    return json_integer_value(json_object_get(object, key));
}

static void print_words(FILE *stream, const char *identifier) {
    for (; *identifier; identifier++) {
        fputc(*identifier == '_' ? ' ' : *identifier, stream);
    }
}

static void print_number(FILE *stream, const json_t *number) {
    if (json_is_string(number)) {
        fputs(json_string_value(number), stream);
    } else {
        fprintf(stream, "%.4g", json_number_value(number));
    }
}

/* Returns whether there was anything to print. */
static bool print_counts(FILE *stream, const char *lead, const json_t *counts) {
    static const char *const keys[][2] = {{"nan", "NaN"}, {"inf", "inf"}, {"negative_inf", "-inf"}};
    bool any = false;
    for (int i = 0; i < 3; i++) {
        if (count_at(counts, keys[i][0]) > 0) {
            fprintf(stream, "%s%lld %s", any ? ", " : lead, count_at(counts, keys[i][0]),
                    keys[i][1]);
            any = true;
        }
    }
    return any;
}

static void print_head(FILE *stream, const json_t *finding) {
    const char *phase = text_at(finding, "phase");
    bool is_pass = strcmp(phase, "forward") == 0 || strcmp(phase, "backward") == 0;
    print_words(stream, text_at(finding, "kind"));
    fprintf(stream, " at step %lld, %s%s", count_at(finding, "step"), phase,
            is_pass ? " pass" : " phase");
    fprintf(stream, "\n  node    %s (%s%splugin %s)", text_at(finding, "node"),
            text_at(finding, "op"), *text_at(finding, "op") ? ", " : "",
            text_at(finding, "plugin_path"));
    if (*text_at(finding, "source")) {
        fprintf(stream, "   %s", text_at(finding, "source"));
    }
    size_t i;
    json_t *source;
    json_array_foreach (json_object_get(finding, "stands_for"), i, source) {
        fprintf(stream, "%s%s", i == 0 ? "\n          stands for " : ", ",
                json_string_value(source));
    }
}

static void print_first(FILE *stream, const json_t *about) {
    const json_t *index = json_object_get(about, "index");
    for (size_t axis = 0; axis < json_array_size(index); axis++) {
        fprintf(stream, "%s%lld%s", axis == 0 ? ", first at [" : ",",
                json_integer_value(json_array_get(index, axis)),
                axis + 1 == json_array_size(index) ? "]" : "");
    }
}

static void print_tensor(FILE *stream, const json_t *finding) {
    const json_t *counts = json_object_get(finding, "counts");
    fprintf(stream, "\n  %s  %s %s", counts ? "output" : "tensor", text_at(finding, "tensor"),
            text_at(finding, "shape"));
    print_counts(stream, ": ", counts);
    print_first(stream, finding);
}

static void print_input(FILE *stream, const char *label, const json_t *input) {
    fprintf(stream, "\n  %-6s  %s: %s %s", label, text_at(input, "port"), text_at(input, "name"),
            text_at(input, "shape"));
    if (json_object_get(input, "overwritten")) {
        fputs(", overwritten by the output", stream);
        return;
    }
    if (json_object_get(input, "min")) {
        fputs(" in [", stream);
        print_number(stream, json_object_get(input, "min"));
        fputs(", ", stream);
        print_number(stream, json_object_get(input, "max"));
        fputs("]", stream);
    }
    print_counts(stream, " with ", input);
    print_first(stream, input);
    if (json_object_get(input, "value")) {
        fputs("; there ", stream);
        print_number(stream, json_object_get(input, "value"));
    }
}

static void print_stacks(FILE *stream, json_t *stacks) {
    const char *key;
    json_t *frames;
    json_object_foreach (stacks, key, frames) {
        fprintf(stream, "\n  %s", key);
        size_t i;
        json_t *frame;
        json_array_foreach (frames, i, frame) {
            fprintf(stream, "\n          %s", json_string_value(frame));
        }
    }
}

char *finding_text(const json_t *finding) {
    char *text = NULL;
    size_t length;
    FILE *stream = open_memstream(&text, &length);
    if (!stream) {
        return NULL;
    }
    print_head(stream, finding);
    if (json_object_get(finding, "tensor")) {
        print_tensor(stream, finding);
    }
    size_t i;
    json_t *input;
    json_array_foreach (json_object_get(finding, "inputs"), i, input) {
        print_input(stream, i == 0 ? "inputs" : "", input);
    }
    if (*text_at(finding, "sample")) {
        fprintf(stream, "\n  sample  %s", text_at(finding, "sample"));
    }
    fputs("\n  cause   ", stream);
    print_words(stream, text_at(finding, "cause"));
    fprintf(stream, "%s%s", *text_at(finding, "cause") ? ": " : "",
            text_at(finding, "explanation"));
    const json_t *growth = json_object_get(finding, "growth");
    if (growth) {
        fprintf(stream, "\n  growth  began at step %lld in %s (%s, %s): from %.3g to %.3g",
                count_at(growth, "step"), text_at(growth, "tensor"), text_at(growth, "op"),
                text_at(growth, "phase"), json_number_value(json_object_get(growth, "from")),
                json_number_value(json_object_get(growth, "to")));
    }
    if (*text_at(finding, "note")) {
        fprintf(stream, "\n  note    %s", text_at(finding, "note"));
    }
    print_stacks(stream, json_object_get(finding, "stacks"));
    fclose(stream);
    return text;
}
