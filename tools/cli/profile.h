/* An interposer that times each node of one plan. */
#ifndef CLI_PROFILE_H
#define CLI_PROFILE_H

#include "core/plan/plan.h"

typedef struct timing {
    const plan_task *task;
    uint64_t started; /* the latest run */
    uint64_t ended;
    uint64_t nanoseconds;
    int64_t runs;
} timing;

typedef struct profile {
    registry *plugins;
    int32_t count;
    timing *timings; /* by task; each is touched only by the lane that runs it */
} profile;

/* Call it before any thread is at work. It lives as long as the registry. */
oprun_status profile_start(registry *plugins, profile **out_profile, oprun_error *error);

/* Times `work` from now on, starting from zero. */
oprun_status profile_follow(profile *timings, const plan *work, oprun_error *error);

/* A node's mean time. Nodes that ran side by side each count in full. */
static inline double timing_milliseconds(const timing *entry) {
    return entry->runs > 0 ? (double)entry->nanoseconds / (double)entry->runs / 1e6 : 0;
}

#endif
