/* Findings are built as JSON, and their text is rendered from that, so the two always agree. When
 * memory is refused a finding merely lacks details; every function here takes NULL. */
#ifndef CHECKER_FINDING_H
#define CHECKER_FINDING_H

#include "checker.h"

json_t *finding_new(const char *kind, int64_t step, const heap_owner *culprit);
/* At a node of the current run. */
json_t *finding_at(const checker *self, const oprun_call *call, const char *kind);

OPRUN_PRINTF(3, 4) void finding_say(json_t *finding, const char *key, const char *format, ...);
/* Adds the tensor's name and shape and, unless it is negative, the row-major `element` as "index".
 * Returns the row of the batch that the element belongs to, or -1. */
int64_t finding_point_at(json_t *finding, const oprun_tensor *tensor, int64_t element);
/* The row-major `element` as a list of positions. */
json_t *finding_index(const oprun_tensor *tensor, int64_t element);
/* Adds a symbolised stack under "stacks", unless it is empty. */
void finding_add_stack(json_t *finding, const char *key, const heap_stack *stack);

/* JSON has no inf or NaN, so those are strings. */
json_t *finding_number(double value);

/* For the caller to free; NULL if memory is refused. */
char *finding_text(const json_t *finding);

#endif
