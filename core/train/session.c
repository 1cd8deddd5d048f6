#include "core/train/session.h"

#include "core/base/memory.h"
#include "core/train/variables.h"

#include <stdlib.h>

oprun_status session_create(model *source, const registry *plugins, executor *runner,
                            uint32_t plan_flags, session **out_session, oprun_error *error) {
    session *run = calloc(1, sizeof *run);
    if (!run || !(run->symbols = json_object())) {
        free(run);
        return no_memory(error);
    }
    run->model = source;
    run->plugins = plugins;
    run->runner = runner;
    run->plan_flags = plan_flags;
    run->clock = (oprun_clock){.size = sizeof(oprun_clock),
                               .seed = (uint64_t)source->progress.seed,
                               .step = source->progress.step,
                               .epoch = source->progress.epoch};
    *out_session = run;
    return OPRUN_OK;
}

void session_destroy(session *run) {
    if (!run) {
        return;
    }
    LIST_EACH (plan, work, &run->plans) {
        plan_destroy(work);
    }
    json_decref(run->symbols);
    free(run->arena);
    pool_clear(&run->pool);
    free(run);
}

oprun_status session_adopt(session *run, graph *source, plan **out_plan, oprun_error *error) {
    plan *work;
    OPRUN_TRY(plan_create(source, run->plan_flags, &work, error));
    if (!list_push(&run->pool, &run->plans, work)) {
        plan_destroy(work);
        return no_memory(error);
    }
    *out_plan = work;
    return variables_bind(run, work, error);
}

oprun_status session_plan(session *run, const session_request *request, plan **out_plan,
                          oprun_error *error) {
    graph *built;
    OPRUN_TRY(session_build(run, request, &built, error));
    return session_adopt(run, built, out_plan, error);
}

/* Sized for every plan so far, so that a run that plans first allocates once. */
static oprun_status grow_arena(session *run, size_t bytes, oprun_error *error) {
    LIST_EACH (plan, work, &run->plans) {
        bytes = work->arena_bytes > bytes ? work->arena_bytes : bytes;
    }
    free(run->arena);
    run->arena = memory_allocate(bytes);
    run->arena_bytes = run->arena ? bytes : 0;
    if (!run->arena) {
        return oprun_fail(error, OPRUN_NO_MEMORY,
                          "out of memory: the values of one step need %.1f MB",
                          (double)bytes / 1e6);
    }
    return OPRUN_OK;
}

oprun_status session_run(session *run, plan *work, const oprun_tensor *const *feeds,
                         oprun_error *error) {
    if (!run->arena || work->arena_bytes > run->arena_bytes) {
        OPRUN_TRY(grow_arena(run, work->arena_bytes, error));
    }
    if (work->arena != run->arena) {
        plan_bind_arena(work, run->arena);
    }
    for (int32_t i = 0; i < work->inputs.count; i++) {
        plan_bind_buffer(work->inputs.items[i], feeds[i]->data);
    }
    oprun_status status = executor_run(run->runner, work, &run->clock, error);
    run->tainted |= work->tainted;
    return status;
}
