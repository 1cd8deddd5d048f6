/* The square of any f32 fits in a double, so nothing needs scaling. The inputs are cut into chunks
 * as if they were one tensor, which makes many small ones as cheap as one large one. */
#include "kit/vec_wide.h"
#include "reduce.h"

enum {
    CHUNK = 4 * KIT_GRAIN,
    STREAMS = 4,
};

static double sum_of_squares(const float *x, int64_t count) {
    wide sums[STREAMS] = {0};
    int64_t index = 0;
    for (; index + STREAMS * VEC_WIDTH <= count; index += STREAMS * VEC_WIDTH) {
#pragma GCC unroll 4
        for (int stream = 0; stream < STREAMS; stream++) {
            wide value = widen_upto(x + index + stream * VEC_WIDTH, VEC_WIDTH);
            sums[stream] = wide_fma(value, value, sums[stream]);
        }
    }
    wide lanes = wide_add(wide_add(sums[0], sums[1]), wide_add(sums[2], sums[3]));
    for (; index < count; index += VEC_WIDTH) {
        wide value = widen_upto(x + index, count - index);
        lanes = wide_fma(value, value, lanes);
    }
    double sum = 0;
    for (int lane = 0; lane < VEC_WIDTH / 2; lane++) {
        sum += lanes.low[lane] + lanes.high[lane];
    }
    return sum;
}

static void add_chunk(const oprun_call *call, int64_t first, int64_t end, void *context) {
    (void)context;
    double sum = 0;
    for (int64_t input = 0, start = 0; start < end; input++) {
        int64_t count = oprun_count(call->inputs[input]);
        int64_t from = kit_max(first - start, 0);
        int64_t to = kit_min(end - start, count);
        if (from < to) {
            sum += sum_of_squares((const float *)call->inputs[input]->data + from, to - from);
        }
        start += count;
    }
    ((double *)call->workspace)[first / CHUNK] = sum;
}

static int64_t total_count(const oprun_node *node) {
    int64_t count = 0;
    for (int32_t input = 0; input < node->input_count; input++) {
        count += oprun_count(node->inputs[input]);
    }
    return count;
}

static bool query(const oprun_node *node, oprun_needs *out_needs) {
    for (int32_t input = 0; input < node->input_count; input++) {
        if (node->inputs[input]->type != OPRUN_F32) {
            return false;
        }
        out_needs->input_layouts[input] = node->inputs[input]->layout;
    }
    out_needs->workspace_bytes = (uint64_t)kit_divide_up(total_count(node), CHUNK) * sizeof(double);
    return true;
}

static oprun_status run(const oprun_call *call, oprun_error *error) {
    (void)error;
    int64_t count = total_count(call->node);
    kit_for_ranges(call, count, CHUNK, add_chunk, NULL);
    double sum = 0;
    for (int64_t chunk = 0; chunk < kit_divide_up(count, CHUNK); chunk++) {
        sum += ((const double *)call->workspace)[chunk];
    }
    *(double *)call->outputs[0]->data = sqrt(sum);
    return OPRUN_OK;
}

const oprun_kernel KIT_NAME(norm_fast) = {KIT_FAST_KERNEL_FOR("norm", OPRUN_FLOATS), .query = query,
                                          .run = run};
