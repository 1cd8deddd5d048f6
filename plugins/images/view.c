/* Crops are chosen on the upright picture, as torchvision's transforms choose them, and then mapped
 * to the stored one. So only the few pixels of the result need turning. */
#include "view.h"

enum {
    AREA_TRIES = 10,
    DRAWS_A_ROW = 1 + AREA_TRIES,
};

static const double WIDEST_ASPECT = 4.0 / 3;

static kit_random draw(const framing *frame, int number) {
    return kit_random_block(frame->stream,
                            (uint64_t)frame->position * DRAWS_A_ROW + (uint64_t)number);
}

/* A whole number from 0 to `slack`. */
static double any_offset(double slack, uint32_t word) {
    return floor((slack + 1) * word * 0x1p-32);
}

/* Crops an axis of `size` pixels as if it had first been resized to `resized`. */
static void place(const framing *frame, double size, double resized, uint32_t word,
                  extent *out_extent) {
    resized = fmax(resized, (double)out_extent->samples);
    double slack = resized - (double)out_extent->samples;
    bool is_random = frame->is_random && frame->crop == CROP_RANDOM;
    out_extent->start = (is_random ? any_offset(slack, word) : rint(slack / 2)) * size / resized;
    out_extent->length = (double)out_extent->samples * size / resized;
}

static void resize_and_crop(const framing *frame, double width, double height, viewport *box) {
    /* The scale is kept as a fraction, so that the side which sets it comes out exactly. */
    bool is_wide = width * (double)frame->height > height * (double)frame->width;
    double to = (double)(frame->resize ? frame->resize : is_wide ? frame->height : frame->width);
    double from = frame->resize ? fmin(width, height) : is_wide ? height : width;
    kit_random random = draw(frame, 0);
    place(frame, width, floor(width * to / from), random.words[0], &box->x);
    place(frame, height, floor(height * to / from), random.words[1], &box->y);
}

/* False if no box that was tried fits the picture. */
static bool crop_any_area(const framing *frame, double width, double height, viewport *box) {
    for (int attempt = 1; attempt <= AREA_TRIES; attempt++) {
        kit_random random = draw(frame, attempt);
        double area = width * height * (1 - (1 - frame->min_area) * kit_unit(random.words[0]));
        double aspect = pow(WIDEST_ASPECT, 2 * kit_unit(random.words[1]) - 1);
        double across = rint(sqrt(area * aspect));
        double down = rint(sqrt(area / aspect));
        if (across >= 1 && across <= width && down >= 1 && down <= height) {
            box->x = (extent){any_offset(width - across, random.words[2]), across, frame->width};
            box->y = (extent){any_offset(height - down, random.words[3]), down, frame->height};
            return true;
        }
    }
    return false;
}

static extent mirrored_if(bool mirrors, extent part, int64_t size) {
    part.start = mirrors ? (double)size - part.start - part.length : part.start;
    return part;
}

viewport view_choose(const framing *frame, const picture *source) {
    orientation turn = source->turn;
    double width = (double)(turn.swaps_axes ? source->height : source->width);
    double height = (double)(turn.swaps_axes ? source->width : source->height);
    viewport upright = {.x = {0, width, frame->width}, .y = {0, height, frame->height}};
    bool wants_area = frame->is_random && frame->crop == CROP_RANDOM_AREA;
    if (frame->crop != CROP_NONE &&
        !(wants_area && crop_any_area(frame, width, height, &upright))) {
        resize_and_crop(frame, width, height, &upright);
    }
    viewport stored = {
        mirrored_if(turn.mirrors_x, turn.swaps_axes ? upright.y : upright.x, source->width),
        mirrored_if(turn.mirrors_y, turn.swaps_axes ? upright.x : upright.y, source->height),
        turn,
    };
    if (frame->is_random && frame->flips && draw(frame, 0).words[2] & 1) {
        bool *across = turn.swaps_axes ? &stored.turn.mirrors_y : &stored.turn.mirrors_x;
        *across = !*across;
    }
    return stored;
}

/* The decoder's shrinking is a crude filter. With a factor of 2 left to the real one, it hardly
 * shows. */
double view_most_shrink(const picture *header, const void *frame) {
    viewport box = view_choose(frame, header);
    return fmin(box.x.length / (double)box.x.samples, box.y.length / (double)box.y.samples) / 2;
}
