/* The checker's options: a comma-separated list, as --check= takes it. */
#ifndef CHECKER_OPTIONS_H
#define CHECKER_OPTIONS_H

#include <oprun/plugin.h>

typedef enum fault_action {
    ACTION_STOP,
    ACTION_WARN,
    ACTION_SKIP,
} fault_action;

enum {
    MOST_PATTERNS = 32,
};

typedef struct patterns {
    const char *items[MOST_PATTERNS];
    int count;
} patterns;

typedef struct options {
    bool numerics;
    bool memory;
    bool guard;
    fault_action action;
    int64_t max_skips;
    int64_t every;
    patterns only;
    patterns except;
    char *text; /* holds the patterns; the caller frees it, also after a failure */
} options;

oprun_status options_parse(const char *text, options *out_options, oprun_error *error);

/* Whether the filters let a site through, by its own node or one that it stands for. */
bool options_admit(const options *chosen, const oprun_site *site);

#endif
