/* The reader's attributes, checked against the inputs that it is to fill. */
#ifndef IMAGES_SETTINGS_H
#define IMAGES_SETTINGS_H

#include "resample.h"

#include <oprun/plugin.h>

typedef struct settings {
    const oprun_value *files;
    framing frame; /* with nothing random yet */
    levels scale;
    int64_t label_count;
    int64_t max_pixels;
    bool skips;
} settings;

extern const oprun_attr settings_attrs[];

/* Also sets the image's number of channels, if the graph leaves that open. */
oprun_status settings_read(const oprun_dataset *dataset, settings *out_settings,
                           oprun_error *error);

#endif
