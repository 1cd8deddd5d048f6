#ifndef SYNTHETIC_H
#define SYNTHETIC_H

#include "kit/random.h"

#include <oprun/plugin.h>

enum {
    ROWS,
    CLASSES,
    LEARNABLE,
    SCALE,
    OFFSET,
    TASK,
};

enum {
    TASK_CLASSES,
    TASK_RANKING,
    TASK_EDGES,
};

enum {
    WINDOWS = 1 << 16,
    PURPOSE = 0x73796e74,
};

typedef struct generator {
    const oprun_host *host;
    const oprun_dataset *dataset;
    int64_t *classes; /* for each field; 0 for a float one */
    float *tape;
    float *staging; /* a row on its way to a float type other than f32 */
} generator;

/* Stream 0 is the tape's. */
static inline kit_stream field_stream(const generator *self, int32_t field) {
    return kit_stream_for(self->dataset->seed, PURPOSE, field + 1);
}

/* Checks that the inputs suit the task, and gives lists a length if they have none. */
oprun_status prepare_task(const oprun_dataset *dataset, oprun_error *error);

/* Replaces the label of a pair, or the relevance in a list, whose features are there. */
void judge_documents(const generator *self, const oprun_batch *batch, int64_t index);

void fill_edge(const generator *self, const oprun_batch *batch, int64_t index);

#endif
