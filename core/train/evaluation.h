/* Losses and metrics over a whole data set, as if it were one batch.
 *
 * A mean of batch means is wrong when batches differ in size or in ignored labels. So each mean is
 * totalled with its own count, and what the graph does with the means, such as adding two losses,
 * is done once at the end. */
#ifndef CORE_EVALUATION_H
#define CORE_EVALUATION_H

#include "core/train/pass.h"

typedef struct evaluation {
    pass batches;
    list means; /* struct running_mean */
    const oprun_tensor **totals;
    plan *finish;
} evaluation;

/* Set batches.source and batches.batch_rows first. `outputs` name single numbers. */
oprun_status evaluation_plan(evaluation *job, const char *const *outputs, int32_t output_count,
                             bool averaged, oprun_error *error);

/* Gives one value for each output. */
oprun_status evaluation_run(evaluation *job, double *out_values, oprun_error *error);

#endif
