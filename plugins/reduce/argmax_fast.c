/* Fast argmax. Floats become integers of the same order, in which NaN is simply the highest. */
#include "kit/vec_math.h"
#include "reduce.h"

/* For each lane, the highest key so far and its place along the axis. */
typedef struct leaders {
    ivec keys;
    ivec places;
} leaders;

/* Lanes beyond `count` are below every float. Both zeros have one key, as do all NaNs. */
VEC_INLINE ivec load_keys(const float *x, int64_t count) {
    vec value = vec_load_upto(x, count);
    ivec size = (ivec)vec_abs(value);
    ivec sign = value < 0;
    ivec keys = ((size ^ sign) - sign) | (vec_is_nan(value) & INT32_MAX);
    ivec is_there = vec_lane_numbers() < (int)kit_min(count, VEC_WIDTH);
    return (keys & is_there) | (INT32_MIN & ~is_there);
}

VEC_INLINE void challenge(leaders *best, ivec keys, ivec places, bool takes_last) {
    ivec wins = takes_last ? keys >= best->keys : keys > best->keys;
    best->keys = (keys & wins) | (best->keys & ~wins);
    best->places = (places & wins) | (best->places & ~wins);
}

static int64_t search_contiguous(const float *x, int64_t length, bool takes_last) {
    leaders best = {load_keys(x, length), vec_lane_numbers()};
    for (int64_t place = VEC_WIDTH; place < length; place += VEC_WIDTH) {
        challenge(&best, load_keys(x + place, length - place), vec_lane_numbers() + (int32_t)place,
                  takes_last);
    }
    int top = 0;
    for (int lane = 1; lane < kit_min(length, VEC_WIDTH); lane++) {
        bool wins_tie = (best.places[lane] > best.places[top]) == takes_last;
        if (best.keys[lane] > best.keys[top] || (best.keys[lane] == best.keys[top] && wins_tie)) {
            top = lane;
        }
    }
    return best.places[top];
}

static void search_columns(const float *x, fold parts, int64_t columns, bool takes_last,
                           int64_t *out_places) {
    leaders best = {load_keys(x, columns), {0}};
    for (int64_t place = 1; place < parts.length; place++) {
        challenge(&best, load_keys(x + place * parts.inner, columns), (ivec){0} + (int32_t)place,
                  takes_last);
    }
    for (int lane = 0; lane < kit_min(columns, VEC_WIDTH); lane++) {
        out_places[lane] = best.places[lane];
    }
}

/* A strip is one contiguous line, or a vector's width of strided ones. */
static void search_strips(const oprun_call *call, int64_t first, int64_t end, void *context) {
    const fold *parts = context;
    bool takes_last = call->attrs[ATTR_LAST].integer;
    int64_t across = kit_divide_up(parts->inner, VEC_WIDTH);
    for (int64_t strip = first; strip < end; strip++) {
        int64_t start = strip / across * parts->inner;
        int64_t column = strip % across * VEC_WIDTH;
        const float *x = (const float *)call->inputs[0]->data + start * parts->length + column;
        int64_t *y = (int64_t *)call->outputs[0]->data + start + column;
        if (parts->inner == 1) {
            *y = search_contiguous(x, parts->length, takes_last);
        } else {
            search_columns(x, *parts, parts->inner - column, takes_last, y);
        }
    }
}

static bool query(const oprun_node *node, oprun_needs *out_needs) {
    oprun_tensor x = *node->inputs[0];
    uint32_t axes = argmax_axes(node);
    bool keeps_dims = node->attrs[ATTR_KEEP_DIMS].integer;
    if (x.type != OPRUN_F32 || !choose_layout(&x, axes, keeps_dims)) {
        return false;
    }
    out_needs->input_layouts[0] = x.layout;
    out_needs->output_layouts[0] = result_layout(&x, axes, keeps_dims);
    return fold_around(&x, axes).length <= INT32_MAX / 2;
}

static oprun_status run(const oprun_call *call, oprun_error *error) {
    (void)error;
    fold parts = fold_around(call->inputs[0], argmax_axes(call->node));
    kit_for_ranges(call, parts.outer * kit_divide_up(parts.inner, VEC_WIDTH),
                   kit_divide_up(KIT_GRAIN, parts.length * kit_min(parts.inner, VEC_WIDTH)),
                   search_strips, &parts);
    return OPRUN_OK;
}

const oprun_kernel KIT_NAME(argmax_fast) = {KIT_FAST_KERNEL("argmax"), .query = query, .run = run};
