/* The loop thread's side of a run: sending the lanes out and counting them back in. */
#include "core/base/memory.h"
#include "core/exec/lane.h"

#include <stdlib.h>

oprun_status executor_create(uv_loop_t *loop, const registry *plugins, int32_t lane_count,
                             uint64_t shuffle_seed, executor **out_executor, oprun_error *error) {
    if (lane_count < 1 || lane_count > EXECUTOR_MAX_LANES) {
        return oprun_fail(error, OPRUN_INVALID, "%d threads were asked for; use 1 to %d",
                          lane_count, EXECUTOR_MAX_LANES);
    }
    executor *runner = calloc(1, sizeof *runner);
    lane *lanes = memory_allocate((size_t)lane_count * sizeof *lanes);
    bool has_lock = runner && lanes && uv_mutex_init(&runner->lock) == 0;
    if (!has_lock || uv_cond_init(&runner->wake) != 0) {
        if (has_lock) {
            uv_mutex_destroy(&runner->lock);
        }
        free(lanes);
        free(runner);
        return no_memory(error);
    }
    for (int32_t i = 0; i < lane_count; i++) {
        lanes[i] = (lane){.owner = runner, .work.data = &lanes[i]};
    }
    runner->loop = loop;
    runner->plugins = plugins;
    runner->lanes = lanes;
    runner->lane_count = lane_count;
    runner->is_shuffled = shuffle_seed != 0;
    runner->ready.shuffle = shuffle_seed;
    *out_executor = runner;
    return OPRUN_OK;
}

void executor_destroy(executor *runner) {
    if (!runner) {
        return;
    }
    for (int32_t i = 0; i < runner->lane_count; i++) {
        memory_release_fenced(runner->lanes[i].scratch);
    }
    uv_cond_destroy(&runner->wake);
    uv_mutex_destroy(&runner->lock);
    free(runner->ready.tasks);
    free(runner->lanes);
    free(runner);
}

uv_loop_t *executor_loop(const executor *runner) {
    return runner->loop;
}

/* Allocates only for a plan that needs more than every one before it. */
static oprun_status make_room(executor *runner, const plan *work, oprun_error *error) {
    if (work->tasks.count > runner->ready.capacity) {
        plan_task **tasks = realloc(runner->ready.tasks, (size_t)work->tasks.count * sizeof *tasks);
        if (!tasks) {
            return no_memory(error);
        }
        runner->ready.tasks = tasks;
        runner->ready.capacity = work->tasks.count;
    }
    if (work->scratch_bytes > runner->scratch_bytes) {
        for (int32_t i = 0; i < runner->lane_count; i++) {
            void *scratch = memory_allocate_fenced(work->scratch_bytes);
            if (!scratch) {
                return no_memory(error);
            }
            memory_release_fenced(runner->lanes[i].scratch);
            runner->lanes[i].scratch = scratch;
        }
        runner->scratch_bytes = work->scratch_bytes;
    }
    return OPRUN_OK;
}

static void on_pool_thread(uv_work_t *work) {
    lane_run(work->data);
}

static void on_lane_back(uv_work_t *work, int cancelled) {
    (void)cancelled;
    executor *runner = ((lane *)work->data)->owner;
    if (--runner->lanes_out > 0) {
        return;
    }
    runner->work->skipped_itself =
        runner->status == OPRUN_SKIPPED && runner->work->failed_task->node->is_barrier;
    const list *watchers = &runner->plugins->interposers;
    for (int32_t i = watchers->count - 1; i >= 0; i--) {
        const loaded_interposer *watcher = watchers->items[i];
        if (watcher->about.after_step) {
            runner->status = watcher->about.after_step(watcher->plugin->instance, runner->status,
                                                       &runner->error);
        }
    }
    runner->work->tainted = runner->status != OPRUN_OK && atomic_load(&runner->wrote_variables);
    runner->done(runner->context, runner->status, &runner->error);
}

oprun_status executor_start(executor *runner, plan *work, const oprun_clock *clock,
                            executor_callback done, void *context, oprun_error *error) {
    work->tainted = false;
    work->failed_task = NULL;
    work->view.rehearse = task_rehearse;
    work->view.run_reference = task_run_reference;
    OPRUN_TRY(make_room(runner, work, error));
    LIST_EACH (loaded_interposer, watcher, &runner->plugins->interposers) {
        if (watcher->about.before_step) {
            OPRUN_TRY(
                watcher->about.before_step(watcher->plugin->instance, &work->view, clock, error));
        }
    }
    runner->work = work;

    runner->done = done;
    runner->context = context;
    runner->status = OPRUN_OK;
    atomic_store(&runner->last_task, work->last_task);
    atomic_store(&runner->wrote_variables, false);
    atomic_store(&runner->unfinished, work->tasks.count);
    LIST_EACH (plan_task, task, &work->tasks) {
        task_prepare(runner->plugins, task, clock);
        if (task->dependency_count == 0) {
            ready_push(&runner->ready, task);
        }
    }
    runner->lanes_out = runner->lane_count;
    for (int32_t i = 0; i < runner->lane_count; i++) {
        /* This fails only without a callback. */
        uv_queue_work(runner->loop, &runner->lanes[i].work, on_pool_thread, on_lane_back);
    }
    return OPRUN_OK;
}

static void on_done(void *context, oprun_status status, const oprun_error *error) {
    (void)status;
    (void)error;
    *(bool *)context = true;
}

oprun_status executor_run(executor *runner, plan *work, const oprun_clock *clock,
                          oprun_error *error) {
    bool is_done = false;
    OPRUN_TRY(executor_start(runner, work, clock, on_done, &is_done, error));
    while (!is_done) {
        uv_run(runner->loop, UV_RUN_ONCE);
    }
    runner->context = NULL;
    if (runner->status != OPRUN_OK) {
        *error = runner->error;
    }
    return runner->status;
}
