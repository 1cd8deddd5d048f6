#include "core/train/trainer.h"

#include "core/train/variables.h"

#include <stdlib.h>

static oprun_status list_measures(trainer *coach, oprun_error *error) {
    pool *owner = &coach->run->pool;
    list names = {0};
    OPRUN_TRY(measures_list(owner, coach->run->model, &names, &coach->of_training,
                            &coach->of_testing, error));
    coach->measure_count = names.count;
    coach->measure_names = (const char **)names.items;
    coach->is_present = coach->of_training.is_present;
    coach->measures = POOL_NEW(owner, double, names.count);
    if (trainer_can_test(coach) && coach->of_testing.values.count == 0) {
        return oprun_fail(error, OPRUN_INVALID, "%s: its inputs give neither the loss nor a metric",
                          coach->testing.batches.source->origin);
    }
    return coach->measures ? OPRUN_OK : no_memory(error);
}

/* Moves the split's values, which stand at the front of the measures, to their places. */
static void spread_measures(trainer *coach, const split_measures *split) {
    int32_t left = split->values.count;
    for (int32_t i = coach->measure_count - 1; i >= 0; i--) {
        coach->measures[i] = split->is_present[i] ? coach->measures[--left] : NAN;
    }
    coach->is_present = split->is_present;
}

static oprun_status open_data(trainer *coach, oprun_error *error) {
    const recipe *settings = &coach->settings;
    coach->training = (pass){.batch_rows = settings->batch, .shuffle = settings->shuffle};
    OPRUN_TRY(feeder_open(coach->run, "train", settings->batch, &coach->training.source, error));
    if (!coach->training.source) {
        return oprun_fail(
            error, OPRUN_INVALID,
            "%s has a recipe but no training data; add a line `data train(...) = ...`",
            coach->run->model->path);
    }
    coach->refreshing = coach->training;
    coach->testing.batches.batch_rows = settings->batch;
    OPRUN_TRY(
        feeder_open(coach->run, "test", settings->batch, &coach->testing.batches.source, error));
    coach->testing_average = coach->testing;
    return OPRUN_OK;
}

static oprun_status check_position(const trainer *coach, oprun_error *error) {
    const pass *job = &coach->training;
    int64_t position = coach->run->model->progress.position;
    if (position >= job->epoch_rows || position % job->batch_rows != 0) {
        return oprun_fail(
            error, OPRUN_INVALID,
            "%s stopped at row %lld of an epoch, where no batch starts now that there "
            "are %lld rows in batches of %lld",
            coach->run->model->path, (long long)position, (long long)job->epoch_rows,
            (long long)job->batch_rows);
    }
    return OPRUN_OK;
}

static oprun_status prepare(trainer *coach, oprun_error *error) {
    const recipe *settings = &coach->settings;
    OPRUN_TRY(recipe_read(coach->run->model, &coach->settings, error));
    OPRUN_TRY(open_data(coach, error));
    OPRUN_TRY(list_measures(coach, error));
    session_request step = {JOB_TRAIN, .outputs = (const char **)coach->of_training.values.items,
                            .output_count = coach->of_training.values.count};
    const char **values = (const char **)coach->of_testing.values.items;
    int32_t count = coach->of_testing.values.count;
    OPRUN_TRY(pass_plan(&coach->training, step, settings->drop_last, NULL, NULL, error));
    OPRUN_TRY(check_position(coach, error));
    coach->steps_per_epoch = coach->run->clock.steps_per_epoch = pass_batch_count(&coach->training);
    if (trainer_can_test(coach)) {
        OPRUN_TRY(evaluation_plan(&coach->testing, values, count, false, error));
    }
    if (!settings->averages) {
        return OPRUN_OK;
    }
    OPRUN_TRY(
        session_plan(coach->run, &(session_request){.job = JOB_AVERAGE}, &coach->averaging, error));
    if (settings->average_refresh) {
        OPRUN_TRY(pass_plan(&coach->refreshing, (session_request){JOB_REFRESH, .averaged = true},
                            settings->drop_last, NULL, NULL, error));
    }
    return !trainer_can_test(coach)
               ? OPRUN_OK
               : evaluation_plan(&coach->testing_average, values, count, true, error);
}

oprun_status trainer_create(session *run, trainer **out_trainer, oprun_error *error) {
    trainer *coach = calloc(1, sizeof *coach);
    if (!coach) {
        return no_memory(error);
    }
    coach->run = run;
    oprun_status status = prepare(coach, error);
    if (status != OPRUN_OK) {
        trainer_destroy(coach);
        return status;
    }
    *out_trainer = coach;
    return OPRUN_OK;
}

void trainer_destroy(trainer *coach) {
    if (coach) {
        feeder_close(coach->testing.batches.source);
        feeder_close(coach->training.source);
        free(coach);
    }
}

/* a * b + c, or as much as fits. */
static int64_t saturating(int64_t a, int64_t b, int64_t c) {
    int64_t result;
    bool overflows =
        __builtin_mul_overflow(a, b, &result) || __builtin_add_overflow(result, c, &result);
    return overflows ? INT64_MAX : result;
}

int64_t trainer_last_step(const trainer *coach, int64_t epochs, int64_t steps) {
    if (epochs < 0 && steps < 0) {
        epochs = coach->settings.epochs > 0 ? coach->settings.epochs : -1;
        steps = coach->settings.steps > 0 ? coach->settings.steps : -1;
    }
    int64_t last = steps < 0 ? INT64_MAX : steps;
    if (epochs >= 0) {
        /* Counted from here, since earlier epochs may have had other data. */
        const model_progress *at = &coach->run->model->progress;
        int64_t epoch_start = at->step - at->position / coach->training.batch_rows;
        int64_t epochs_left = epochs > at->epoch ? epochs - at->epoch : 0;
        int64_t by_epochs = saturating(epochs_left, coach->steps_per_epoch, epoch_start);
        last = by_epochs < last ? by_epochs : last;
    }
    return last;
}

static int64_t steps_since_average_start(const trainer *coach) {
    return coach->run->model->progress.step - saturating(coach->settings.average_start_epoch,
                                                         coach->steps_per_epoch,
                                                         coach->settings.average_start_step);
}

bool trainer_has_average(const trainer *coach) {
    return coach->averaging && steps_since_average_start(coach) >= coach->settings.average_every;
}

oprun_status trainer_step(trainer *coach, oprun_error *error) {
    session *run = coach->run;
    model_progress *at = &run->model->progress;
    plan *work;
    oprun_status status =
        pass_run(&coach->training, at->epoch, at->position, true, &work, &coach->rows, error);
    coach->skipped = status == OPRUN_SKIPPED;
    TRY_IN(coach->skipped ? OPRUN_OK : status, error, "step %lld", (long long)at->step + 1);
    for (int32_t i = 0; i < coach->of_training.values.count; i++) {
        coach->measures[i] = coach->skipped ? NAN : oprun_load(plan_result(work, i), 0);
    }
    spread_measures(coach, &coach->of_training);
    at->step++;
    at->position += coach->rows;
    if (at->position == coach->training.epoch_rows) {
        at->position = 0;
        at->epoch++;
    }
    run->clock.step = at->step;
    run->clock.epoch = at->epoch;
    if (!coach->skipped && trainer_has_average(coach) &&
        steps_since_average_start(coach) % coach->settings.average_every == 0) {
        status = session_run(run, coach->averaging, NULL, error);
        run->tainted |= status != OPRUN_OK; /* the step is counted, but its sample is missing */
        TRY_IN(status, error, "averaging after step %lld", (long long)at->step);
    }
    return OPRUN_OK;
}

oprun_status trainer_test(trainer *coach, bool averaged, oprun_error *error) {
    TRY_IN(evaluation_run(averaged ? &coach->testing_average : &coach->testing, coach->measures,
                          error),
           error, "testing after step %lld", (long long)coach->run->model->progress.step);
    spread_measures(coach, &coach->of_testing);
    return OPRUN_OK;
}

oprun_status trainer_complete_average(trainer *coach, oprun_error *error) {
    session *run = coach->run;
    pass *job = &coach->refreshing;
    OPRUN_TRY(variables_copy_buffers(run, error));
    /* A model with no running statistics leaves a plan of nothing but the gate. */
    if (!job->full || job->full->tasks.count == 1) {
        return OPRUN_OK;
    }
    oprun_status status = OPRUN_OK;
    int64_t rows = 0;
    for (int64_t first = 0; status == OPRUN_OK && first < job->epoch_rows; first += rows) {
        plan *work;
        run->clock.step = first / job->batch_rows;
        status = pass_run(job, run->clock.epoch, first, false, &work, &rows, error);
    }
    run->clock.step = run->model->progress.step;
    TRY_IN(status, error, "refreshing the averaged model's statistics");
    return OPRUN_OK;
}
