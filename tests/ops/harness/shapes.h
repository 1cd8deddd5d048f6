/* Random shapes for property tests. */
#ifndef TESTS_OPS_SHAPES_H
#define TESTS_OPS_SHAPES_H

#include "tests/ops/harness/harness.h"

typedef struct test_shape {
    int32_t rank;
    int64_t dims[OPRUN_MAX_RANK];
} test_shape;

/* Odd sizes, some of them 1, with one axis stretched until there are about `count` elements. */
static inline test_shape shape_random(int32_t rank, int64_t count, uint64_t *seed) {
    static const int64_t sizes[] = {1, 2, 3, 5, 8, 17, 35};
    test_shape shape = {.rank = rank};
    int32_t stretched = (int32_t)random_between(seed, 0, rank - 1);
    for (int32_t axis = 0; axis < rank; axis++) {
        int64_t size = sizes[random_between(seed, 0, 6)];
        shape.dims[axis] = axis != stretched && 2 * size <= count ? size : 1;
        count /= shape.dims[axis];
    }
    shape.dims[stretched] = count;
    return shape;
}

/* "[2,3]", which serves after a type's name and as a JSON list alike. */
static inline const char *list_text(const int64_t *items, int32_t count) {
    const char *text = "";
    for (int32_t index = 0; index < count; index++) {
        text = text_of("%s%s%lld", text, index > 0 ? "," : "", (long long)items[index]);
    }
    return text_of("[%s]", text);
}

/* f32, uniform in [low, high). */
static inline oprun_tensor *shape_filled(test_shape shape, double low, double high,
                                         uint64_t *seed) {
    return tensor_random(text_of("f32%s", list_text(shape.dims, shape.rank)), low, high, seed);
}

#endif
