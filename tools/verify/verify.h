/* Testing a plugin from its declarations alone. docs/verify.md says what is tried. The calling
 * process must not have used libuv's pool. */
#ifndef VERIFY_VERIFY_H
#define VERIFY_VERIFY_H

#include "core/store/model.h"

typedef struct verify_options {
    const list *folders;  /* char: where plugins are found */
    const list *requests; /* char: plugins to load; the first is the one to verify */
    const char *isa;      /* NULL for each that this CPU runs */
    const char *filter;   /* a pattern for the names of ops and fusions; NULL for all */
    const char *out;      /* the folder for replay files, made when one is due */
    uint64_t seed;
    int32_t cases; /* of each example, on each instruction set */
    double timeout_seconds;
} verify_options;

/* Gives OPRUN_OK whenever there is a report, whatever its verdict. The caller releases it. */
oprun_status verify_plugin(const verify_options *options, json_t **out_report, oprun_error *error);

/* Whether a replay file holds one of verify's cases. */
bool verify_is_case(const model *source);
/* Runs that case with the plugins of `options`. `*out_failure` is like an entry of a report's
 * "failures", for the caller to release, or NULL if the case now passes. */
oprun_status verify_replay(model *source, const verify_options *options, json_t **out_failure,
                           oprun_error *error);

void verify_print_report(const json_t *report, FILE *stream);
void verify_print_failure(const json_t *entry, FILE *stream);

#endif
