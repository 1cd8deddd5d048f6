/* Padding that follows from the input's size, for convolution and pooling. */
#ifndef KIT_AUTO_PAD_H
#define KIT_AUTO_PAD_H

#include <oprun/plugin.h>

enum {
    KIT_PAD_AS_GIVEN,
    KIT_PAD_SAME_UPPER,
    KIT_PAD_SAME_LOWER,
};

#define KIT_AUTO_PAD_ATTR                                                                          \
    {                                                                                              \
        .name = "auto_pad", .type = OPRUN_ATTR_CHOICE, .fallback = "\"none\"",                     \
        .choices = "none|same_upper|same_lower",                                                   \
        .help = "pad so that there are ceil(size / stride) outputs; an odd element goes to the "   \
                "end (upper) or the beginning (lower)"                                             \
    }

typedef struct kit_padding {
    int64_t begin;
    int64_t end;
} kit_padding;

static inline oprun_status kit_check_auto_pad(const oprun_value *auto_pad, const oprun_value *pad,
                                              oprun_error *error) {
    for (int64_t index = 0; index < pad->count; index++) {
        if (auto_pad->integer != KIT_PAD_AS_GIVEN && pad->integers[index] != 0) {
            return oprun_fail(error, OPRUN_INVALID, "pad cannot be combined with auto_pad=\"%s\"",
                              auto_pad->text);
        }
    }
    return OPRUN_OK;
}

/* `span` is the distance that one window covers, dilation included. */
static inline kit_padding kit_same_padding(int64_t auto_pad, int64_t size, int64_t span,
                                           int64_t stride) {
    int64_t last_start = ((size + stride - 1) / stride - 1) * stride;
    int64_t total = last_start + span > size ? last_start + span - size : 0;
    int64_t begin = auto_pad == KIT_PAD_SAME_UPPER ? total / 2 : total - total / 2;
    return (kit_padding){begin, total - begin};
}

#endif
