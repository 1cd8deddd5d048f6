#include "kit/data/npy.h"
#include "kit/data/table.h"

#include <oprun/plugin.h>

static oprun_status open_npy(void *instance, oprun_dataset *dataset, void **out_state,
                             oprun_error *error) {
    (void)instance;
    return kit_table_open(kit_npy_format, dataset, out_state, error);
}

static const oprun_reader reader = {
    KIT_TABLE_READER,
    .name = "npy",
    .help = "Rows of arrays that NumPy saved, converted to the inputs' types",
    .open = open_npy,
};

static const oprun_extension extensions[] = {{OPRUN_READER, &reader}, {0}};

const oprun_plugin *oprun_plugin_entry(void) {
    static const oprun_plugin plugin = {
        .size = sizeof plugin,
        .abi = OPRUN_ABI,
        .name = "npy",
        .help = "Reads NumPy's .npy files",
        .extensions = extensions,
    };
    return &plugin;
}
