/* Data with more structure than classes have: rankings and graphs. */
#include "kit/data/table.h"
#include "synthetic.h"

enum {
    LIST_LENGTH = 20,
    COMMUNITIES = 16,
};

static bool suits_ranking(const oprun_dataset *dataset) {
    oprun_tensor *const *fields = dataset->fields;
    int32_t count = dataset->field_count;
    if (count == 2 && fields[0]->rank == 3 && fields[1]->rank == 2) {
        if (fields[0]->dims[1] < 0 && fields[1]->dims[1] < 0) {
            fields[0]->dims[1] = fields[1]->dims[1] = LIST_LENGTH;
        }
        return fields[0]->dims[1] == fields[1]->dims[1];
    }
    return count == 3 && oprun_same_shape(fields[0], fields[1]) &&
           oprun_span(fields[2], 1, fields[2]->rank) == 1;
}

oprun_status prepare_task(const oprun_dataset *dataset, oprun_error *error) {
    int64_t task = dataset->attrs[TASK].integer;
    bool suits = task == TASK_RANKING ? suits_ranking(dataset) : dataset->field_count >= 2;
    for (int32_t index = 0; index < dataset->field_count; index++) {
        int32_t type = dataset->fields[index]->type;
        suits &= task == TASK_RANKING ? type == OPRUN_F32 : type == OPRUN_I64;
    }
    if (task == TASK_RANKING && !suits) {
        return oprun_fail(
            error, OPRUN_INVALID,
            "the task \"ranking\" needs f32 inputs: (left, right, label), or ([batch, "
            "docs, features], [batch, docs])");
    }
    if (task == TASK_EDGES && (!suits || dataset->attrs[CLASSES].count != 1)) {
        return oprun_fail(
            error, OPRUN_INVALID,
            "the task \"edges\" needs i64 inputs (source, target, ...), and the number "
            "of nodes as 'classes'");
    }
    return OPRUN_OK;
}

/* Linear in the features, and about standard normal. */
static double hidden_score(const generator *self, const float *features, int64_t count) {
    double sum = 0;
    for (int64_t index = 0; index < count; index++) {
        sum += (double)self->tape[index] * features[index];
    }
    return sum / (self->dataset->attrs[SCALE].real * sqrt((double)count));
}

void judge_documents(const generator *self, const oprun_batch *batch, int64_t index) {
    bool is_pair = self->dataset->field_count == 3;
    oprun_tensor first = kit_row(batch->fields[0], index);
    oprun_tensor labels = kit_row(batch->fields[1 + is_pair], index);
    for (int64_t item = 0; item < labels.dims[0]; item++) {
        int64_t count = first.dims[0] / labels.dims[0];
        double score = oprun_load(&labels, item); /* noise, so far */
        if (self->dataset->attrs[LEARNABLE].integer && first.data) {
            score = hidden_score(self, (const float *)first.data + item * count, count);
            score -= is_pair
                         ? hidden_score(self, (const float *)batch->fields[1]->data + index * count,
                                        count)
                         : 0;
        }
        oprun_store(&labels, item, is_pair ? score > 0 : (score > 0.5) + (score > 1.25));
    }
}

/* Ids are uniform. If they are to be learnt, a target shares its source's remainder. */
void fill_edge(const generator *self, const oprun_batch *batch, int64_t index) {
    int64_t nodes = self->classes[0];
    kit_stream stream = field_stream(self, 0);
    kit_random random = {0};
    int64_t source = 0;
    int64_t drawn = 0;
    for (int32_t field = 0; field < self->dataset->field_count; field++) {
        oprun_tensor row = kit_row(batch->fields[field], index);
        for (int64_t item = 0; item < row.dims[0]; item++, drawn++) {
            if (drawn % 2 == 0) {
                random = kit_random_block(stream, (uint64_t)batch->row_ids[index]);
                stream.step += (uint64_t)1 << 32;
            }
            const uint32_t *words = &random.words[drawn % 2 * 2];
            int64_t id = (int64_t)(((uint64_t)words[0] << 32 | words[1]) % (uint64_t)nodes);
            source = drawn == 0 ? id : source;
            if (field == 1 && self->dataset->attrs[LEARNABLE].integer) {
                id += source % COMMUNITIES - id % COMMUNITIES;
                id -= id < nodes ? 0 : COMMUNITIES;
            }
            ((int64_t *)row.data)[item] = id;
        }
    }
}
