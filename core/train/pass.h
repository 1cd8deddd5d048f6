/* One job done on batch after batch of a data source. */
#ifndef CORE_PASS_H
#define CORE_PASS_H

#include "core/train/feeder.h"

typedef struct pass {
    feeder *source;
    int64_t batch_rows;
    int64_t epoch_rows; /* without a last batch that is dropped */
    bool shuffle;
    plan *full;
    plan *last; /* for an epoch's short last batch, if it has one */
} pass;

/* Adds results to a pass's graph before it is planned. */
typedef oprun_status (*pass_extension)(void *context, graph *target, oprun_error *error);

/* Plans `request`, whose feeds are ignored, for both sizes of batch, so that neither can be refused
 * in mid-run. Set source, batch_rows and shuffle first. `extend` may be NULL. */
oprun_status pass_plan(pass *job, session_request request, bool drop_last, pass_extension extend,
                       void *context, oprun_error *error);

int64_t pass_batch_count(const pass *job);

/* Runs the batch that starts at row `first` of `epoch`, and gives the plan that holds the results.
 * With `continues`, the last batch of an epoch prefetches the first of the next. */
oprun_status pass_run(pass *job, int64_t epoch, int64_t first, bool continues, plan **out_plan,
                      int64_t *out_rows, oprun_error *error);

#endif
