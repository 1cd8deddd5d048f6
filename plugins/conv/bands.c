#include "bands.h"

#include "kit/split.h"

enum {
    /* A step through a tensor, which has at most 2^48 elements, then fits 64 bits. */
    LONGEST_STEP = 1 << 12,
};

conv_grid conv_grid_of(int64_t images, int64_t height, int64_t width, int64_t most_pixels) {
    conv_grid grid = {.whole = {images, height, width}, .boxes = 1, .box_pixels = 1};
    int64_t room = most_pixels;
    for (int axis = 2; axis >= 0; axis--) {
        grid.box[axis] = kit_even_piece(grid.whole[axis], room);
        grid.boxes *= kit_divide_up(grid.whole[axis], grid.box[axis]);
        grid.box_pixels *= grid.box[axis];
        room /= grid.whole[axis];
    }
    return grid;
}

conv_box conv_grid_box(const conv_grid *grid, int64_t index) {
    conv_range ranges[3];
    conv_range pixels = {0, 1};
    int64_t stride = 1;
    for (int axis = 2; axis >= 0; axis--) {
        int64_t pieces = kit_divide_up(grid->whole[axis], grid->box[axis]);
        int64_t first = index % pieces * grid->box[axis];
        ranges[axis] = (conv_range){first, kit_min(grid->box[axis], grid->whole[axis] - first)};
        pixels.first += first * stride;
        pixels.count *= ranges[axis].count;
        stride *= grid->whole[axis];
        index /= pieces;
    }
    return (conv_box){ranges[0], ranges[1], ranges[2], pixels};
}

/* How many outputs have this tap before input position `limit`. */
static int64_t outputs_before(const conv_axis *axis, int64_t tap, int64_t limit) {
    int64_t distance = kit_max(limit - conv_reach(axis, 0, tap), 0);
    return kit_min(kit_divide_up(distance, axis->stride), axis->output);
}

static void add_tap(conv_band *band, int64_t tap, int64_t partner) {
    if (band->taps == 0) {
        band->tap = tap;
        band->partner = partner;
    } else if (band->taps == 1) {
        band->tap_step = tap - band->tap;
        band->partner_tap_step = partner - band->partner;
    }
    band->taps++;
}

/* The longest band from `first` that stays below `end`. Each tap is in use over one interval, so
 * the band ends where the next interval opens or closes. */
static conv_band band_from(const conv_axis *axis, conv_side side, int64_t first, int64_t end) {
    bool of_inputs = side == CONV_INPUTS;
    conv_band band = {
        .first = first,
        .step = of_inputs ? axis->stride : 1,
        .partner_step = of_inputs ? 1 : axis->stride,
    };
    band.count = kit_divide_up(end - first, band.step);
    for (int64_t number = 0; number < axis->taps; number++) {
        int64_t tap = of_inputs ? axis->taps - 1 - number : number;
        int64_t output = first;
        if (of_inputs) {
            int64_t distance = first - conv_reach(axis, 0, tap);
            if (distance % axis->stride != 0) {
                continue;
            }
            output = distance / axis->stride;
        }
        int64_t opens = outputs_before(axis, tap, 0);
        int64_t closes = outputs_before(axis, tap, axis->input);
        if (output < opens) {
            band.count = kit_min(band.count, opens - output);
        } else if (output < closes) {
            band.count = kit_min(band.count, closes - output);
            add_tap(&band, number, of_inputs ? output : conv_reach(axis, output, tap));
        }
    }
    return band;
}

bool conv_next_band(const conv_axis *axis, conv_side side, conv_range range, conv_band *band) {
    int64_t end = range.first + range.count;
    int64_t first = band->count == 0 ? range.first : band->first + band->count * band->step;
    if (first >= end) {
        /* Under a stride the inputs fall into interleaved phases, which are walked in turn. */
        int64_t phase = (first - range.first) % band->step + 1;
        if (phase == kit_min(band->step, range.count)) {
            return false;
        }
        first = range.first + phase;
    }
    *band = band_from(axis, side, first, end);
    return true;
}

conv_band conv_band_of_tap(const conv_axis *axis, conv_range range, int64_t tap) {
    int64_t first = kit_max(range.first, outputs_before(axis, tap, 0));
    int64_t end = kit_min(range.first + range.count, outputs_before(axis, tap, axis->input));
    return (conv_band){
        .count = kit_max(end - first, 0),
        .first = first,
        .step = 1,
        .taps = 1,
        .tap = tap,
        .partner = conv_reach(axis, first, tap),
        .partner_step = axis->stride,
    };
}

/* The lowest or the highest position on the other side that the windows of `range` cover. */
static int64_t outermost_partner(const conv_axis *axis, conv_side side, conv_range range,
                                 bool highest) {
    int64_t position = highest ? range.first + range.count - 1 : range.first;
    int64_t last_tap = axis->taps - 1;
    int64_t partner = side == CONV_OUTPUTS
                          ? conv_reach(axis, position, highest ? last_tap : 0)
                          : (position - conv_reach(axis, 0, highest ? 0 : last_tap)) / axis->stride;
    return kit_max(kit_min(partner, conv_partner_size(axis, side) - 1), 0);
}

conv_range conv_box_partners(const conv_geometry *shape, conv_side side, const conv_box *box,
                             int64_t *out_step) {
    int64_t ends[2];
    for (int highest = 0; highest < 2; highest++) {
        int64_t image = box->images.first + (highest ? box->images.count - 1 : 0);
        int64_t line = image * conv_partner_size(&shape->height, side) +
                       outermost_partner(&shape->height, side, box->rows, highest);
        ends[highest] = line * conv_partner_size(&shape->width, side) +
                        outermost_partner(&shape->width, side, box->columns, highest);
    }
    *out_step = side == CONV_OUTPUTS && shape->width.taps == 1 ? shape->width.stride : 1;
    return (conv_range){ends[0], (ends[1] - ends[0]) / *out_step + 1};
}

bool conv_suits_bands(const oprun_node *node) {
    conv_geometry shape = conv_geometry_of(node);
    return oprun_count(node->inputs[CONV_X]) > 0 && oprun_count(node->inputs[CONV_WEIGHT]) > 0 &&
           kit_max(shape.height.stride, shape.width.stride) <= LONGEST_STEP;
}

static bool is_pointwise(const conv_axis *axis) {
    return axis->taps == 1 && axis->stride == 1 && axis->input == axis->output;
}

conv_geometry conv_flat_geometry(const oprun_node *node) {
    conv_geometry shape = conv_geometry_of(node);
    if (is_pointwise(&shape.height) && is_pointwise(&shape.width)) {
        shape.width.input = shape.width.output *= shape.images * shape.height.output;
        shape.images = shape.height.input = shape.height.output = 1;
    }
    return shape;
}

int32_t conv_pixel_layout(const oprun_tensor *tensor) {
    bool layouts_agree = tensor->dims[1] == 1 || oprun_span(tensor, 2, tensor->rank) == 1;
    return layouts_agree ? tensor->layout : OPRUN_CHANNELS_LAST;
}
