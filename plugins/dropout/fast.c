/* Each lane runs Philox on a block of its own, so the mask is the reference kernel's. */
#include "dropout.h"

#include "kit/split.h"
#include "kit/vec_random.h"
#include "kit/vec_zip.h"

enum {
    WORDS = 4,
    GROUP = WORDS * VEC_WIDTH, /* factors made at once */
    CHUNK = 1024,
};

/* out_factors[w] is for word w of blocks first + offsets. */
VEC_INLINE void make_factors(const dropout_mask *mask, uint64_t first, uvec offsets,
                             vec *out_factors) {
    uvec words[WORDS];
    vec_random_blocks(mask->stream, first, offsets, words);
#pragma GCC unroll 4
    for (int word = 0; word < WORDS; word++) {
        ivec is_kept = (ivec)(words[word] >> 8) >= mask->threshold;
        out_factors[word] = vec_select(is_kept, vec_splat((float)mask->scale), vec_splat(0));
    }
}

/* A batch may begin in the middle of a block, so the factors pass through a buffer. */
static void plain_range(const oprun_call *call, int64_t first, int64_t end, void *context) {
    const dropout_mask *mask = context;
    const float *x = call->inputs[0]->data;
    float *y = call->outputs[0]->data;
    for (int64_t start = first; start < end; start += CHUNK) {
        float factors[CHUNK + GROUP];
        uint64_t number = mask->first + (uint64_t)start;
        int64_t lead = (int64_t)(number % WORDS);
        int64_t count = kit_min(CHUNK, end - start);
        for (int64_t made = 0; made < lead + count; made += GROUP) {
            vec group[WORDS];
            make_factors(mask, (number + (uint64_t)made) / WORDS, (uvec)vec_lane_numbers(), group);
            vec_interleave(group, WORDS);
            memcpy(factors + made, group, sizeof group);
        }
        for (int64_t at = 0; at < count; at += VEC_WIDTH) {
            vec product = vec_load_upto(x + start + at, count - at) *
                          vec_load_upto(factors + lead + at, count - at);
            vec_store_upto(y + start + at, product, count - at);
        }
    }
    oprun_wrote(call, 0, first, end - first);
}

/* An item is four neighbouring pixels, which share a block in each channel. */
static void channels_last_range(const oprun_call *call, int64_t first, int64_t end, void *context) {
    const dropout_mask *mask = context;
    const oprun_tensor *output = call->outputs[0];
    const float *x = call->inputs[0]->data;
    float *y = output->data;
    int64_t channels = output->dims[1];
    int64_t blocks = oprun_span(output, 2, output->rank) / WORDS; /* in a channel of one row */
    uvec offsets = (uvec)vec_lane_numbers() * (uint32_t)blocks;
    for (int64_t item = first; item < end; item++) {
        int64_t block = item / blocks * channels * blocks + item % blocks;
        for (int64_t channel = 0; channel < channels; channel += VEC_WIDTH) {
            vec factors[WORDS];
            make_factors(mask, mask->first / WORDS + (uint64_t)(block + channel * blocks), offsets,
                         factors);
#pragma GCC unroll 4
            for (int pixel = 0; pixel < WORDS; pixel++) {
                int64_t at = (item * WORDS + pixel) * channels + channel;
                int64_t left = channels - channel;
                vec_store_upto(y + at, vec_load_upto(x + at, left) * factors[pixel], left);
            }
        }
    }
    oprun_wrote(call, 0, first * WORDS * channels, (end - first) * WORDS * channels);
}

static bool query(const oprun_node *node, oprun_needs *out_needs) {
    const oprun_tensor *x = node->inputs[0];
    bool is_active = dropout_is_active(node);
    int64_t pixels = oprun_span(x, 2, x->rank);
    bool keeps_layout = !is_active || (pixels % WORDS == 0 && pixels <= UINT32_MAX / VEC_WIDTH);
    for (int32_t index = 1; index < node->input_count; index++) {
        out_needs->input_layouts[index] = node->inputs[index]->layout;
    }
    out_needs->input_layouts[0] = keeps_layout ? x->layout : OPRUN_PLAIN;
    out_needs->output_layouts[0] = out_needs->input_layouts[0];
    out_needs->is_view = !is_active;
    out_needs->may_overwrite = is_active;
    return !is_active || node->outputs[0]->batch_axis <= 0;
}

static oprun_status run(const oprun_call *call, oprun_error *error) {
    (void)error;
    const oprun_tensor *y = call->outputs[0];
    int64_t count = oprun_count(y);
    if (count == 0) {
        return OPRUN_OK;
    }
    dropout_mask mask = dropout_mask_of(call);
    if (!dropout_is_active(call->node)) {
        if (y->data != call->inputs[0]->data) {
            memcpy(y->data, call->inputs[0]->data, oprun_bytes(y));
        }
    } else if (y->layout == OPRUN_PLAIN) {
        kit_for_ranges(call, count, KIT_GRAIN, plain_range, &mask);
    } else {
        int64_t item = WORDS * y->dims[1];
        kit_for_ranges(call, count / item, kit_divide_up(KIT_GRAIN, item), channels_last_range,
                       &mask);
    }
    return OPRUN_OK;
}

const oprun_kernel KIT_NAME(dropout_fast) = {KIT_FAST_KERNEL("dropout"), .query = query,
                                             .run = run};
const oprun_kernel KIT_NAME(gradient_fast) = {KIT_FAST_KERNEL("dropout_grad"), .query = query,
                                              .run = run};
