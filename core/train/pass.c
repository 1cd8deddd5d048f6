#include "core/train/pass.h"

static oprun_status plan_for_rows(pass *job, session_request request, int64_t rows,
                                  pass_extension extend, void *context, plan **out_plan,
                                  oprun_error *error) {
    request.feeds = feeder_shapes(job->source, rows);
    request.feed_count = job->source->dataset.field_count;
    graph *built;
    OPRUN_TRY(session_build(job->source->run, &request, &built, error));
    oprun_status status = extend ? extend(context, built, error) : OPRUN_OK;
    if (status != OPRUN_OK) {
        graph_destroy(built);
        return status;
    }
    return session_adopt(job->source->run, built, out_plan, error);
}

oprun_status pass_plan(pass *job, session_request request, bool drop_last, pass_extension extend,
                       void *context, oprun_error *error) {
    int64_t rows = job->source->dataset.rows;
    if (rows < job->batch_rows) {
        if (drop_last) {
            return oprun_fail(error, OPRUN_INVALID,
                              "%s: its %lld rows do not fill a batch of %lld, and drop_last is set",
                              job->source->origin, (long long)rows, (long long)job->batch_rows);
        }
        job->batch_rows = rows;
    }
    int64_t rest = rows % job->batch_rows;
    job->epoch_rows = drop_last ? rows - rest : rows;
    OPRUN_TRY(plan_for_rows(job, request, job->batch_rows, extend, context, &job->full, error));
    if (rest > 0 && !drop_last) {
        TRY_IN(plan_for_rows(job, request, rest, extend, context, &job->last, error), error,
               "%s: %lld rows in batches of %lld leave a last batch of %lld", job->source->origin,
               (long long)rows, (long long)job->batch_rows, (long long)rest);
    }
    return OPRUN_OK;
}

int64_t pass_batch_count(const pass *job) {
    return (job->epoch_rows + job->batch_rows - 1) / job->batch_rows;
}

static batch_place place_at(const pass *job, int64_t epoch, int64_t first) {
    int64_t left = job->epoch_rows - first;
    return (batch_place){epoch, first, left < job->batch_rows ? left : job->batch_rows,
                         job->shuffle};
}

oprun_status pass_run(pass *job, int64_t epoch, int64_t first, bool continues, plan **out_plan,
                      int64_t *out_rows, oprun_error *error) {
    batch_place place = place_at(job, epoch, first);
    batch_place next = place_at(job, epoch, first + place.rows);
    if (next.rows == 0 && continues) {
        next = place_at(job, epoch + 1, 0);
    }
    const batch *rows;
    OPRUN_TRY(feeder_get(job->source, place, next, &rows, error));
    *out_plan = place.rows == job->batch_rows ? job->full : job->last;
    *out_rows = job->source->run->clock.rows = place.rows;
    job->source->run->clock.first_row = first;
    return session_run(job->source->run, *out_plan, rows->fields, error);
}
