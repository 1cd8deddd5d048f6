/* From a view of a picture to one row of an input: resized, turned and normalised in one pass. */
#ifndef IMAGES_RESAMPLE_H
#define IMAGES_RESAMPLE_H

#include "view.h"

#include <oprun/tensor.h>

/* A sample from 0 to 255 becomes sample * gain + bias. */
typedef struct levels {
    float gain[3];
    float bias[3];
} levels;

/* `target` is [rows, 1 or 3, height, width], of a float type or u8. */
oprun_status resample(const picture *source, const viewport *box, const levels *scale,
                      const oprun_tensor *target, int64_t row, oprun_error *error);

#endif
