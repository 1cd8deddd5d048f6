/* Decoding one JPEG or PNG file to 8-bit RGB. Errors give the cause; callers add the path. */
#ifndef IMAGES_PICTURE_H
#define IMAGES_PICTURE_H

#include <oprun/status.h>
#include <stdbool.h>
#include <stddef.h>

/* How to turn stored pixels upright: mirror them first, then swap the axes. */
typedef struct orientation {
    bool mirrors_x;
    bool mirrors_y;
    bool swaps_axes;
} orientation;

typedef struct picture {
    int64_t width; /* as stored in the file */
    int64_t height;
    orientation turn;
    int32_t shrink; /* a decoded pixel stands for shrink x shrink stored ones */
    int64_t columns;
    int64_t rows;
    uint8_t *pixels; /* kept from one file to the next; its owner frees it */
    size_t capacity;
} picture;

typedef struct decoding {
    int64_t max_pixels;
    /* Given the size and orientation, the largest `shrink` that would do. */
    double (*most_shrink)(const picture *header, const void *context);
    const void *context;
} decoding;

/* Whether the file starts as a JPEG or a PNG does. */
bool picture_recognise(const char *path);
oprun_status picture_decode(const char *path, const decoding *request, picture *out_picture,
                            oprun_error *error);

/* For the formats' own files. */
oprun_status picture_from_jpeg(FILE *file, const decoding *request, picture *out_picture,
                               oprun_error *error);
oprun_status picture_from_png(FILE *file, const decoding *request, picture *out_picture,
                              oprun_error *error);
oprun_status picture_set_size(picture *self, int64_t width, int64_t height, const decoding *request,
                              oprun_error *error);
oprun_status picture_reserve(picture *self, size_t bytes, oprun_error *error);
/* From EXIF data that starts at its TIFF header. Data that makes no sense means upright. */
orientation exif_orientation(const uint8_t *data, size_t bytes);

#endif
