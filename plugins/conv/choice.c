#include "choice.h"

#include "bands.h"
#include "kit/split.h"

#include <math.h>

enum {
    WINOGRAD_AUTO,
    WINOGRAD_OFF,
    WINOGRAD_ALWAYS,
};

/* An instance is the address of one of these. */
static const char *const settings[] = {"winograd=auto", "winograd=off", "winograd=always"};

oprun_status conv_init(const oprun_host *host, const char *options, void **out_instance,
                       oprun_error *error) {
    (void)host;
    for (int index = WINOGRAD_AUTO; index <= WINOGRAD_ALWAYS; index++) {
        if (options[0] == '\0' || strcmp(options, settings[index]) == 0) {
            *out_instance = (void *)&settings[index];
            return OPRUN_OK;
        }
    }
    return oprun_fail(error, OPRUN_INVALID,
                      "it takes winograd=auto, winograd=off or winograd=always, but was given '%s'",
                      options);
}

/* With more padding than this, some outputs meet no input; they must be exactly the bias. */
static bool suits(const conv_axis *axis) {
    int64_t end_pad = axis->output + 2 - axis->input - axis->pad;
    return axis->taps == 3 && axis->stride == 1 && axis->dilation == 1 && axis->pad <= 2 &&
           end_pad <= 2;
}

/* The pairs of an output and a tap that meet an input. */
static double terms_along(const conv_axis *axis) {
    int64_t terms = 0;
    for (int64_t tap = 0; tap < axis->taps; tap++) {
        terms += conv_band_of_tap(axis, (conv_range){0, axis->output}, tap).count;
    }
    return (double)terms;
}

/* Both costs are in multiply-adds at the arithmetic peak. A transform is charged, for each value
 * that it has at a point, what it was measured to take beside them. */
static bool is_cheaper(const conv_geometry *shape) {
    const double pixel_transform = 14;
    const double weight_transform = 10;
    const double margin = 1.15;
    double in = (double)kit_round_up(shape->in_channels, CONV_BUNDLE);
    double out = (double)kit_round_up(shape->out_channels, CONV_BUNDLE);
    double tiles = (double)(shape->images * kit_divide_up(shape->height.output, 4) *
                            kit_divide_up(shape->width.output, 4));
    double winograd =
        36 * (tiles * (in * out + pixel_transform * (in + out)) + weight_transform * in * out);
    double pairs = fmin((double)shape->in_channels * out, in * (double)shape->out_channels);
    double direct =
        (double)shape->images * terms_along(&shape->height) * terms_along(&shape->width) * pairs;
    return margin * winograd < direct;
}

bool conv_wants_winograd(const oprun_node *node, const void *instance) {
    conv_geometry shape = conv_geometry_of(node);
    if (instance == &settings[WINOGRAD_OFF] || shape.groups != 1 || !conv_suits_bands(node) ||
        !suits(&shape.height) || !suits(&shape.width)) {
        return false;
    }
    return instance == &settings[WINOGRAD_ALWAYS] || is_cheaper(&shape);
}
