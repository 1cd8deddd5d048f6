/* The plain settings of a model's recipe, and which weight belongs to which optimizer. */
#ifndef CORE_RECIPE_H
#define CORE_RECIPE_H

#include "core/store/model.h"

#include <oprun/attr.h>

/* What "attrs" of the recipe and "when" of its average may hold. */
extern const oprun_attr recipe_attrs[];
extern const oprun_attr recipe_average_attrs[];

enum {
    BEST_BY_NAME,
    BEST_LOWEST,
    BEST_HIGHEST,
};

typedef struct recipe {
    int64_t batch;
    int64_t accumulate;
    int64_t epochs;     /* 0 if `steps` alone ends the run */
    int64_t steps;      /* 0 if `epochs` alone ends the run */
    int64_t test_every; /* 0 for each epoch */
    char best[256];     /* the measure that chooses the best test; may be empty */
    int32_t best_is;
    int64_t patience; /* 0 never stops early */
    bool shuffle;
    bool drop_last;
    int32_t precision;           /* the run's own choice, if it made one */
    double loss_scale;           /* the static or first one; 0 for no scaling */
    int64_t loss_scale_interval; /* 0 unless scaling is dynamic */
    bool averages;
    int64_t average_start_epoch;
    int64_t average_start_step;
    int64_t average_every;
    bool average_refresh;
    bool averages_buffers;
} recipe;

oprun_status recipe_read(const model *source, recipe *out_recipe, oprun_error *error);

static inline json_t *recipe_part(const model *source, const char *key) {
    return json_object_get(json_object_get(source->document, "recipe"), key);
}

static inline const char *recipe_origin(const model *source) {
    return model_origin(source, json_object_get(source->document, "recipe"));
}

bool recipe_freezes(const model *source, const char *weight);

/* The position of the first optimizer that takes the weight, frozen or not; or -1. */
int32_t recipe_optimizer_of(const model *source, const char *weight);

/* Refuses a pattern that gets no weight, and a weight that is neither trained nor frozen. */
oprun_status recipe_check_groups(const model *source, oprun_error *error);

#endif
