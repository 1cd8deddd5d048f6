/* The dependencies between a plan's tasks, built up task by task in their order. */
#ifndef CORE_ORDER_H
#define CORE_ORDER_H

#include "core/plan/plan.h"

/* Ancestry is tracked this many tasks back, which keeps planning linear. */
enum {
    ORDER_WINDOW = 64,
};

/* Whether `later` is known to run after `earlier`. Beyond the window the answer is no. */
static inline bool task_follows(const plan_task *later, const plan_task *earlier) {
    int32_t distance = later->call.index - earlier->call.index;
    return distance == 0 || (distance <= ORDER_WINDOW && (later->ancestors >> (distance - 1) & 1));
}

/* Makes `later`, the newest task, run after `earlier`. */
static inline bool task_wait_for(pool *owner, plan_task *later, plan_task *earlier) {
    list *successors = &earlier->successors;
    if (task_follows(later, earlier) ||
        (successors->count > 0 && successors->items[successors->count - 1] == later)) {
        return true;
    }
    int32_t distance = later->call.index - earlier->call.index;
    if (distance <= ORDER_WINDOW) {
        later->ancestors |= (earlier->ancestors << 1 | 1) << (distance - 1);
    }
    later->dependency_count++;
    return list_push(owner, successors, later);
}

static inline bool task_wait_for_all(pool *owner, plan_task *later, const list *earlier) {
    /* Latest first, since those often follow the others already. */
    for (int32_t i = earlier->count - 1; i >= 0; i--) {
        if (!task_wait_for(owner, later, earlier->items[i])) {
            return false;
        }
    }
    return true;
}

#endif
