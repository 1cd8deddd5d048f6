/* A bounded record of how large each tensor has been, to tell where divergence began. */
#ifndef CHECKER_HISTORY_H
#define CHECKER_HISTORY_H

#include "checker.h"

/* The history of a node's first output, which all plans share; NULL if memory is refused. */
struct history *history_for(checker *self, const oprun_node *node);
void history_add(struct history *record, int64_t step, double peak);

/* Adds "growth" to the finding if some tensor has grown far beyond its usual size. */
void history_explain(const checker *self, json_t *finding);
void history_clear(checker *self);

#endif
