/* Which cases an example gives: one of each kind below, the most telling first, and then again. */
#include "tools/verify/example.h"

/* Any other sizing is a size that one of the free sizes takes. */
enum {
    SMALL = -1,
    ONES = -2,
    LARGE = -3, /* enough for kernels to cut their work into tasks */
};

enum {
    EDGE_WORK = 3000,
    LARGE_ELEMENTS = 36000,
    LARGE_WORK = 120000,
    TIMED_ELEMENTS = 1 << 18,
    TIMED_WORK = 1 << 23,
};

#define SAFE                                                                                       \
    (CHECK_BIT(CHECK_MEMORY) | CHECK_BIT(CHECK_DIRT) | CHECK_BIT(CHECK_ALIASES) |                  \
     CHECK_BIT(CHECK_THREADS))
#define RIGHT (SAFE | CHECK_BIT(CHECK_REFERENCE))
#define USUAL (RIGHT | CHECK_BIT(CHECK_SHAPE))
#define SLOPES (USUAL | CHECK_BIT(CHECK_GRADIENT))
#define STABLE (USUAL | CHECK_BIT(CHECK_STABILITY))
#define SHARED (USUAL | CHECK_BIT(CHECK_CONCURRENCY))
/* These do not depend on the instruction set, or cost much for the little that they do. */
#define ONCE (CHECK_BIT(CHECK_GRADIENT) | CHECK_BIT(CHECK_CONCURRENCY))

typedef struct case_kind {
    int32_t sizing;
    value_style style;
    uint32_t checks; /* without CHECK_SHAPE, the plugin need not have kernels for the case */
    uint32_t traits;
    int32_t float_type;
} case_kind;

static const case_kind kinds[] = {
    {SMALL, VALUES_ORDINARY, SHARED | CHECK_BIT(CHECK_GRADIENT) | CHECK_BIT(CHECK_ALLOCATIONS), 0,
     OPRUN_F32},
    {17, VALUES_POSITIVE, SLOPES, 0, OPRUN_F32},
    {9, VALUES_ORDINARY, USUAL, TRAIT_STEADY, OPRUN_F32},
    {SMALL, VALUES_MARKED_IDS, SLOPES, TRAIT_PARTIAL, OPRUN_F32},
    {0, VALUES_ORDINARY, USUAL, 0, OPRUN_F32},
    {33, VALUES_LARGE, STABLE, 0, OPRUN_F32},
    {19, VALUES_NAN, USUAL, 0, OPRUN_F32},
    {15, VALUES_ORDINARY, RIGHT, 0, OPRUN_F16},
    {ONES, VALUES_ORDINARY, SLOPES, 0, OPRUN_F32},
    {16, VALUES_TIED, USUAL, 0, OPRUN_F32},
    {SMALL, VALUES_ORDINARY, RIGHT, TRAIT_MISFIT, OPRUN_F32},
    {7, VALUES_STRAY_IDS, USUAL, TRAIT_PARTIAL, OPRUN_F32},
    {LARGE, VALUES_ORDINARY, SHARED, 0, OPRUN_F32},
    {31, VALUES_HUGE, STABLE, 0, OPRUN_F32},
    {8, VALUES_NEGATIVE_INF, USUAL, 0, OPRUN_F32},
    {SMALL, VALUES_ORDINARY, RIGHT, 0, OPRUN_F64},
    {65, VALUES_MARKED_IDS, USUAL, TRAIT_PARTIAL, OPRUN_F32},
    {0, VALUES_ORDINARY, USUAL, TRAIT_PARTIAL, OPRUN_F32},
    {32, VALUES_OFFSET, USUAL, 0, OPRUN_F32},
    {35, VALUES_INF, USUAL, 0, OPRUN_F32},
    {18, VALUES_POSITIVE, RIGHT, 0, OPRUN_BF16},
    {63, VALUES_EXTREME, SAFE | CHECK_BIT(CHECK_SHAPE), 0, OPRUN_F32},
    {SMALL, VALUES_MARKED_IDS, RIGHT, TRAIT_NARROW_IDS, OPRUN_F32},
    {SMALL, VALUES_POSITIVE, RIGHT, TRAIT_MISFIT, OPRUN_F32},
    {1, VALUES_ORDINARY, SLOPES, TRAIT_PARTIAL, OPRUN_F32},
    {64, VALUES_NAN, USUAL, TRAIT_STEADY, OPRUN_F32},
    {129, VALUES_WIDE_POSITIVE, SLOPES, 0, OPRUN_F32},
    {21, VALUES_WIDE, SLOPES, 0, OPRUN_F32},
    {0, VALUES_ORDINARY, USUAL, TRAIT_STEADY, OPRUN_F32},
    {SMALL, VALUES_LARGE, STABLE, 0, OPRUN_F32},
    {SMALL, VALUES_STRAY_IDS, USUAL, 0, OPRUN_F32},
    {49, VALUES_WIDE, SLOPES | CHECK_BIT(CHECK_ALLOCATIONS), 0, OPRUN_F32},
};

/* The product of the free sizes is about the work, for a matrix product as for a plain loop. */
static double work_of(const draw *chosen, int32_t count) {
    double work = 1;
    for (int32_t i = 0; i < count; i++) {
        work *= (double)(chosen->sizes[i] + !chosen->sizes[i]);
    }
    return work;
}

static oprun_status measure(const registry *plugins, const draw *chosen, int32_t *out_size_count,
                            int64_t *out_elements, oprun_error *error) {
    sketch parsed;
    oprun_status status = example_parse(plugins, chosen, &parsed, error);
    *out_size_count = parsed.size_count;
    *out_elements = 0;
    for (int32_t i = 0; status == OPRUN_OK && i < parsed.input_count; i++) {
        int64_t count = oprun_count(&parsed.inputs[i].like);
        *out_elements = count > *out_elements ? count : *out_elements;
    }
    sketch_clear(&parsed);
    return status;
}

/* With `is_even` the sizes grow in turn, and stay powers of two. */
static oprun_status grow(const registry *plugins, draw *chosen, int64_t most_elements,
                         double most_work, bool is_even, oprun_error *error) {
    for (uint64_t turn = 0;; turn++) {
        int32_t count;
        int64_t elements;
        OPRUN_TRY(measure(plugins, chosen, &count, &elements, error));
        if (count == 0 || elements >= most_elements || work_of(chosen, count) >= most_work) {
            return OPRUN_OK;
        }
        int64_t *size =
            &chosen->sizes[(is_even ? turn : chance(chosen->value_seed, turn)) % (uint64_t)count];
        *size += is_even ? *size : *size / 2 + 1;
    }
}

/* Later attempts are larger, since a window or a slice may need room. */
static void choose_sizes(draw *chosen, int32_t count, int32_t sizing, int32_t attempt) {
    static const int64_t companions[] = {1, 2, 3, 3, 4, 5, 7, 8, 11, 16, 17};
    uint64_t seed = chosen->choice_seed + 1;
    for (int32_t i = 0; i < count; i++) {
        uint64_t bits = chance(seed, (uint64_t)i);
        chosen->sizes[i] = sizing == ONES ? 1
                           : sizing < 0
                               ? 2 + (int64_t)(bits % (count > 4 ? 3 : 4))
                               : companions[bits % (sizeof companions / sizeof *companions)];
        chosen->sizes[i] += (int64_t)(bits >> 32) % (1 + attempt / 3);
    }
    if (sizing < 0 || count == 0) {
        return;
    }
    int32_t marked = (int32_t)(chance(seed, EXAMPLE_MOST_SIZES) % (uint64_t)count);
    chosen->sizes[marked] = sizing;
    for (bool can_shrink = true;
         can_shrink && work_of(chosen, count) > EDGE_WORK * (1 + attempt);) {
        int32_t largest = marked == 0 ? count - 1 : 0;
        for (int32_t i = 0; i < count; i++) {
            largest = i != marked && chosen->sizes[i] > chosen->sizes[largest] ? i : largest;
        }
        can_shrink = largest != marked && chosen->sizes[largest] > 2;
        chosen->sizes[largest] -= can_shrink ? chosen->sizes[largest] / 2 : 0;
    }
}

oprun_status example_draw(const registry *plugins, const char *example, uint64_t seed,
                          int32_t index, int32_t attempt, bool is_thorough, draw *out_draw,
                          oprun_error *error) {
    const case_kind *kind = &kinds[(size_t)index % (sizeof kinds / sizeof *kinds)];
    seed = chance(chance(seed ^ name_hash(example), (uint64_t)index), (uint64_t)attempt);
    *out_draw = (draw){.example = example,
                       .choice_seed = chance(seed, 0),
                       .value_seed = chance(seed, 1),
                       .style = kind->style,
                       .float_type = kind->float_type,
                       .traits = kind->traits,
                       .checks = kind->checks & ~(is_thorough ? 0 : ONCE),
                       .tries_references = is_thorough && kind->sizing != LARGE};
    int32_t count;
    int64_t elements;
    OPRUN_TRY(measure(plugins, out_draw, &count, &elements, error));
    choose_sizes(out_draw, count, kind->sizing, attempt);
    return kind->sizing == LARGE ? grow(plugins, out_draw, LARGE_ELEMENTS, LARGE_WORK, false, error)
                                 : OPRUN_OK;
}

oprun_status example_draw_timed(const registry *plugins, const char *example, int32_t attempt,
                                draw *out_draw, oprun_error *error) {
    *out_draw = (draw){.example = example,
                       .choice_seed = chance(1, (uint64_t)attempt),
                       .float_type = OPRUN_F32,
                       .is_plain = true,
                       .checks = SAFE};
    for (int32_t i = 0; i < EXAMPLE_MOST_SIZES; i++) {
        out_draw->sizes[i] = 2;
    }
    return grow(plugins, out_draw, TIMED_ELEMENTS, TIMED_WORK, true, error);
}
