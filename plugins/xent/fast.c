/* The formulas of reference.c, with vectors along a row. A row whose sums are not finite in f32
 * (NaN, an overflow, a masked class under smoothing) is handed to the reference. */
#include "xent.h"

#include "kit/vec_math.h"

typedef struct row_view {
    const float *logits;
    const float *target; /* NULL for a class id */
    const float *weight; /* may be NULL */
    int32_t classes;
    int32_t label;
    float kept; /* 1 - smoothing */
    float even; /* smoothing / classes */
} row_view;

/* Every class that ties for the highest logit is a top class; all but one count towards `rest`. */
typedef struct row_sums {
    float highest;
    float rest;
    float top_shares;
    float other_shares;
    float deficit; /* the sum of share * (highest - logit) */
} row_sums;

VEC_INLINE row_view view_of(const xent_row *row) {
    const oprun_tensor *const *inputs = row->call->inputs;
    return (row_view){
        .logits = (const float *)inputs[LOGITS]->data + row->start,
        .target = row->label < 0 ? (const float *)inputs[TARGET]->data + row->start : NULL,
        .weight = inputs[CLASS_WEIGHT] ? inputs[CLASS_WEIGHT]->data : NULL,
        .classes = (int32_t)row->rows->classes,
        .label = (int32_t)row->label,
        .kept = (float)(1 - row->smoothing),
        .even = (float)(row->smoothing / (double)row->rows->classes),
    };
}

VEC_INLINE ivec lanes_inside(const row_view *view, int32_t first) {
    return vec_lane_numbers() < view->classes - first;
}

VEC_INLINE vec where(ivec mask, vec value) {
    return (vec)(mask & (ivec)value);
}

VEC_INLINE vec logits_at(const row_view *view, int32_t first) {
    return vec_select(lanes_inside(view, first),
                      vec_load_upto(view->logits + first, view->classes - first),
                      vec_splat(-INFINITY));
}

VEC_INLINE vec shares_at(const row_view *view, int32_t first) {
    int32_t left = view->classes - first;
    vec target = view->target ? vec_load_upto(view->target + first, left)
                              : where(vec_lane_numbers() == view->label - first, vec_splat(1));
    vec share = where(lanes_inside(view, first), view->kept * target + view->even);
    return view->weight ? share * vec_load_upto(view->weight + first, left) : share;
}

/* Ignores NaN. */
VEC_INLINE float highest_of(const row_view *view) {
    vec highest = vec_splat(-INFINITY);
    for (int32_t first = 0; first < view->classes; first += VEC_WIDTH) {
        highest = vec_at_least(highest, logits_at(view, first));
    }
    float result = highest[0];
#pragma GCC unroll 16
    for (int lane = 1; lane < VEC_WIDTH; lane++) {
        result = highest[lane] > result ? highest[lane] : result;
    }
    return result;
}

/* Also leaves exp(logit - highest) in `out_powers`, unless that is NULL. */
VEC_INLINE row_sums sums_of(const row_view *view, float *out_powers) {
    float highest = highest_of(view);
    vec rest = {0};
    vec tops = {0};
    vec top_shares = {0};
    vec other_shares = {0};
    vec deficit = {0};
    for (int32_t first = 0; first < view->classes; first += VEC_WIDTH) {
        ivec inside = lanes_inside(view, first);
        vec below = where(inside, highest - logits_at(view, first));
        vec power = vec_exp(-below);
        vec share = shares_at(view, first);
        ivec is_other = below != 0;
        rest += where(is_other, power);
        tops += where(inside & ~is_other, vec_splat(1));
        top_shares += where(~is_other, share);
        other_shares += where(is_other, share);
        deficit += view->even > 0 ? share * below : where(share != 0, share * below);
        if (out_powers) {
            vec_store_upto(out_powers + first, power, view->classes - first);
        }
    }
    return (row_sums){highest, vec_sum(rest) + (vec_sum(tops) - 1), vec_sum(top_shares),
                      vec_sum(other_shares), vec_sum(deficit)};
}

VEC_INLINE bool is_ordinary(const row_sums *sums) {
    return isfinite(sums->rest + sums->top_shares + sums->other_shares + sums->deficit);
}

static double row_loss(const xent_row *row) {
    row_view view = view_of(row);
    row_sums sums = sums_of(&view, NULL);
    if (!is_ordinary(&sums)) {
        return xent_exact_loss(row);
    }
    return sums.deficit + ((double)sums.top_shares + sums.other_shares) * log1pf(sums.rest);
}

static void row_gradient(const xent_row *row, double scale) {
    row_view view = view_of(row);
    float *gradient = (float *)row->call->outputs[0]->data + row->start;
    row_sums sums = sums_of(&view, gradient);
    if (!is_ordinary(&sums) || !isfinite((float)scale)) {
        xent_exact_gradient(row, scale);
        return;
    }
    float top_chance = 1 / (1 + sums.rest);
    float spread = (sums.top_shares + sums.other_shares) * top_chance;
    for (int32_t first = 0; first < view.classes; first += VEC_WIDTH) {
        int32_t left = view.classes - first;
        vec share = shares_at(&view, first);
        vec top = (sums.other_shares + (sums.top_shares - share) - share * sums.rest) * top_chance;
        vec other = vec_load_upto(gradient + first, left) * spread - share;
        vec slope = vec_select(logits_at(&view, first) == sums.highest, top, other);
        vec_store_upto(gradient + first, slope * (float)scale, left);
    }
}

static bool query_loss(const oprun_node *node, oprun_needs *out_needs) {
    return kit_query_adjacent_rows(node, out_needs) && xent_query_forward(node, out_needs);
}

static bool query_gradient(const oprun_node *node, oprun_needs *out_needs) {
    out_needs->output_layouts[0] = kit_row_layout(node->inputs[LOGITS]);
    return kit_query_adjacent_rows(node, out_needs);
}

static oprun_status run_loss(const oprun_call *call, oprun_error *error) {
    return xent_forward(call, row_loss, error);
}

static oprun_status run_gradient(const oprun_call *call, oprun_error *error) {
    return xent_backward(call, row_gradient, error);
}

const oprun_kernel KIT_NAME(loss_fast) = {KIT_FAST_COUNTING_KERNEL("xent"), .query = query_loss,
                                          .run = run_loss};
const oprun_kernel KIT_NAME(gradient_fast) = {KIT_FAST_COUNTING_KERNEL("xent_grad"),
                                              .query = query_gradient, .run = run_gradient};
