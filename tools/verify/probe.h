/* Finding examples for an op that has none, by asking its shape rule. */
#ifndef VERIFY_PROBE_H
#define VERIFY_PROBE_H

#include "core/plugin/registry.h"

enum {
    PROBE_TEXT_BYTES = 4096,
    PROBE_GROUPS = 2, /* floats wherever they may be; and integers where both may */
};

/* Meant for shared memory, so that it tells what a shape rule crashed on. */
typedef struct probe_result {
    char examples[PROBE_GROUPS][PROBE_TEXT_BYTES]; /* "" where nothing was accepted */
    char refusal[512];                             /* of the plainest candidate */
    struct {
        int8_t shapes[16];
        int8_t types[16];
        int32_t count;
        int32_t guess;
    } latest;
} probe_result;

oprun_status probe_op(const loaded_op *op, probe_result *out_result, oprun_error *error);

/* The latest candidate as an example. */
void probe_latest(const loaded_op *op, const probe_result *result, oprun_error *out_text);

#endif
