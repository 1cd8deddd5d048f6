/* Sums for each channel, in one pass over memory.
 *
 * They are kept in double throughout, which hides behind the loads. The variance can then come from
 * the first two moments about the first row: even if that row is an outlier, its squared distance
 * from the mean is under n variances, so at most log2(n) of 53 bits cancel. */
#include "fast.h"

#include "kit/prefetch.h"
#include "kit/vec_wide.h"

enum {
    MOST_BLOCK_ROWS = 8,
    MIN_TASK_ROWS = 128, /* keeps the partial sums small beside the rows that they stand for */
    MAX_TASKS = 128,
    PREFETCH_SLACK = 512, /* elements beyond one block, to cover the latency of memory */
};

typedef struct summing {
    const oprun_call *call;
    bn_operands in;
    const float *x;
    int64_t sets; /* of rows that are summed apart */
    int64_t rows; /* in a set */
    int64_t channels;
    int64_t width; /* channels, in whole vectors; each task has two sums of this length */
    int64_t task_rows;
    int64_t set_tasks;
} summing;

static summing divide_rows(const oprun_tensor *x, bool by_image) {
    summing job = {.x = x->data,
                   .sets = by_image ? x->dims[0] : 1,
                   .rows = by_image ? bn_area(x) : kit_bn_population(x),
                   .channels = x->dims[1]};
    job.width = kit_round_up(job.channels, VEC_WIDTH);
    int64_t rows = kit_max(MIN_TASK_ROWS, KIT_GRAIN / kit_max(job.channels, 1));
    rows = kit_max(rows, kit_divide_up(kit_bn_population(x), MAX_TASKS));
    job.task_rows = kit_round_up(rows, MOST_BLOCK_ROWS);
    job.set_tasks = kit_max(kit_divide_up(job.rows, job.task_rows), 1);
    return job;
}

/* Rows added in registers between visits to the partial sums. A block's lines, in all the tensors
 * that it touches, may fall into one set of L1, and should fit its ways. */
VEC_INLINE int64_t block_rows(bn_terms terms) {
    int64_t tensors = terms == TERMS_MOMENTS || terms == TERMS_DRIFT ? 1
                      : terms == TERMS_GRADIENT                      ? 2
                                                                     : 4;
    return MOST_BLOCK_ROWS / tensors;
}

VEC_INLINE vec arriving(bn_activation activation, bn_terms terms, const bn_operands *in, vec z,
                        int64_t at, int64_t left) {
    vec dy = vec_load_upto(in->dy + at, left);
    if (terms == TERMS_GRADIENT) {
        if (in->written) {
            vec_store_upto(in->written + at, vec_activate(activation, z), left);
        }
        return bn_pass_back(activation, dy, z);
    }
    if (terms == TERMS_GATE_MORE) {
        dy += vec_load_upto(in->more + at, left);
    }
    dy = kit_bn_gate(dy, vec_load_upto(in->y + at, left));
    vec_store_upto(in->written + at, dy, left);
    return dy;
}

VEC_INLINE void prefetch(bn_terms terms, const summing *job, int64_t at) {
    kit_prefetch(job->x, at);
    if (terms != TERMS_MOMENTS && terms != TERMS_DRIFT) {
        kit_prefetch(job->in.dy, at);
    }
    if (terms == TERMS_GRADIENT && job->in.written) {
        kit_prefetch(job->in.written, at);
    }
    if (terms == TERMS_GATE || terms == TERMS_GATE_MORE) {
        kit_prefetch(job->in.y, at);
    }
    if (terms == TERMS_GATE_MORE) {
        kit_prefetch(job->in.more, at);
    }
}

/* Adds rows [row, end) of one vector of channels to the task's sums. */
VEC_INLINE void add_block(bn_activation activation, bn_terms terms, const summing *job, int64_t row,
                          int64_t end, int64_t channel, int64_t left, double *sums) {
    wide first = wide_load(sums + channel);
    wide second = wide_load(sums + job->width + channel);
    kit_bn_lanes bn = {0};
    if (terms != TERMS_MOMENTS) {
        bn = kit_bn_load(job->in.table, job->channels, channel, left);
    }
    wide origin = terms == TERMS_MOMENTS ? widen_upto(job->x + channel, left) : widen(bn.center);
    /* Going down columns defeats the hardware's prefetcher, so fetch a later block in order. */
    int64_t ahead =
        row * job->channels + (job->channels + channel) * block_rows(terms) + PREFETCH_SLACK;
    for (; row < end; row++, ahead += VEC_WIDTH) {
        prefetch(terms, job, ahead);
        int64_t at = row * job->channels + channel;
        if (terms == TERMS_MOMENTS || terms == TERMS_DRIFT) {
            wide d = widen_upto(job->x + at, left);
            d = (wide){d.low - origin.low, d.high - origin.high};
            first = wide_add(first, d);
            second = terms == TERMS_MOMENTS ? wide_fma(d, d, second) : second;
        } else {
            vec x = vec_load_upto(job->x + at, left);
            vec g = arriving(activation, terms, &job->in, kit_bn_apply(bn, x), at, left);
            first = wide_add(first, widen(g));
            second = wide_add(second, widen(g * (x - bn.center)));
        }
    }
    wide_store(sums + channel, first);
    wide_store(sums + job->width + channel, second);
}

VEC_SPECIALIZED void add_rows(bn_activation activation, bn_terms terms, summing job, int64_t first,
                              int64_t end, double *sums) {
    int64_t announced = first;
    for (int64_t row = first; row < end; row += block_rows(terms)) {
        int64_t block_end = kit_min(row + block_rows(terms), end);
        int64_t channel = 0;
        for (; channel + VEC_WIDTH <= job.channels; channel += VEC_WIDTH) {
            add_block(activation, terms, &job, row, block_end, channel, VEC_WIDTH, sums);
        }
        if (channel < job.channels) {
            add_block(activation, terms, &job, row, block_end, channel, job.channels - channel,
                      sums);
        }
        if (job.in.written && (block_end == end || block_end - announced >= MOST_BLOCK_ROWS)) {
            oprun_wrote(job.call, 0, announced * job.channels,
                        (block_end - announced) * job.channels);
            announced = block_end;
        }
    }
}

static void sum_task(void *context, int64_t index, void *scratch) {
    (void)scratch;
    const summing *job = context;
    /* Last rows first: the producer has left those in cache, and the next pass wants the first. */
    int64_t task = job->sets * job->set_tasks - 1 - index;
    int64_t set_start = task / job->set_tasks * job->rows;
    int64_t first = set_start + task % job->set_tasks * job->task_rows;
    int64_t end = kit_min(first + job->task_rows, set_start + job->rows);
    double *sums = (double *)job->call->workspace + task * 2 * job->width;
    memset(sums, 0, (size_t)(2 * job->width) * sizeof *sums);
    switch (job->in.terms) {
    case TERMS_MOMENTS:
        add_rows(ACTIVATION_NONE, TERMS_MOMENTS, *job, first, end, sums);
        break;
    case TERMS_DRIFT:
        add_rows(ACTIVATION_NONE, TERMS_DRIFT, *job, first, end, sums);
        break;
    case TERMS_GRADIENT:
        BN_DISPATCH(job->in.activation, add_rows, TERMS_GRADIENT, *job, first, end, sums);
        break;
    case TERMS_GATE:
        add_rows(ACTIVATION_NONE, TERMS_GATE, *job, first, end, sums);
        break;
    case TERMS_GATE_MORE:
        add_rows(ACTIVATION_NONE, TERMS_GATE_MORE, *job, first, end, sums);
        break;
    }
}

uint64_t KIT_NAME(bn_sums_bytes)(const oprun_tensor *x, bool by_image) {
    summing job = divide_rows(x, by_image);
    return (uint64_t)(job.sets * job.set_tasks * 2 * job.width) * sizeof(double);
}

bn_sums KIT_NAME(bn_sum_rows)(const oprun_call *call, const oprun_tensor *x, bn_operands operands) {
    summing job = divide_rows(x, operands.by_image);
    if (job.channels == 0 || job.sets == 0) {
        return (bn_sums){0};
    }
    job.call = call;
    job.in = operands;
    call->parallel_for(call, job.sets * job.set_tasks, sum_task, &job);
    double *all = call->workspace;
    int64_t set_step = job.set_tasks * 2 * job.width;
    for (int64_t set = 0; set < job.sets; set++) {
        double *totals = all + set * set_step;
        for (int64_t task = 1; task < job.set_tasks; task++) {
            const double *part = totals + task * 2 * job.width;
            for (int64_t at = 0; at < 2 * job.width; at += VEC_WIDTH) {
                wide_store(totals + at, wide_add(wide_load(totals + at), wide_load(part + at)));
            }
        }
    }
    return (bn_sums){all, all + job.width, set_step};
}
