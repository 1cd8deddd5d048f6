#include "settings.h"

enum {
    FILES,
    RESIZE,
    CROP,
    MIN_AREA,
    FLIP,
    MEAN,
    STD,
    MAX_PIXELS,
    BAD_ROWS,
};

enum {
    LONGEST_SIDE = 1 << 16,
    MOST_LABELS = 1 << 16,
};

const oprun_attr settings_attrs[] = {
    {"files", OPRUN_ATTR_PATHS, OPRUN_ATTR_TUNABLE, NULL, NULL,
     "list files with a path and its labels on each line, or folders of class folders"},
    {"resize", OPRUN_ATTR_INT, OPRUN_ATTR_TUNABLE, "0", NULL,
     "the shorter side before the crop; 0 for the least that covers the input"},
    {"crop", OPRUN_ATTR_CHOICE, OPRUN_ATTR_TUNABLE, "\"center\"", "center|random|random_area|none",
     "the random ones are central unless the pass is shuffled; none stretches the whole image"},
    {"min_area", OPRUN_ATTR_REAL, OPRUN_ATTR_TUNABLE, "0.08", NULL,
     "the smallest part of an image that random_area takes"},
    {"flip", OPRUN_ATTR_BOOL, OPRUN_ATTR_TUNABLE, "false", NULL,
     "mirror half the images of a shuffled pass from left to right"},
    {"mean", OPRUN_ATTR_REALS, OPRUN_ATTR_TUNABLE, "[0]", NULL,
     "taken from pixels of 0 to 1; for each channel, or one for all"},
    {"std", OPRUN_ATTR_REALS, OPRUN_ATTR_TUNABLE, "[1]", NULL, "then divides them, likewise"},
    {"max_pixels", OPRUN_ATTR_INT, OPRUN_ATTR_TUNABLE, "134217728", NULL,
     "an image with more is refused from its header"},
    {"bad_rows", OPRUN_ATTR_CHOICE, OPRUN_ATTR_TUNABLE, "\"error\"", "error|skip",
     "whether a bad line or image stops the run, or is found beforehand, skipped and counted"},
    {0},
};

static oprun_status check_image(oprun_tensor *image, oprun_error *error) {
    if (image->rank == 4 && image->dims[1] < 0) {
        image->dims[1] = 3;
    }
    bool fits = image->rank == 4 && (image->dims[1] == 1 || image->dims[1] == 3) &&
                (oprun_is_float(image->type) || image->type == OPRUN_U8);
    for (int32_t axis = 2; fits && axis < 4; axis++) {
        fits = image->dims[axis] >= 1 && image->dims[axis] <= LONGEST_SIDE;
    }
    if (!fits) {
        return oprun_fail(error, OPRUN_INVALID,
                          "the first input, '%s', is %s; it takes the images, so it must be floats "
                          "or u8 of [batch, 1 or 3, height, width], with sides from 1 to %d",
                          image->name, oprun_shape(image).text, LONGEST_SIDE);
    }
    return OPRUN_OK;
}

static oprun_status count_labels(const oprun_dataset *dataset, int64_t *out_count,
                                 oprun_error *error) {
    for (int32_t index = 1; index < dataset->field_count; index++) {
        const oprun_tensor *field = dataset->fields[index];
        int64_t width = field->rank == 1 ? 1 : field->rank == 2 ? field->dims[1] : 0;
        if (width < 1 || width > MOST_LABELS - *out_count) {
            return oprun_fail(error, OPRUN_INVALID,
                              "input '%s' is %s; it takes labels, so it must be [batch] or "
                              "[batch, n] with a fixed n, and %d labels in all at most",
                              field->name, oprun_shape(field).text, MOST_LABELS);
        }
        *out_count += width;
    }
    return OPRUN_OK;
}

static oprun_status read_levels(const oprun_value *attrs, const oprun_tensor *image,
                                levels *out_scale, oprun_error *error) {
    for (int attr = MEAN; attr <= STD; attr++) {
        if (attrs[attr].count != 1 && attrs[attr].count != image->dims[1]) {
            return oprun_fail(
                error, OPRUN_INVALID,
                "%s has %lld values for %lld channel(s); give one for each, or one for all",
                settings_attrs[attr].name, (long long)attrs[attr].count, (long long)image->dims[1]);
        }
    }
    for (int channel = 0; channel < image->dims[1]; channel++) {
        double mean = attrs[MEAN].reals[attrs[MEAN].count > 1 ? channel : 0];
        double deviation = attrs[STD].reals[attrs[STD].count > 1 ? channel : 0];
        bool is_raw = image->type == OPRUN_U8;
        if (is_raw ? mean != 0 || deviation != 1
                   : !(fabs(mean) <= 1 && deviation >= 1e-4 && deviation <= 1e4)) {
            return oprun_fail(error, OPRUN_INVALID, "mean is %g and std is %g; %s", mean, deviation,
                              is_raw ? "a u8 input takes pixels as they are"
                                     : "they apply to pixels from 0 to 1, so mean must be from -1 "
                                       "to 1, and std from 1e-4 to 1e4");
        }
        out_scale->gain[channel] = is_raw ? 1 : (float)(1 / (255 * deviation));
        out_scale->bias[channel] = (float)(-mean / deviation);
    }
    return OPRUN_OK;
}

static oprun_status check_framing(const framing *frame, oprun_error *error) {
    int64_t side = frame->width < frame->height ? frame->width : frame->height;
    if (frame->resize != 0 && (frame->resize < side || frame->resize > LONGEST_SIDE)) {
        return oprun_fail(
            error, OPRUN_INVALID,
            "resize is %lld; it must be 0, or from the input's shorter side, %lld, to %d",
            (long long)frame->resize, (long long)side, LONGEST_SIDE);
    }
    if (frame->resize != 0 && frame->crop == CROP_NONE) {
        return oprun_fail(error, OPRUN_INVALID,
                          "resize is %lld, but crop=\"none\" stretches images to the input's size",
                          (long long)frame->resize);
    }
    if (!(frame->min_area > 0 && frame->min_area <= 1)) {
        return oprun_fail(error, OPRUN_INVALID, "min_area is %g; it must be above 0 and at most 1",
                          frame->min_area);
    }
    return OPRUN_OK;
}

oprun_status settings_read(const oprun_dataset *dataset, settings *out_settings,
                           oprun_error *error) {
    const oprun_value *attrs = dataset->attrs;
    if (dataset->field_count == 0 || attrs[FILES].count == 0) {
        return oprun_fail(error, OPRUN_INVALID, "it needs an input to fill, and a list or folder");
    }
    if (attrs[MAX_PIXELS].integer < 1 || attrs[MAX_PIXELS].integer > (int64_t)1 << 40) {
        return oprun_fail(error, OPRUN_INVALID, "max_pixels is %lld; it must be from 1 to 2^40",
                          (long long)attrs[MAX_PIXELS].integer);
    }
    oprun_tensor *image = dataset->fields[0];
    OPRUN_TRY(check_image(image, error));
    *out_settings = (settings){
        .files = &attrs[FILES],
        .frame = {.width = image->dims[3],
                  .height = image->dims[2],
                  .resize = attrs[RESIZE].integer,
                  .crop = attrs[CROP].integer,
                  .min_area = attrs[MIN_AREA].real,
                  .flips = attrs[FLIP].integer != 0},
        .max_pixels = attrs[MAX_PIXELS].integer,
        .skips = attrs[BAD_ROWS].integer != 0,
    };
    OPRUN_TRY(check_framing(&out_settings->frame, error));
    OPRUN_TRY(read_levels(attrs, image, &out_settings->scale, error));
    return count_labels(dataset, &out_settings->label_count, error);
}
