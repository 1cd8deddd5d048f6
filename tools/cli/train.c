/* A training run from its first step to its checkpoint. */
#include "tools/cli/progress.h"
#include "tools/cli/run_folder.h"

#include <signal.h>

typedef struct training {
    app *app;
    run_folder folder;
    progress shown;
} training;

/* The step in flight finishes and is saved. A second signal ends the process at once. */
static void on_signal(uv_signal_t *handle, int number) {
    ((app *)handle->data)->signal = number;
}

static oprun_status watch_signals(app *self, oprun_error *error) {
    static const int numbers[] = {SIGINT, SIGTERM};
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) {
        uv_signal_t *handle = POOL_NEW(&self->pool, uv_signal_t, 1);
        if (!handle) {
            return no_memory(error);
        }
        int failure = uv_signal_init(&self->loop, handle);
        handle->data = self;
        failure = failure ? failure : uv_signal_start_oneshot(handle, on_signal, numbers[i]);
        if (failure != 0) {
            return oprun_fail(error, OPRUN_FAILED, "cannot watch for signals: %s",
                              uv_strerror(failure));
        }
    }
    return OPRUN_OK;
}

static oprun_status test(training *job, bool averaged, oprun_error *error) {
    const char *split = averaged ? "test_swa" : "test";
    if (!trainer_can_test(job->app->trainer)) {
        return OPRUN_OK;
    }
    OPRUN_TRY(trainer_test(job->app->trainer, averaged, error));
    progress_tested(&job->shown, split);
    return run_folder_record(&job->folder, job->app->trainer, split, error);
}

static oprun_status train(training *job, oprun_error *error) {
    app *self = job->app;
    trainer *coach = self->trainer;
    const model_progress *at = &self->model->progress;
    while (at->step < job->shown.last_step && self->signal == 0) {
        double started = progress_clock();
        OPRUN_TRY(trainer_step(coach, error));
        OPRUN_TRY(run_folder_record(&job->folder, coach, "train", error));
        progress_stepped(&job->shown, progress_clock() - started);
        if (at->position == 0 && at->step < job->shown.last_step) {
            OPRUN_TRY(test(job, false, error));
        }
    }
    if (self->signal != 0) {
        return OPRUN_OK;
    }
    OPRUN_TRY(test(job, false, error));
    if (trainer_has_average(coach)) {
        OPRUN_TRY(trainer_complete_average(coach, error));
        OPRUN_TRY(test(job, true, error));
    }
    return OPRUN_OK;
}

static oprun_status prepare_and_train(training *job, oprun_error *error) {
    app *self = job->app;
    OPRUN_TRY(run_folder_choose(self, &job->folder, error));
    OPRUN_TRY(faults_write_to(self, job->folder.path, NULL, error));
    OPRUN_TRY(app_start(self, error));
    OPRUN_TRY(trainer_create(self->session, &self->trainer, error));
    OPRUN_TRY(watch_signals(self, error));
    OPRUN_TRY(run_folder_open(self, &job->folder, error));
    int64_t last_step =
        trainer_last_step(self->trainer, self->arguments.epochs, self->arguments.steps);
    job->shown = progress_begin(&self->console, self->trainer, last_step, self->threads);
    OPRUN_TRY(faults_write_to(self, job->folder.path, job->folder.checkpoint, error));
    OPRUN_TRY(train(job, error));
    OPRUN_TRY(faults_write_to(self, job->folder.path, NULL, error));
    OPRUN_TRY(model_save(self->model, job->folder.checkpoint, error));
    console_line(&self->console, "%s at step %lld after %s; saved %s",
                 self->signal == 0        ? "finished"
                 : self->signal == SIGINT ? "stopped by SIGINT"
                                          : "stopped by SIGTERM",
                 (long long)self->model->progress.step,
                 console_duration(progress_clock() - job->shown.started).text,
                 job->folder.checkpoint);
    return OPRUN_OK;
}

oprun_status command_train(app *self, oprun_error *error) {
    training job = {.app = self};
    oprun_status status = prepare_and_train(&job, error);
    run_folder_close(&job.folder);
    return status;
}
