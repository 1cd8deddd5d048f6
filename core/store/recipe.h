/* The plain settings of a model's recipe. */
#ifndef CORE_RECIPE_H
#define CORE_RECIPE_H

#include "core/store/model.h"

#include <oprun/attr.h>

/* What "attrs" of the recipe and "when" of its average may hold. */
extern const oprun_attr recipe_attrs[];
extern const oprun_attr recipe_average_attrs[];

typedef struct recipe {
    int64_t batch;
    int64_t epochs; /* 0 if `steps` alone ends the run */
    int64_t steps;  /* 0 if `epochs` alone ends the run */
    bool shuffle;
    bool drop_last;
    bool averages;
    int64_t average_start_epoch;
    int64_t average_start_step;
    int64_t average_every;
    bool average_refresh;
} recipe;

oprun_status recipe_read(const model *source, recipe *out_recipe, oprun_error *error);

#endif
