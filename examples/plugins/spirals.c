/* A reader: points on two interleaved spirals, labelled by their arm. A batch depends only on its
 * place in the run, never on earlier reads, so a resumed run sees the same rows. */
#include <oprun/helpers.h>

enum {
    POINT,
    LABEL,
};

enum {
    ROWS,
    TURNS,
};

static oprun_status open_spirals(void *instance, oprun_dataset *dataset, void **out_state,
                                 oprun_error *error) {
    (void)instance;
    oprun_tensor *const *fields = dataset->fields;
    if (dataset->field_count != 2 || fields[POINT]->type != OPRUN_F32 || fields[POINT]->rank != 2 ||
        (fields[POINT]->dims[1] != 2 && fields[POINT]->dims[1] != -1) ||
        fields[LABEL]->type != OPRUN_I64 || fields[LABEL]->rank != 1) {
        return oprun_fail(error, OPRUN_INVALID, "spirals fills f32[batch, 2] and i64[batch]");
    }
    fields[POINT]->dims[1] = 2;
    dataset->rows = dataset->attrs[ROWS].integer;
    if (dataset->rows < 1 || dataset->rows > INT32_MAX) {
        return oprun_fail(error, OPRUN_INVALID, "rows is %lld; it must be from 1 to 2^31 - 1",
                          (long long)dataset->rows);
    }
    /* The data set lasts until close(), and is all the state that this reader needs. */
    *out_state = dataset;
    return OPRUN_OK;
}

/* A permutation that needs no table. Each step is reversible on numbers of `bits` bits, and a
 * result beyond the last row is sent round again. */
static int64_t shuffled(const oprun_batch *batch, int64_t position, int64_t rows) {
    int bits = 2;
    while ((int64_t)1 << bits < rows) {
        bits++;
    }
    uint64_t row = (uint64_t)position;
    do {
        uint64_t key = batch->seed * 0x9e3779b97f4a7c15u + (uint64_t)batch->epoch;
        for (int round = 0; round < 4; round++) {
            key = key * 6364136223846793005u + 1442695040888963407u;
            row = (row * 2654435761u + (key >> 32)) % ((uint64_t)1 << bits);
            row ^= row >> bits / 2;
        }
    } while (row >= (uint64_t)rows);
    return (int64_t)row;
}

static oprun_status read_batch(void *state, const oprun_batch *batch, oprun_error *error) {
    (void)error;
    const oprun_dataset *dataset = state;
    float *points = batch->fields[POINT]->data;
    int64_t *labels = batch->fields[LABEL]->data;
    for (int64_t i = 0; i < batch->rows; i++) {
        int64_t position = batch->first + i;
        int64_t row = batch->shuffle ? shuffled(batch, position, dataset->rows) : position;
        double along = (double)row / (double)dataset->rows;
        double angle = acos(-1) * (2 * dataset->attrs[TURNS].real * along + (double)(row % 2));
        points[2 * i] = (float)((0.5 + 2 * along) * cos(angle));
        points[2 * i + 1] = (float)((0.5 + 2 * along) * sin(angle));
        labels[i] = row % 2;
        batch->row_ids[i] = row;
    }
    return OPRUN_OK;
}

/* Findings and errors name the sample with this. */
static void locate(void *state, int64_t row_id, char *out_text, size_t capacity) {
    (void)state;
    snprintf(out_text, capacity, "spiral point %lld", (long long)row_id);
}

static const oprun_reader reader = {
    .size = sizeof reader,
    .name = "spirals",
    .help = "points on two interleaved spirals, and their arms",
    .attrs = OPRUN_ATTRS(
        {.name = "rows", .type = OPRUN_ATTR_INT, .help = "points in all"},
        {.name = "turns", .type = OPRUN_ATTR_REAL, .fallback = "1.5", .help = "of each arm"}),
    .open = open_spirals,
    .read = read_batch,
    .locate = locate,
};

OPRUN_PLUGIN(.name = "spirals", .help = "an example of a reader",
             .extensions = (const oprun_extension[]){{OPRUN_READER, &reader}, {0}})
