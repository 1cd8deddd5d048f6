#include "options.h"

#include <errno.h>
#include <fnmatch.h>
#include <stdlib.h>

static oprun_status parse_count(const char *name, const char *value, int64_t least,
                                int64_t *out_count, oprun_error *error) {
    char *end;
    errno = 0;
    *out_count = strtoll(value, &end, 10);
    if (end == value || *end != '\0' || errno != 0 || *out_count < least) {
        return oprun_fail(error, OPRUN_INVALID, "%s needs a whole number from %lld up, not '%s'",
                          name, (long long)least, value);
    }
    return OPRUN_OK;
}

static oprun_status add_pattern(patterns *target, const char *value, oprun_error *error) {
    if (*value == '\0') {
        return oprun_fail(error, OPRUN_INVALID, "only= and except= need a pattern");
    }
    if (target->count == MOST_PATTERNS) {
        return oprun_fail(error, OPRUN_INVALID, "a filter takes at most %d patterns",
                          MOST_PATTERNS);
    }
    target->items[target->count++] = value;
    return OPRUN_OK;
}

static oprun_status parse_action(const char *value, fault_action *out_action, oprun_error *error) {
    static const char *const actions[] = {
        [ACTION_STOP] = "stop", [ACTION_WARN] = "warn", [ACTION_SKIP] = "skip"};
    for (int i = 0; i < 3; i++) {
        if (strcmp(value, actions[i]) == 0) {
            *out_action = (fault_action)i;
            return OPRUN_OK;
        }
    }
    return oprun_fail(error, OPRUN_INVALID, "action is '%s'; it must be stop, warn or skip", value);
}

static oprun_status parse_item(char *value, options *chosen, oprun_error *error) {
    const char *name = strsep(&value, "=");
    if (!value && strcmp(name, "numerics") == 0) {
        chosen->numerics = true;
    } else if (!value && strcmp(name, "memory") == 0) {
        chosen->memory = true;
    } else if (!value && strcmp(name, "guard") == 0) {
        chosen->numerics = chosen->memory = chosen->guard = true;
    } else if (value && strcmp(name, "numerics") == 0 && strcmp(value, "off") == 0) {
        chosen->numerics = false;
    } else if (value && strcmp(name, "action") == 0) {
        return parse_action(value, &chosen->action, error);
    } else if (value && strcmp(name, "max_skips") == 0) {
        return parse_count(name, value, 0, &chosen->max_skips, error);
    } else if (value && strcmp(name, "every") == 0) {
        return parse_count(name, value, 1, &chosen->every, error);
    } else if (value && strcmp(name, "only") == 0) {
        return add_pattern(&chosen->only, value, error);
    } else if (value && strcmp(name, "except") == 0) {
        return add_pattern(&chosen->except, value, error);
    } else if (value || *name) {
        return oprun_fail(error, OPRUN_INVALID,
                          "'%s' is not one of numerics, memory, guard, action=stop|warn|skip, "
                          "max_skips=N, every=N, only=PATTERN, except=PATTERN",
                          name);
    }
    return OPRUN_OK;
}

oprun_status options_parse(const char *text, options *out_options, oprun_error *error) {
    *out_options = (options){.max_skips = 10, .every = 1, .text = strdup(text)};
    if (!out_options->text) {
        return oprun_fail(error, OPRUN_NO_MEMORY, "out of memory");
    }
    for (char *rest = out_options->text; rest;) {
        OPRUN_TRY(parse_item(strsep(&rest, ","), out_options, error));
    }
    if (!out_options->numerics && !out_options->memory) {
        out_options->numerics = out_options->memory = true;
    }
    return OPRUN_OK;
}

static bool matches(const patterns *filter, const oprun_node *node) {
    for (int i = 0; i < filter->count; i++) {
        if (fnmatch(filter->items[i], node->name, 0) == 0 ||
            fnmatch(filter->items[i], node->op->name, 0) == 0) {
            return true;
        }
    }
    return false;
}

static bool admits(const options *chosen, const oprun_node *node) {
    return (chosen->only.count == 0 || matches(&chosen->only, node)) &&
           !matches(&chosen->except, node);
}

bool options_admit(const options *chosen, const oprun_site *site) {
    bool admitted = admits(chosen, site->call->node);
    for (int32_t i = 0; i < site->source_count; i++) {
        admitted |= admits(chosen, site->sources[i]);
    }
    return admitted;
}
