/* Sums for each channel, in one pass over memory.
 *
 * They are kept in double throughout, which hides behind the loads. The variance can then come from
 * the first two moments about the first row: even if that row is an outlier, its squared distance
 * from the mean is under n variances, so at most log2(n) of 53 bits cancel. */
#include "fast.h"

#include "kit/prefetch.h"
#include "kit/vec_wide.h"

enum {
    BLOCK_ROWS = 8,      /* rows added in registers between visits to the partial sums */
    MIN_TASK_ROWS = 128, /* keeps the partial sums small beside the rows that they stand for */
    MAX_TASKS = 128,
    PREFETCH_SLACK = 512, /* elements beyond one block, to cover the latency of memory */
};

typedef struct summing {
    const oprun_call *call;
    bn_terms terms;
    bn_operands in;
    const float *x;
    int64_t rows;
    int64_t channels;
    int64_t width; /* channels, in whole vectors; each task has two sums of this length */
    int64_t lead;  /* elements by which prefetching runs ahead */
    int64_t task_rows;
    int64_t task_count;
} summing;

static summing divide_rows(const oprun_tensor *x) {
    summing job = {.x = x->data, .rows = kit_bn_population(x), .channels = x->dims[1]};
    job.width = kit_round_up(job.channels, VEC_WIDTH);
    job.lead = BLOCK_ROWS * job.channels + PREFETCH_SLACK;
    int64_t rows = kit_max(MIN_TASK_ROWS, KIT_GRAIN / kit_max(job.channels, 1));
    job.task_rows = kit_round_up(kit_max(rows, kit_divide_up(job.rows, MAX_TASKS)), BLOCK_ROWS);
    job.task_count = kit_max(kit_divide_up(job.rows, job.task_rows), 1);
    return job;
}

VEC_INLINE vec arriving(const bn_operands *in, bn_terms terms, kit_bn_lanes bn, vec x, int64_t at,
                        int64_t left) {
    vec dy = vec_load_upto(in->dy + at, left);
    if (terms == TERMS_GRADIENT) {
        return dy;
    }
    if (terms == TERMS_RELU) {
        return kit_bn_gate(dy, kit_bn_apply(bn, x));
    }
    if (terms == TERMS_GATE_MORE) {
        dy += vec_load_upto(in->more + at, left);
    }
    dy = kit_bn_gate(dy, vec_load_upto(in->y + at, left));
    vec_store_upto(in->gated + at, dy, left);
    return dy;
}

VEC_INLINE void prefetch(const summing *job, bn_terms terms, int64_t at) {
    kit_prefetch(job->x, at);
    if (terms != TERMS_MOMENTS) {
        kit_prefetch(job->in.dy, at);
    }
    if (terms == TERMS_GATE || terms == TERMS_GATE_MORE) {
        kit_prefetch(job->in.y, at);
    }
    if (terms == TERMS_GATE_MORE) {
        kit_prefetch(job->in.more, at);
    }
}

/* Adds rows [row, end) of one vector of channels to the task's sums. */
VEC_INLINE void add_block(const summing *job, bn_terms terms, int64_t row, int64_t end,
                          int64_t channel, int64_t left, double *sums) {
    wide first = wide_load(sums + channel);
    wide second = wide_load(sums + job->width + channel);
    wide origin = widen_upto(job->x + channel, left);
    kit_bn_lanes bn = {0};
    if (terms != TERMS_MOMENTS) {
        bn = kit_bn_load(job->in.table, job->channels, channel, left);
    }
    /* Going down columns defeats the hardware's prefetcher, so fetch a later block in order. */
    int64_t ahead = row * job->channels + channel * BLOCK_ROWS + job->lead;
    for (; row < end; row++, ahead += VEC_WIDTH) {
        prefetch(job, terms, ahead);
        int64_t at = row * job->channels + channel;
        if (terms == TERMS_MOMENTS) {
            wide d = widen_upto(job->x + at, left);
            d = (wide){d.low - origin.low, d.high - origin.high};
            first = wide_add(first, d);
            second = wide_fma(d, d, second);
        } else {
            vec x = vec_load_upto(job->x + at, left);
            vec g = arriving(&job->in, terms, bn, x, at, left);
            first = wide_add(first, widen(g));
            second = wide_add(second, widen(g * (x - bn.center)));
        }
    }
    wide_store(sums + channel, first);
    wide_store(sums + job->width + channel, second);
}

VEC_INLINE void add_rows(summing job, bn_terms terms, int64_t first, int64_t end, double *sums) {
    for (int64_t row = first; row < end; row += BLOCK_ROWS) {
        int64_t block_end = kit_min(row + BLOCK_ROWS, end);
        int64_t channel = 0;
        for (; channel + VEC_WIDTH <= job.channels; channel += VEC_WIDTH) {
            add_block(&job, terms, row, block_end, channel, VEC_WIDTH, sums);
        }
        if (channel < job.channels) {
            add_block(&job, terms, row, block_end, channel, job.channels - channel, sums);
        }
        if (terms == TERMS_GATE || terms == TERMS_GATE_MORE) {
            oprun_wrote(job.call, 0, row * job.channels, (block_end - row) * job.channels);
        }
    }
}

static void sum_task(void *context, int64_t index, void *scratch) {
    (void)scratch;
    const summing *job = context;
    /* Last rows first: the producer has left those in cache, and the next pass wants the first. */
    int64_t task = job->task_count - 1 - index;
    int64_t first = task * job->task_rows;
    int64_t end = kit_min(first + job->task_rows, job->rows);
    double *sums = (double *)job->call->workspace + task * 2 * job->width;
    memset(sums, 0, (size_t)(2 * job->width) * sizeof *sums);
    switch (job->terms) {
    case TERMS_MOMENTS:
        add_rows(*job, TERMS_MOMENTS, first, end, sums);
        break;
    case TERMS_GRADIENT:
        add_rows(*job, TERMS_GRADIENT, first, end, sums);
        break;
    case TERMS_RELU:
        add_rows(*job, TERMS_RELU, first, end, sums);
        break;
    case TERMS_GATE:
        add_rows(*job, TERMS_GATE, first, end, sums);
        break;
    case TERMS_GATE_MORE:
        add_rows(*job, TERMS_GATE_MORE, first, end, sums);
        break;
    }
}

uint64_t KIT_NAME(bn_sums_bytes)(const oprun_tensor *x) {
    summing job = divide_rows(x);
    return (uint64_t)(job.task_count * 2 * job.width) * sizeof(double);
}

bn_sums KIT_NAME(bn_sum_rows)(const oprun_call *call, const oprun_tensor *x, bn_terms terms,
                              bn_operands operands) {
    summing job = divide_rows(x);
    if (job.channels == 0) {
        return (bn_sums){0};
    }
    job.call = call;
    job.terms = terms;
    job.in = operands;
    call->parallel_for(call, job.task_count, sum_task, &job);
    double *totals = call->workspace;
    for (int64_t task = 1; task < job.task_count; task++) {
        const double *part = totals + task * 2 * job.width;
        for (int64_t at = 0; at < 2 * job.width; at += VEC_WIDTH) {
            wide_store(totals + at, wide_add(wide_load(totals + at), wide_load(part + at)));
        }
    }
    return (bn_sums){totals, totals + job.width};
}
