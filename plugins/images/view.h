/* Which part of a picture becomes the input. */
#ifndef IMAGES_VIEW_H
#define IMAGES_VIEW_H

#include "picture.h"

#include "kit/random.h"

enum {
    CROP_CENTER,
    CROP_RANDOM,
    CROP_RANDOM_AREA,
    CROP_NONE,
};

typedef struct framing {
    int64_t width; /* of the input */
    int64_t height;
    int64_t resize; /* the shorter side before the crop; 0 for the least that covers the input */
    int64_t crop;
    double min_area;
    bool flips;
    /* Without this nothing is random: crops are central, and there is no flip. */
    bool is_random;
    kit_stream stream;
    int64_t position;
} framing;

/* A stretch of one axis, in pixels, and how many samples are taken from it. */
typedef struct extent {
    double start;
    double length;
    int64_t samples;
} extent;

/* A box along the stored picture's axes, and how to turn the samples afterwards. */
typedef struct viewport {
    extent x;
    extent y;
    orientation turn;
} viewport;

viewport view_choose(const framing *frame, const picture *source);
/* A decoding's most_shrink; `frame` is the framing. */
double view_most_shrink(const picture *header, const void *frame);

#endif
