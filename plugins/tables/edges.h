/* Edge lists: edge_lines.c reads them, and edges.c serves them. */
#ifndef TABLES_EDGES_H
#define TABLES_EDGES_H

#include "alias.h"
#include "names.h"

enum {
    BOTH_WAYS = DIALECT_ATTR_END,
    WEIGHTS,
    POWER,
    IDS,
    ID_FILE,
};

typedef enum id_kind {
    IDS_UNKNOWN,
    IDS_INTEGER,
    IDS_TEXT,
} id_kind;

typedef struct edge {
    int64_t origin;
    int32_t rows[2];
    double weight;
    int64_t weight_before; /* the sum, as a double's bits, which rise with it */
} edge;

typedef struct edge_list {
    corpus data;
    int32_t negatives_field; /* 0 if there is none */
    int32_t weight_field;

    dialect style;
    int64_t width;      /* columns in this file; 0 until its first row */
    int64_t columns[3]; /* of the source, the target and the weight; -1 for none */
    bool is_loose;      /* other columns are ignored */
    char *held;         /* a first row of words, until the next tells whether it is a header */
    int64_t held_line;
    bool starts_with_words; /* the very first edge might have been a header */

    id_kind kind;
    bool has_fixed_ids; /* from id_file */
    name_set ids;       /* an integer stands there as the bytes of an int32_t */
    double *degrees;    /* for each of `ids` */
    size_t degrees_capacity;
    int64_t nodes;

    double total_weight;
    double first_weight;
    bool is_uneven;
    alias_bin *bins;
    int32_t bin_count;
} edge_list;

/* Reads all files into the store, and reads or writes id_file. */
oprun_status edges_scan(edge_list *self, oprun_error *error);

/* The table row of one of `ids`. */
int32_t edges_row(const edge_list *self, int64_t id);

static inline int64_t bits_of_sum(double sum) {
    int64_t bits;
    memcpy(&bits, &sum, sizeof bits);
    return bits;
}

#endif
