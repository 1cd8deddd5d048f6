/* An interposer that times each node. */
#ifndef CLI_PROFILE_H
#define CLI_PROFILE_H

#include "core/plan/plan.h"

typedef struct profile profile;

/* Starts timing the nodes of `work`, and no others. It lives as long as the registry. */
oprun_status profile_start(registry *plugins, const plan *work, profile **out_profile,
                           oprun_error *error);

/* Prints each node's mean time, slowest first. Nodes that ran side by side each count in full. */
void profile_print(profile *timings, FILE *stream);

#endif
