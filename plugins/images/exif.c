/* The one EXIF tag that changes pixels. It is in the first directory of a TIFF structure. */
#include "picture.h"

enum {
    ENTRY_BYTES = 12,
    ORIENTATION_TAG = 0x0112,
    TYPE_LONG = 4, /* the standard says SHORT, but some writers use this */
};

/* 0 beyond the end of the data. */
static size_t number_at(const uint8_t *data, size_t bytes, size_t offset, size_t width) {
    size_t value = 0;
    for (size_t index = 0; offset + width <= bytes && index < width; index++) {
        value = value << 8 | data[offset + (data[0] == 'M' ? index : width - 1 - index)];
    }
    return value;
}

orientation exif_orientation(const uint8_t *data, size_t bytes) {
    static const orientation turns[] = {
        [2] = {true, false, false}, [3] = {true, true, false}, [4] = {false, true, false},
        [5] = {false, false, true}, [6] = {false, true, true}, [7] = {true, true, true},
        [8] = {true, false, true},
    };
    size_t directory = number_at(data, bytes, 4, 4);
    size_t count = number_at(data, bytes, 2, 2) == 42 ? number_at(data, bytes, directory, 2) : 0;
    for (size_t index = 0; index < count; index++) {
        size_t entry = directory + 2 + index * ENTRY_BYTES;
        if (number_at(data, bytes, entry, 2) == ORIENTATION_TAG) {
            size_t width = number_at(data, bytes, entry + 2, 2) == TYPE_LONG ? 4 : 2;
            size_t value = number_at(data, bytes, entry + 8, width);
            return turns[value <= 8 ? value : 0];
        }
    }
    return turns[0];
}
