#include "history.h"

#include <stdlib.h>

/* The last steps are kept one by one. The whole run is sampled, at a stride that doubles whenever
 * the samples run out. */
enum {
    RECENT = 64,
    SAMPLES = 64,
};

/* A tensor is calm up to CALM times its usual size, and has diverged at DIVERGED times that size.
 */
enum {
    CALM = 8,
    DIVERGED = 1000,
};

typedef struct point {
    int64_t step;
    double peak;
} point;

typedef struct history {
    json_t *about; /* node, op, phase, tensor */
    point recent[RECENT];
    point samples[SAMPLES];
    int64_t added;
    int64_t stride;
    int64_t latest_plan;  /* the last to have taken it */
    struct history *next; /* towards the first that was made */
} history;

history *history_for(checker *self, const oprun_node *node) {
    const char *tensor = node->outputs[0]->name;
    char key[512];
    /* Two nodes of a plan may agree in all three and run at once, so each needs its own. */
    for (int twin = 0;; twin++) {
        snprintf(key, sizeof key, "%d %s %s %s", twin, node->op->name, node->name, tensor);
        intptr_t address = json_integer_value(json_object_get(self->history_index, key));
        /* NOLINTNEXTLINE(performance-no-int-to-ptr): JSON holds no pointers */
        history *known = (history *)address;
        if (!known) {
            break;
        }
        if (known->latest_plan != self->plans_seen) {
            known->latest_plan = self->plans_seen;
            return known;
        }
    }
    history *record = calloc(1, sizeof *record);
    if (!record) {
        return NULL;
    }
    record->about = json_pack("{s:s, s:s, s:s, s:s}", "node", node->name, "op", node->op->name,
                              "phase", oprun_phase_name(node->phase), "tensor", tensor);
    record->stride = 1;
    record->latest_plan = self->plans_seen;
    record->next = self->histories;
    self->histories = record;
    json_object_set_new_nocheck(self->history_index, key, json_integer((intptr_t)record));
    return record;
}

void history_add(history *record, int64_t step, double peak) {
    point latest = {step, peak};
    if (record->added > 0 && record->recent[(record->added - 1) % RECENT].step >= step) {
        return; /* a step that is run again */
    }
    if (record->added == record->stride * SAMPLES) {
        for (int i = 0; i < SAMPLES / 2; i++) {
            record->samples[i] = record->samples[2 * i];
        }
        record->stride *= 2;
    }
    if (record->added % record->stride == 0) {
        record->samples[record->added / record->stride] = latest;
    }
    record->recent[record->added++ % RECENT] = latest;
}

static int ascending(const void *left, const void *right) {
    double a = *(const double *)left;
    double b = *(const double *)right;
    return (a > b) - (a < b);
}

/* The lower quartile before `step`, which a divergence that fills most of that time leaves alone.
 */
static double usual_size(const history *record, int64_t sample_count, int64_t step) {
    double peaks[SAMPLES];
    size_t count = 0;
    for (int64_t i = 0; i < sample_count && record->samples[i].step < step; i++) {
        if (record->samples[i].peak > 0) {
            peaks[count++] = record->samples[i].peak;
        }
    }
    qsort(peaks, count, sizeof *peaks, ascending);
    return count > 0 ? peaks[(count - 1) / 4] : INFINITY;
}

typedef struct growth {
    int64_t step; /* the first of those that it has been large in ever since; 0 if it is not */
    double from;
    double to;
} growth;

static growth find_growth(const history *record) {
    int64_t sample_count = (record->added + record->stride - 1) / record->stride;
    point series[SAMPLES + RECENT]; /* latest first */
    int count = 0;
    for (int64_t i = record->added - 1; i >= 0 && count < RECENT; i--) {
        series[count++] = record->recent[i % RECENT];
    }
    for (int64_t i = sample_count - 1; count > 0 && i >= 0; i--) {
        if (record->samples[i].step < series[count - 1].step) {
            series[count++] = record->samples[i];
        }
    }
    growth found = {.from = INFINITY};
    double usual = usual_size(record, sample_count, INT64_MAX);
    /* If it has grown from the start, even the usual size is inflated: look again, further back. */
    while (CALM * usual < found.from) {
        found = (growth){.from = usual};
        for (int i = 0; i < count && series[i].peak > CALM * usual; i++) {
            found.step = series[i].step;
            found.to = fmax(found.to, series[i].peak);
        }
        found.step = found.to > DIVERGED * usual ? found.step : 0;
        usual = usual_size(record, sample_count, found.step);
    }
    return found;
}

void history_explain(const checker *self, json_t *finding) {
    const history *earliest = NULL;
    growth best = {0};
    /* The list runs against graph order, so on a tie the later entry is the earlier node. */
    for (const history *record = self->histories; record; record = record->next) {
        growth found = find_growth(record);
        if (found.step > 0 && (!earliest || found.step <= best.step)) {
            earliest = record;
            best = found;
        }
    }
    if (earliest) {
        json_t *about = json_pack("{s:I, s:f, s:f}", "step", (json_int_t)best.step, "from",
                                  best.from, "to", best.to);
        json_object_update(about, earliest->about);
        json_object_set_new(finding, "growth", about);
    }
}

void history_clear(checker *self) {
    while (self->histories) {
        history *record = self->histories;
        self->histories = record->next;
        json_decref(record->about);
        free(record);
    }
    json_decref(self->history_index);
}
