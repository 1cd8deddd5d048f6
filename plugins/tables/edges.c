#include "edges.h"

#include "kit/data/table.h"
#include "kit/random.h"

#include <stdlib.h>

enum {
    PURPOSE = 0x65646765
};

static const oprun_attr attrs[] = {
    CORPUS_ATTRS,
    DIALECT_ATTRS,
    {"both_ways", OPRUN_ATTR_BOOL, OPRUN_ATTR_TUNABLE, "false", NULL,
     "also give each edge from its target to its source"},
    {"weights", OPRUN_ATTR_CHOICE, OPRUN_ATTR_TUNABLE, "\"auto\"", "auto|yes|no",
     "whether the third column is a weight"},
    {"power", OPRUN_ATTR_REAL, OPRUN_ATTR_TUNABLE, "0.75", NULL,
     "negatives are drawn by their weighted degree to this power"},
    {"ids", OPRUN_ATTR_CHOICE, OPRUN_ATTR_TUNABLE, "\"auto\"", "auto|integer|text",
     "an integer id is its own row; text ids get rows in the order in which they first occur"},
    {"id_file", OPRUN_ATTR_TEXT, OPRUN_ATTR_TUNABLE, "\"\"", NULL,
     "a list of each text id's row: read if it exists, else written"},
    {0},
};

static double sum_before(const edge *item) {
    double sum;
    memcpy(&sum, &item->weight_before, sizeof sum);
    return sum;
}

static bool draws_edges(const edge_list *self) {
    return self->is_uneven && !self->weight_field;
}

/* A block's weight is cut into as many equal parts as it has samples, and each sample is drawn from
 * its own part. An epoch so holds every edge almost exactly as often as its weight says. */
static const edge *draw_edge(const store_place *place, int64_t ways, kit_random random) {
    const edge *first = (const edge *)place->records;
    const edge *last = first + place->count - 1;
    int64_t part = (place->sample - place->block->sample) / ways;
    int64_t parts = (place->block[1].sample - place->block->sample) / ways;
    double span = sum_before(last) + last->weight - sum_before(first);
    double point = sum_before(first) + ((double)part + random.words[0] * 0x1p-32) / parts * span;
    return first +
           last_at_most(&first->weight_before, sizeof(edge), place->count, bits_of_sum(point));
}

/* Gives each block a share of the epoch that follows its weight. */
static oprun_status share_samples(edge_list *self, oprun_error *error) {
    store *rows = &self->data.rows;
    int64_t ways = rows->total.sample / rows->total.record;
    for (store_block *block = rows->blocks; block < rows->blocks + rows->block_count; block++) {
        edge first;
        OPRUN_TRY(store_peek(rows, block->record, &first, error));
        block->sample =
            ways * llround(sum_before(&first) / self->total_weight * rows->total.record);
    }
    return OPRUN_OK;
}

static void fill_edge(const corpus *data, const store_place *place, const oprun_batch *batch,
                      int64_t row) {
    const edge_list *self = (const edge_list *)data;
    int64_t ways = 1 + data->dataset->attrs[BOTH_WAYS].integer;
    uint64_t position = (uint64_t)(batch->first + row);
    kit_stream stream = kit_stream_for(batch->seed, PURPOSE, batch->epoch);
    const edge *item =
        draws_edges(self)
            ? draw_edge(place, ways, kit_random_block(stream, position))
            : (const edge *)place->records + (place->sample - place->block->sample) / ways;
    batch->row_ids[row] = item->origin;
    for (int end = 0; end < 2; end++) {
        oprun_store(batch->fields[end], row, item->rows[end ^ (place->sample % ways)]);
    }
    if (self->weight_field) {
        oprun_store(batch->fields[self->weight_field], row, item->weight);
    }
    if (self->negatives_field) {
        oprun_tensor negatives = kit_row(batch->fields[self->negatives_field], row);
        for (int64_t index = 0; index < negatives.dims[0]; index++) {
            stream.step += (uint64_t)1 << 40;
            kit_random random = kit_random_block(stream, position);
            uint64_t bits = (uint64_t)random.words[0] << 32 | random.words[1];
            oprun_store(&negatives, index,
                        alias_draw(self->bins, self->bin_count, bits, random.words[2]));
        }
    }
}

static oprun_status check_fields(edge_list *self, oprun_error *error) {
    const oprun_dataset *dataset = self->data.dataset;
    bool fits = dataset->field_count >= 2;
    for (int32_t index = 0; index < dataset->field_count && fits; index++) {
        oprun_tensor *field = dataset->fields[index];
        int64_t width = 0;
        OPRUN_TRY(field_width(field, 1, &width, error));
        bool holds_ids = field->type == OPRUN_I64 || field->type == OPRUN_I32;
        if (index < 2) {
            fits = holds_ids && field_set_width(field, 1, 1);
        } else if (holds_ids) {
            fits = !self->negatives_field && width > 0;
            self->negatives_field = index;
        } else {
            fits =
                !self->weight_field && oprun_is_float(field->type) && field_set_width(field, 1, 1);
            self->weight_field = index;
        }
    }
    if (!fits) {
        return oprun_fail(error, OPRUN_INVALID,
                          "the inputs must be a source and a target in i64 or i32, then perhaps a "
                          "stated number of negatives in such a type, and a float weight");
    }
    return OPRUN_OK;
}

static oprun_status prepare_negatives(edge_list *self, oprun_error *error) {
    int32_t *rows = malloc((size_t)self->ids.count * sizeof *rows);
    if (!rows) {
        return oprun_fail(error, OPRUN_NO_MEMORY, "no memory to draw negatives");
    }
    for (int64_t id = 0; id < self->ids.count; id++) {
        double share = self->degrees[id] / self->total_weight;
        if (share > 0) {
            rows[self->bin_count] = edges_row(self, id);
            self->degrees[self->bin_count++] = pow(share, self->data.dataset->attrs[POWER].real);
        }
    }
    oprun_status status = alias_build(self->degrees, rows, self->bin_count, &self->bins, error);
    free(rows);
    return status;
}

static void forget_ids(edge_list *self) {
    name_set_clear(&self->ids);
    free(self->degrees);
    self->degrees = NULL;
}

static oprun_status load_edges(corpus *data, oprun_error *error) {
    edge_list *self = (edge_list *)data;
    double power = data->dataset->attrs[POWER].real;
    if (!(power >= 0 && power <= 8)) {
        return oprun_fail(error, OPRUN_INVALID, "power is %g; it must be from 0 to 8", power);
    }
    data->rows.record_bytes = sizeof(edge);
    OPRUN_TRY(dialect_check(data, error));
    OPRUN_TRY(check_fields(self, error));
    OPRUN_TRY(edges_scan(self, error));
    if (self->total_weight == 0 && (self->negatives_field || !self->weight_field)) {
        return oprun_fail(error, OPRUN_INVALID, "%s: no edge has a positive weight",
                          data->dataset->attrs[FILES].texts[0]);
    }
    OPRUN_TRY(draws_edges(self) ? share_samples(self, error) : OPRUN_OK);
    OPRUN_TRY(self->negatives_field ? prepare_negatives(self, error) : OPRUN_OK);
    forget_ids(self);
    data->dataset->bind(data->dataset, "nodes", self->nodes);
    return OPRUN_OK;
}

static void release_edges(corpus *data) {
    edge_list *self = (edge_list *)data;
    forget_ids(self);
    free(self->style.cells);
    free(self->held);
    free(self->bins);
}

static oprun_status open_edges(void *instance, oprun_dataset *dataset, void **out_state,
                               oprun_error *error) {
    static const text_format format = {.fill_row = fill_edge, .release = release_edges};
    return corpus_open(&format, sizeof(edge_list), load_edges, instance, dataset, out_state, error);
}

const oprun_reader edges_reader = {
    CORPUS_READER,
    .name = "edges",
    .help = "The edges of a graph, with negatives drawn by degree; binds the size `nodes`",
    .attrs = attrs,
    .open = open_edges,
};
