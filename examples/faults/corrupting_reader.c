/* A reader of made-up images that shifts each one at random, in a buffer one pixel too short for
 * the largest shift. That shift is rare, so the heap is first damaged many epochs into a run. */
#include "example.h"

enum {
    ROWS = 64,
    LARGEST_SHIFT = 4000,
};

/* From 0 to LARGEST_SHIFT, both included. */
static size_t random_shift(int64_t epoch, int64_t row) {
    return (size_t)(epoch * ROWS + row) * 2654435761u % (LARGEST_SHIFT + 1);
}

__attribute__((noinline)) static void decode(int64_t row, size_t width, float *out_pixels) {
    for (size_t i = 0; i < width; i++) {
        out_pixels[i] = sinf((float)row + (float)i);
    }
}

static oprun_status read_batch(void *state, const oprun_batch *batch, oprun_error *error) {
    (void)state;
    const oprun_tensor *images = batch->fields[0];
    size_t width = (size_t)oprun_span(images, 1, images->rank);
    for (int64_t i = 0; i < batch->rows; i++) {
        int64_t row = batch->row_ids[i] = batch->first + i;
        float *canvas = calloc(width + LARGEST_SHIFT - 1, sizeof(float)); /* the fault */
        if (!canvas) {
            return oprun_fail(error, OPRUN_NO_MEMORY, "no memory for an image");
        }
        decode(row, width, canvas + random_shift(batch->epoch, row));
        memcpy((float *)images->data + (size_t)i * width, canvas, width * sizeof(float));
        free(canvas);
    }
    return OPRUN_OK;
}

static oprun_status open_images(void *instance, oprun_dataset *dataset, void **out_state,
                                oprun_error *error) {
    if (dataset->field_count != 1 || dataset->fields[0]->type != OPRUN_F32) {
        return oprun_fail(error, OPRUN_INVALID, "this reader fills one f32 input");
    }
    dataset->rows = ROWS;
    *out_state = instance;
    return OPRUN_OK;
}

static void locate(void *state, int64_t row_id, char *out_text, size_t capacity) {
    (void)state;
    snprintf(out_text, capacity, "image %lld", (long long)row_id);
}

static void close_images(void *state) {
    (void)state;
}

static const oprun_reader reader = {
    .size = sizeof(oprun_reader),
    .name = "shifted_images",
    .help = "Made-up images, each shifted at random",
    .open = open_images,
    .read = read_batch,
    .locate = locate,
    .close = close_images,
};

EXAMPLE_PLUGIN_WITH("corrupting_reader",
                    .extensions = (const oprun_extension[]){{OPRUN_READER, &reader}, {0}})
