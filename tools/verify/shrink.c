/* Shrinking works on the draw, not on the tensors, so every candidate keeps to its example. */
#include "tools/verify/survey.h"

enum {
    MOST_CANDIDATES = 100,
    ALTERNATIVES = 48,
    COST_OF_A_HANG = 34, /* in candidates, since each takes a whole timeout */
};

typedef struct shrinker {
    survey *owner;
    const char *isa;
    draw *best;
    failure *found;
    int budget;
    oprun_status status;
    oprun_error *error;
} shrinker;

static bool still_fails(shrinker *self, draw candidate) {
    if (self->budget <= 0 || self->status != OPRUN_OK) {
        return false;
    }
    survey *owner = self->owner;
    double patience = owner->options->timeout_seconds;
    patience = strcmp(self->found->kind, "hang") == 0 ? fmin(patience, 2) : patience;
    verify_case subject;
    oprun_status status = example_sample(owner->catalog.plugins, &candidate, &subject, self->error);
    if (status == OPRUN_OK) {
        status = work_on_case(owner, self->isa, &subject, self->found->check == CHECK_CONCURRENCY,
                              patience, self->error);
    }
    model_destroy(subject.model);
    const failure *seen = &owner->cell->found;
    self->budget -= strcmp(seen->kind, "hang") == 0 ? COST_OF_A_HANG : 1;
    self->status = status == OPRUN_FAULT || status == OPRUN_INVALID ? OPRUN_OK : status;
    /* While two nodes run at once, either may be the first to notice a changed global. */
    bool is_any_op = !*self->found->op || strcmp(seen->kind, "mutable_global") == 0;
    bool is_same = status == OPRUN_FAULT && strcmp(seen->kind, self->found->kind) == 0 &&
                   (strcmp(seen->op, self->found->op) == 0 || is_any_op);
    if (is_same) {
        *self->best = candidate;
        *self->found = *seen;
    }
    return is_same;
}

/* The value that fails may lie in the part that is cut off, so the data is also shifted. */
static bool fails_with_size(shrinker *self, int32_t index, int64_t size) {
    int64_t cut = self->best->sizes[index] - size;
    for (int64_t round = 0; round < 4; round++) {
        draw candidate = *self->best;
        candidate.sizes[index] = size;
        if (round < 3 && round <= cut) {
            candidate.skipped += round == 0 ? 0 : cut / round;
        } else {
            candidate.value_seed = chance(candidate.value_seed, (uint64_t)round);
        }
        if (still_fails(self, candidate)) {
            return true;
        }
    }
    return false;
}

static void shrink_size(shrinker *self, int32_t index) {
    int64_t passing = 0;
    for (int64_t size = 1; passing + 1 < self->best->sizes[index];) {
        passing = fails_with_size(self, index, size) ? passing : size;
        size = size == 1 ? 2 : (passing + self->best->sizes[index]) / 2;
    }
}

/* How much there is to read in the call: its nodes, attributes, inputs and axes. */
static size_t bulk_of(const shrinker *self, const draw *drawn) {
    sketch parsed;
    oprun_error ignored;
    bool is_parsed =
        example_parse(self->owner->catalog.plugins, drawn, &parsed, &ignored) == OPRUN_OK;
    size_t bulk = is_parsed ? 0 : SIZE_MAX;
    for (size_t i = 0; is_parsed && i < json_array_size(parsed.nodes); i++) {
        bulk += 1 + json_object_size(json_object_get(json_array_get(parsed.nodes, i), "attrs"));
    }
    for (int32_t i = 0; is_parsed && i < parsed.input_count; i++) {
        bulk += 1 + (size_t)parsed.inputs[i].like.rank;
    }
    sketch_clear(&parsed);
    return bulk;
}

static void try_plainer_alternatives(shrinker *self) {
    for (uint64_t turn = 0, tried = 0; turn < ALTERNATIVES && tried < ALTERNATIVES / 8; turn++) {
        draw candidate = *self->best;
        candidate.choice_seed = chance(0, turn);
        if (bulk_of(self, &candidate) < bulk_of(self, self->best)) {
            tried += !still_fails(self, candidate);
        }
    }
}

oprun_status shrink(survey *self, const char *isa, draw *drawn, failure *found,
                    oprun_error *error) {
    shrinker state = {self, isa, drawn, found, MOST_CANDIDATES, OPRUN_OK, error};
    draw candidate = *drawn;

    /* A fault that needs neither a twin nor refusals is clearer without them. */
    uint32_t extras = CHECK_BIT(CHECK_CONCURRENCY) | CHECK_BIT(CHECK_ALLOCATIONS);
    if (candidate.checks & extras) {
        candidate.checks &= ~extras;
        still_fails(&state, candidate);
    }
    /* Overlapping in time is luck, and the smaller the case the more of it is needed. */
    if (strcmp(found->kind, "race") == 0) {
        return state.status;
    }
    try_plainer_alternatives(&state);
    for (int32_t i = 0; i < EXAMPLE_MOST_SIZES; i++) {
        shrink_size(&state, i);
    }
    candidate = *drawn;
    candidate.is_plain = true;
    still_fails(&state, candidate);
    candidate = *drawn;
    candidate.grain = 1;
    if (!still_fails(&state, candidate)) {
        candidate.grain = 0.125;
        still_fails(&state, candidate);
    }
    return state.status;
}
