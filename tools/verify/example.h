/* From an example's text to a case. docs/verify.md describes the text. */
#ifndef VERIFY_EXAMPLE_H
#define VERIFY_EXAMPLE_H

#include "tools/verify/case.h"

enum {
    EXAMPLE_MOST_SIZES = 16,
};

typedef enum value_style {
    VALUES_ORDINARY,
    VALUES_POSITIVE,
    VALUES_WIDE, /* beyond where activations such as ReLU6 change their formula */
    VALUES_WIDE_POSITIVE,
    VALUES_TIED,
    VALUES_OFFSET, /* a small spread about a large mean */
    VALUES_LARGE,
    VALUES_HUGE,
    VALUES_EXTREME, /* from subnormal to nearly the largest float */
    VALUES_NAN,
    VALUES_INF,
    VALUES_NEGATIVE_INF,
    VALUES_MARKED_IDS, /* some integers equal an attribute, as an ignored label does */
    VALUES_STRAY_IDS,  /* one integer is out of range */
} value_style;

enum {
    TRAIT_STEADY = 1u << 0,
    TRAIT_MISFIT = 1u << 1,     /* one input's shape is not quite what the example says */
    TRAIT_NARROW_IDS = 1u << 2, /* i32 for i64 */
    TRAIT_PARTIAL = 1u << 3,    /* only some of the gradients and optional outputs are wanted */
};

/* All that decides one case of an example. */
typedef struct draw {
    const char *example;
    uint64_t choice_seed; /* picks alternatives, the mode, the layout and a misfit */
    uint64_t value_seed;
    int64_t skipped; /* values at the start of each input */
    value_style style;
    int32_t float_type; /* stands in for f32 */
    uint32_t traits;
    uint32_t checks;
    double grain;  /* if not 0, floats are rounded to multiples of it */
    bool is_plain; /* never channels-last */
    bool tries_references;
    int64_t sizes[EXAMPLE_MOST_SIZES]; /* in the order in which they first appear */
} draw;

typedef struct input_sketch {
    oprun_tensor like;
    double low; /* infinite where the example sets no bound */
    double high;
    bool is_distinct;
    bool is_surrogate;
    int32_t reader; /* the index of a node that reads it */
} input_sketch;

/* A parsed example, with its sizes filled in and no data. */
typedef struct sketch {
    pool pool;
    json_t *nodes;
    const loaded_op *root; /* the op of the last node */
    input_sketch inputs[CASE_MOST_INPUTS];
    int32_t input_count;
    uint32_t differentiable; /* bit i: input i has a gradient */
    int32_t size_count;
} sketch;

/* Calls no plugin's code. Whether or not it fails, sketch_clear() must follow. */
oprun_status example_parse(const registry *plugins, const draw *chosen, sketch *out_sketch,
                           oprun_error *error);
void sketch_clear(sketch *parsed);

/* Whether some alternative of the example calls the op. */
bool example_mentions(const char *example, const char *op);
/* Likewise, as its outermost call. */
bool example_ends_in(const char *example, const char *op);

/* sample.c: the case of a draw. The caller destroys its model. */
oprun_status example_sample(const registry *plugins, const draw *chosen, verify_case *out_case,
                            oprun_error *error);

/* schedule.c: case number `index` of an example. A higher `attempt` gives another of the same kind,
 * for when the op refuses one. Reference kernels are tried only if `is_thorough`. */
oprun_status example_draw(const registry *plugins, const char *example, uint64_t seed,
                          int32_t index, int32_t attempt, bool is_thorough, draw *out_draw,
                          oprun_error *error);
/* The same for a case that is large enough to time. */
oprun_status example_draw_timed(const registry *plugins, const char *example, int32_t attempt,
                                draw *out_draw, oprun_error *error);

#endif
