#include "core/exec/lane.h"
#include "core/plugin/activity.h"

#include <fenv.h>
#include <sched.h>

/* Waking a sleeper takes tens of microseconds, so idle lanes spin first. They keep yielding, since
 * the thread that they wait for may need this very core. */
enum {
    SPINS_PER_YIELD = 64,
    SPINS_BEFORE_SLEEP = 64 * SPINS_PER_YIELD,
};

static void relax(unsigned spins) {
    if (spins % SPINS_PER_YIELD == 0) {
        sched_yield();
        return;
    }
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

/* A sleeper counts itself before its last look at the news, and we look at the count after changing
 * the news, so one of us always sees the other. */
static void announce(executor *runner) {
    atomic_fetch_add(&runner->news, 1);
    if (atomic_load(&runner->sleepers) > 0) {
        uv_mutex_lock(&runner->lock);
        uv_cond_broadcast(&runner->wake);
        uv_mutex_unlock(&runner->lock);
    }
}

static void wait_for_news(executor *runner, unsigned seen) {
    for (unsigned spins = 1; spins < SPINS_BEFORE_SLEEP; spins++) {
        if (atomic_load_explicit(&runner->news, memory_order_relaxed) != seen) {
            return;
        }
        relax(spins);
    }
    uv_mutex_lock(&runner->lock);
    atomic_fetch_add(&runner->sleepers, 1);
    while (atomic_load(&runner->news) == seen) {
        uv_cond_wait(&runner->wake, &runner->lock);
    }
    atomic_fetch_sub(&runner->sleepers, 1);
    uv_mutex_unlock(&runner->lock);
}

static void drain(shared_loop *loop, void *scratch) {
    for (;;) {
        int64_t index = atomic_fetch_add_explicit(&loop->next, 1, memory_order_relaxed);
        if (index >= loop->count) {
            atomic_store(&loop->is_open, false);
            return;
        }
        loop->task(loop->context, index, scratch);
    }
}

void lane_parallel_for(const oprun_call *call, int64_t count, oprun_task task, void *context) {
    lane *self = ((const plan_task *)call)->lane;
    if (count <= 1 || self->owner->lane_count == 1) {
        for (int64_t index = 0; index < count; index++) {
            task(context, index, self->scratch);
        }
        return;
    }
    shared_loop *loop = &self->loop;
    loop->call = call;
    loop->task = task;
    loop->context = context;
    loop->count = count;
    atomic_store_explicit(&loop->next, 0, memory_order_relaxed);
    atomic_store(&loop->is_open, true);
    announce(self->owner);
    drain(loop, self->scratch);
    for (unsigned spins = 1; atomic_load(&loop->helpers) > 0; spins++) {
        relax(spins);
    }
}

static void help(lane *self, shared_loop *loop) {
    const plan_task *task = (const plan_task *)loop->call;
    if (!task->is_in_kernel) {
        drain(loop, self->scratch);
        return;
    }
    oprun_activity activity = task_activity(task, self);
    activity.is_helping = true;
    activity_enter(self->owner->plugins, &activity);
    drain(loop, self->scratch);
    activity_leave(self->owner->plugins, &activity, OPRUN_OK, NULL);
}

static bool help_others(lane *self) {
    executor *runner = self->owner;
    for (int32_t step = 1; step < runner->lane_count; step++) {
        shared_loop *loop = &runner->lanes[(self - runner->lanes + step) % runner->lane_count].loop;
        if (!atomic_load(&loop->is_open)) {
            continue;
        }
        atomic_fetch_add(&loop->helpers, 1);
        if (atomic_load(&loop->is_open)) {
            help(self, loop);
        }
        atomic_fetch_sub(&loop->helpers, 1);
        return true;
    }
    return false;
}

/* After a failure, later tasks are skipped but earlier ones still run. One of those may fail too,
 * and then it is the one reported, whichever was the first in time. */
static void run_unless_failed(lane *self, plan_task *task) {
    executor *runner = self->owner;
    if (task->call.index > atomic_load(&runner->last_task)) {
        return;
    }
    if (task->writes_variable) {
        atomic_store_explicit(&runner->wrote_variables, true, memory_order_relaxed);
    }
    task->lane = self;
    oprun_error error;
    oprun_status status = task_run(runner->plugins, task, &error);
    if (status != OPRUN_OK) {
        uv_mutex_lock(&runner->lock);
        if (task->call.index <= atomic_load(&runner->last_task)) {
            atomic_store(&runner->last_task, task->call.index);
            runner->work->failed_task = task;
            runner->status = status;
            runner->error = error;
        }
        uv_mutex_unlock(&runner->lock);
    }
}

/* Queues the successors that are now ready, but for the first, which is returned: its input is in
 * this core's cache. */
static plan_task *release_successors(executor *runner, const plan_task *task) {
    plan_task *next = NULL;
    bool is_locked = false;
    LIST_EACH (plan_task, successor, &task->successors) {
        if (atomic_fetch_sub(&successor->waiting_for, 1) != 1) {
            continue;
        }
        if (!next && !runner->is_shuffled) {
            next = successor;
            continue;
        }
        if (!is_locked) {
            uv_mutex_lock(&runner->lock);
            is_locked = true;
        }
        ready_push(&runner->ready, successor);
    }
    if (is_locked) {
        uv_mutex_unlock(&runner->lock);
    }
    if (atomic_fetch_sub(&runner->unfinished, 1) == 1 || is_locked) {
        announce(runner);
    }
    return next;
}

static plan_task *take_ready(executor *runner) {
    if (atomic_load_explicit(&runner->ready.count, memory_order_relaxed) == 0) {
        return NULL;
    }
    uv_mutex_lock(&runner->lock);
    plan_task *task = ready_pop(&runner->ready);
    uv_mutex_unlock(&runner->lock);
    return task;
}

void lane_run(lane *self) {
    executor *runner = self->owner;
    /* The pool is shared with the rest of the process, whose mode may differ. */
    fenv_t outer;
    fegetenv(&outer);
    fesetenv(FE_DFL_ENV);
    for (;;) {
        unsigned seen = atomic_load(&runner->news);
        if (atomic_load(&runner->unfinished) == 0) {
            break;
        }
        plan_task *task = take_ready(runner);
        if (!task && !help_others(self)) {
            wait_for_news(runner, seen);
        }
        for (; task; task = release_successors(runner, task)) {
            run_unless_failed(self, task);
        }
    }
    fesetenv(&outer);
}
