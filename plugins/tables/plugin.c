#include "corpus.h"

static const oprun_extension extensions[] = {
    {OPRUN_READER, &csv_reader},
    {OPRUN_READER, &edges_reader},
    {OPRUN_READER, &letor_reader},
    {OPRUN_READER, &ranking_reader},
    {0},
};

const oprun_plugin *oprun_plugin_entry(void) {
    static const oprun_plugin plugin = {
        .size = sizeof plugin,
        .abi = OPRUN_ABI,
        .name = "tables",
        .help = "Reads text: CSV, TSV, LETOR and edge lists",
        .extensions = extensions,
    };
    return &plugin;
}
