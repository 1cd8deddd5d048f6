#include "core/exec/lane.h"

static bool try_lock(ready_queue *queue) {
    return !atomic_load_explicit(&queue->is_locked, memory_order_relaxed) &&
           !atomic_exchange_explicit(&queue->is_locked, true, memory_order_acquire);
}

static void unlock(ready_queue *queue) {
    atomic_store_explicit(&queue->is_locked, false, memory_order_release);
}

void ready_push(ready_queue *queue, plan_task *task) {
    for (unsigned spins = 1; !try_lock(queue); spins++) {
        idle_relax(spins);
    }
    int32_t at = atomic_load_explicit(&queue->count, memory_order_relaxed);
    atomic_store_explicit(&queue->count, at + 1, memory_order_relaxed);
    for (; at > 0 && queue->tasks[(at - 1) / 2]->call.index > task->call.index; at = (at - 1) / 2) {
        queue->tasks[at] = queue->tasks[(at - 1) / 2];
    }
    queue->tasks[at] = task;
    unlock(queue);
}

static plan_task *pop_locked(ready_queue *queue) {
    int32_t count = atomic_load_explicit(&queue->count, memory_order_relaxed);
    if (count == 0) {
        return NULL;
    }
    int32_t at = 0;
    if (queue->shuffle) {
        queue->shuffle = (queue->shuffle * 6364136223846793005u + 1442695040888963407u) | 1;
        at = (int32_t)((queue->shuffle >> 33) % (uint64_t)count);
    }
    plan_task *taken = queue->tasks[at];
    plan_task *last = queue->tasks[--count];
    atomic_store_explicit(&queue->count, count, memory_order_relaxed);
    for (int32_t child = 2 * at + 1; child < count; at = child, child = 2 * at + 1) {
        child += child + 1 < count &&
                 queue->tasks[child + 1]->call.index < queue->tasks[child]->call.index;
        if (queue->tasks[child]->call.index > last->call.index) {
            break;
        }
        queue->tasks[at] = queue->tasks[child];
    }
    queue->tasks[at] = last;
    return taken;
}

/* Of many lanes that come for one task, the losers leave without queueing for the lock. */
plan_task *ready_pop(ready_queue *queue) {
    for (unsigned spins = 1; atomic_load_explicit(&queue->count, memory_order_relaxed) > 0;
         spins++) {
        if (try_lock(queue)) {
            plan_task *task = pop_locked(queue);
            unlock(queue);
            return task;
        }
        idle_relax(spins);
    }
    return NULL;
}
