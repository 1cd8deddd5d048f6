/* A run's metrics as curves of bounded size, and as SVG. */
#ifndef CLI_CURVES_H
#define CLI_CURVES_H

#include "core/base/pool.h"

enum {
    CURVE_POINTS = 400,
    SPLIT_COUNT = 3,
};

/* The steps that fall on one point of a curve. */
typedef struct bucket {
    double step_sum;
    double sum;
    double low;
    double high;
    int64_t count;
} bucket;

/* One measure, on the splits train, test and test_swa. */
typedef struct curve {
    const char *name;
    bucket buckets[SPLIT_COUNT][CURVE_POINTS];
    double last[SPLIT_COUNT];
    bool has_split[SPLIT_COUNT];
} curve;

extern const char *const curve_splits[SPLIT_COUNT];

/* Reads metrics.jsonl, which need not exist, in constant memory. False if memory is refused. */
bool curves_read(pool *owner, const char *path, int64_t last_step, list *out_curves);

void curve_draw(const curve *measure, int64_t last_step, FILE *stream);

#endif
