/* Convolutions whose groups are too narrow for a matrix product: depthwise ones, and those with a
 * few channels a group. A vector holds neighbouring channels of one target pixel, from as many
 * whole groups as fit, and is the sum of *terms*: a vector of the source times one of weights.
 *
 * Where channels come in fours, one source vector serves four *turns*, each with an accumulator of
 * its own. Turn r pairs each source lane with the target lane r places before it in its quad, and
 * the accumulators are rotated into place at the end, so the inner loop needs no shuffle. */
#ifndef CONV_NARROW_H
#define CONV_NARROW_H

#include "bands.h"
#include "kit/prefetch.h"

enum {
    NARROW_QUAD = 4,
    NARROW_LINE = 16, /* floats in a cache line */
};

/* How source channels reach the lanes that need them, and in how many turns they are used. */
typedef enum narrow_form {
    NARROW_DEPTHWISE,      /* as they lie, in one turn */
    NARROW_PERMUTED,       /* through a permutation, in one turn */
    NARROW_QUADS,          /* as they lie, in four */
    NARROW_PERMUTED_QUADS, /* through a permutation, in four */
    NARROW_REPEATED_QUADS, /* one quad fills the vector, in four */
} narrow_form;

typedef struct narrow_plan {
    conv_geometry shape;
    conv_side side;  /* the target's */
    int64_t depth;   /* the source's channels in one group */
    int64_t columns; /* the target's */
    int64_t lanes;
    int64_t turns;
    int64_t bundle; /* groups in a vector */
    int64_t splits; /* vectors in a group */
    int64_t vectors;
    int64_t vector_weights; /* floats, packed as [tap][depth][lane] */
    /* A task takes one slab of vectors through a run of boxes. */
    int64_t slab_vectors;
    int64_t slabs;
    conv_grid grid;
    int64_t run_boxes;
    int64_t runs;
} narrow_plan;

/* The channels that a vector, or a slab of them, reads and writes. */
typedef struct narrow_vector {
    conv_range source;
    conv_range target;
    narrow_form form;
} narrow_vector;

/* Offsets count floats. A term of a pixel reads at the sum of their sources. */
typedef struct narrow_pixel {
    int64_t source;
    int64_t target;
} narrow_pixel;

typedef struct narrow_term {
    int64_t source;
    int64_t weights;
    int32_t lane_shift; /* added to a permutation */
} narrow_term;

/* The pixels of a tensor that the next box will touch. A box is walked a vector at a time, which no
 * hardware prefetcher follows, so each box asks for its successor in memory order. */
typedef struct narrow_stream {
    const float *data;
    int64_t at;
    int64_t stride;
    int64_t channels;
    int64_t pixels;
    int64_t credit;
} narrow_stream;

/* Pixels that all have the same terms, for the vectors of one slab. */
typedef struct narrow_patch {
    conv_range vectors;
    const narrow_vector *vector_list;
    int64_t run;
    narrow_pixel *pixels;
    int64_t pixel_count;
    narrow_term *terms;
    int64_t term_count;
    narrow_stream upcoming[2];
    int64_t box_work; /* pixels times vectors in the whole box */
} narrow_patch;

typedef struct narrow_job {
    narrow_plan plan;
    const oprun_call *call;
    const float *source;
    const float *target;
    void (*visit)(const struct narrow_job *job, narrow_patch *patch);
    /* Optional; called once all patches of these pixels and channels have been visited. */
    void (*finish)(const struct narrow_job *job, conv_range pixels, conv_range channels);
} narrow_job;

/* Whether these kernels take the node, with vectors of `lanes` floats. */
bool narrow_suits(const oprun_node *node, int64_t lanes);
narrow_plan narrow_plan_of(const oprun_node *node, conv_side side, int64_t lanes,
                           int64_t most_runs);
uint64_t narrow_scratch_bytes(const narrow_plan *plan);

/* The vectors of a task. */
conv_range narrow_slab(const narrow_plan *plan, int64_t task);

/* Copies one vector's weights from PyTorch's order to the packed one, or back. */
void narrow_pack(const narrow_plan *plan, int64_t vector, const float *weights, float *out_packed);
void narrow_unpack(const narrow_plan *plan, int64_t vector, const float *packed,
                   float *out_weights);

/* A parallel_for task, of slabs * runs, whose context is a job: visits each of its patches. */
void narrow_walk(void *context, int64_t index, void *scratch);

/* Asks for the share of the next box that matches `work` of this one's box_work. */
static inline void narrow_fetch(narrow_patch *patch, int64_t work) {
    for (int side = 0; side < 2; side++) {
        narrow_stream *stream = &patch->upcoming[side];
        int64_t credit = stream->credit + work * stream->pixels;
        int64_t at = stream->at;
        for (; credit >= patch->box_work; credit -= patch->box_work, at += stream->stride) {
            for (int64_t channel = 0; channel < stream->channels; channel += NARROW_LINE) {
                kit_prefetch_far(stream->data, at + channel);
            }
        }
        stream->credit = credit;
        stream->at = at;
    }
}

#endif
