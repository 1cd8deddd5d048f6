/* The filter is Pillow's bilinear one: a triangle, widened by the reduction so that it antialiases,
 * cut off at the picture's edges and normalised. Pillow rounds to 8 bits after each axis, and this
 * does not. Rows are blended first, since that runs along memory. */
#include "resample.h"

#include "kit/split.h"

#include <stdlib.h>

enum {
    RUN = 16, /* at -O2, gcc vectorises only loops whose count it knows */
};

/* Red, green, blue, and whatever follows them. */
typedef float colour __attribute__((vector_size(16)));

typedef struct taps {
    int64_t first;
    int64_t count;
    const float *weights;
} taps;

/* The taps of each sample of an axis, in one block with their weights; NULL without memory. */
static taps *make_filter(extent part, int32_t shrink, int64_t size) {
    double step = part.length / shrink / (double)part.samples;
    double reach = fmax(step, 1);
    size_t most = (size_t)(2 * reach) + 2;
    taps *filter = calloc((size_t)part.samples, sizeof *filter + most * sizeof(float));
    for (int64_t sample = 0; filter && sample < part.samples; sample++) {
        float *weights = (float *)(filter + part.samples) + (size_t)sample * most;
        double centre = part.start / shrink + ((double)sample + 0.5) * step;
        int64_t first = kit_max((int64_t)(centre - reach + 0.5), 0);
        int64_t count = kit_min((int64_t)(centre + reach + 0.5), size) - first;
        double total = 0;
        for (int64_t tap = 0; tap < count; tap++) {
            weights[tap] = (float)fmax(1 - fabs((double)(first + tap) + 0.5 - centre) / reach, 0);
            total += weights[tap];
        }
        for (int64_t tap = 0; tap < count; tap++) {
            weights[tap] = (float)(weights[tap] / total);
        }
        filter[sample] = (taps){first, count, weights};
    }
    return filter;
}

static void add_row(const uint8_t *restrict row, float weight, int64_t count,
                    float *restrict line) {
    int64_t index = 0;
    for (; index + RUN <= count; index += RUN) {
        for (int lane = 0; lane < RUN; lane++) {
            line[index + lane] += weight * (float)row[index + lane];
        }
    }
    for (; index < count; index++) {
        line[index] += weight * (float)row[index];
    }
}

static colour blend_pixels(const float *line, const taps *filter) {
    colour sum = {0};
    for (int64_t tap = 0; tap < filter->count; tap++) {
        colour pixel;
        memcpy(&pixel, line + 3 * tap, sizeof pixel);
        sum += pixel * filter->weights[tap];
    }
    return sum;
}

/* Writes `count` pixels to each channel of `target`, from `start` on and `step` apart. */
static void store_pixels(colour *pixels, int64_t count, const levels *scale,
                         const oprun_tensor *target, int64_t start, int64_t step) {
    for (int64_t x = 0; target->dims[1] == 1 && x < count; x++) {
        colour luma = pixels[x] * (colour){0.299f, 0.587f, 0.114f, 0}; /* ITU-R BT.601 */
        pixels[x][0] = luma[0] + luma[1] + luma[2];
    }
    for (int channel = 0; channel < target->dims[1]; channel++) {
        int64_t first = start + channel * oprun_span(target, 2, 4);
        float gain = scale->gain[channel];
        float bias = scale->bias[channel] + (target->type == OPRUN_U8 ? 0.5f : 0);
        if (target->type == OPRUN_F32) {
            float *values = (float *)target->data + first;
            for (int64_t x = 0; x < count; x++) {
                values[x * step] = pixels[x][channel] * gain + bias;
            }
        } else {
            for (int64_t x = 0; x < count; x++) {
                oprun_store(target, first + x * step, pixels[x][channel] * gain + bias);
            }
        }
    }
}

oprun_status resample(const picture *source, const viewport *box, const levels *scale,
                      const oprun_tensor *target, int64_t row, oprun_error *error) {
    taps *across = make_filter(box->x, source->shrink, source->columns);
    taps *down = make_filter(box->y, source->shrink, source->rows);
    float *line = malloc((size_t)(3 * source->columns + 1) * sizeof *line);
    colour *pixels = calloc((size_t)box->x.samples, sizeof *pixels);
    oprun_status status = OPRUN_OK;
    if (!across || !down || !line || !pixels) {
        status = oprun_fail(error, OPRUN_NO_MEMORY, "no memory to resize it");
        goto cleanup;
    }
    const taps *last = &across[box->x.samples - 1];
    int64_t left = across[0].first;
    int64_t count = 3 * (last->first + last->count - left);
    int64_t x_stride = box->turn.swaps_axes ? target->dims[3] : 1;
    int64_t y_stride = box->turn.swaps_axes ? 1 : target->dims[3];
    for (int64_t y = 0; y < box->y.samples; y++) {
        memset(line, 0, (size_t)(count + 1) * sizeof *line);
        for (int64_t tap = 0; tap < down[y].count; tap++) {
            add_row(source->pixels + 3 * ((down[y].first + tap) * source->columns + left),
                    down[y].weights[tap], count, line);
        }
        for (int64_t x = 0; x < box->x.samples; x++) {
            pixels[box->turn.mirrors_x ? box->x.samples - 1 - x : x] =
                blend_pixels(line + 3 * (across[x].first - left), &across[x]);
        }
        int64_t start = row * oprun_span(target, 1, 4) +
                        (box->turn.mirrors_y ? box->y.samples - 1 - y : y) * y_stride;
        store_pixels(pixels, box->x.samples, scale, target, start, x_stride);
    }
cleanup:
    free(pixels);
    free(line);
    free(down);
    free(across);
    return status;
}
