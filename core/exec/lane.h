/* Inside the executor.
 *
 * A round trip through libuv's queue costs more than a small node does, so the loop queues one work
 * item for each compute thread, a lane, for the whole run. Lanes take ready tasks, and help with
 * each other's parallel_for when there are none. No lane ever waits for work that another has not
 * begun, so one lane alone always finishes. */
#ifndef CORE_LANE_H
#define CORE_LANE_H

#include "core/exec/executor.h"
#include "core/plan/plan.h"

#include <stdalign.h>

/* The parallel_for that a lane has open. Its owner writes the plain fields only while it is closed
 * and has no helpers; others read them only as helpers that have seen it open. */
typedef struct shared_loop {
    alignas(64) atomic_bool is_open;
    atomic_int helpers;
    const oprun_call *call;
    oprun_task task;
    void *context;
    int64_t count;
    alignas(64) atomic_int_fast64_t next;
} shared_loop;

typedef struct lane {
    shared_loop loop;
    uv_work_t work;
    executor *owner;
    void *scratch;
} lane;

/* Tasks whose dependencies are met: a heap, earliest in the plan first. */
typedef struct ready_queue {
    plan_task **tasks;
    int32_t capacity;
    atomic_int count; /* may be read without the lock, as a hint */
    uint64_t shuffle; /* if not 0, the state of a generator that picks instead */
} ready_queue;

struct executor {
    uv_loop_t *loop;
    const registry *plugins;
    lane *lanes;
    int32_t lane_count;
    size_t scratch_bytes;
    bool is_shuffled;

    /* The run in flight; these belong to the loop thread. */
    plan *work;
    int32_t lanes_out;
    executor_callback done;
    void *context;

    uv_mutex_t lock; /* guards ready, status and error, and goes with wake */
    uv_cond_t wake;
    ready_queue ready;
    oprun_status status;
    oprun_error error;

    atomic_int last_task; /* tasks after this one are skipped; a failure brings it forward */
    atomic_bool wrote_variables;
    atomic_int unfinished;
    atomic_int sleepers;
    atomic_uint news; /* changes whenever an idle lane has reason to look again */
};

void ready_push(ready_queue *queue, plan_task *task);
plan_task *ready_pop(ready_queue *queue);

/* Works until the run is over. */
void lane_run(lane *self);
void lane_parallel_for(const oprun_call *call, int64_t count, oprun_task task, void *context);

/* Runs a task's kernel between the interposers' hooks. */
oprun_status task_run(const registry *plugins, plan_task *task, oprun_error *error);
oprun_status task_run_kernel(plan_task *task, oprun_error *error);
oprun_activity task_activity(const plan_task *task, const lane *runs_on);
/* See oprun_plan. */
oprun_status task_rehearse(const oprun_call *call, const oprun_tensor *const *inputs,
                           const oprun_tensor *const *outputs, void *workspace, oprun_error *error);
oprun_status task_run_reference(const oprun_call *call, const oprun_tensor *const *inputs,
                                const oprun_tensor *const *outputs, oprun_error *error);

/* Fills in the host's side of a task's call. */
void task_prepare(const registry *plugins, plan_task *task, const oprun_clock *clock);

#endif
