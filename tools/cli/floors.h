/* For `oprun bench --profile`: each node's part of a step, against the least it could take. */
#ifndef CLI_FLOORS_H
#define CLI_FLOORS_H

#include "tools/cli/peak.h"
#include "tools/cli/profile.h"

typedef struct floors floors;

/* For the plan that `timings` follows. NULL if memory is refused. */
floors *floors_begin(pool *owner, const profile *timings);

/* Call it after each step. Nodes that ran side by side share that time equally. */
void floors_add_step(floors *self, double milliseconds);

/* Lists the nodes, largest gap first. No step may follow. */
void floors_print(floors *self, const peak *limits, FILE *stream);

#endif
