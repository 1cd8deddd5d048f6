/* Vector kernels of equal and where, over rows in which each input is contiguous or constant. */
#include "elementwise.h"
#include "kit/split.h"
#include "kit/vec.h"

typedef int8_t byte_vec __attribute__((vector_size(VEC_WIDTH)));

enum {
    MOST_INPUTS = 3,
};

/* One input along a row. */
typedef struct source {
    const void *data;
    bool is_constant;
} source;

VEC_INLINE vec floats_at(source row, int64_t column, int64_t left) {
    const float *data = row.data;
    return row.is_constant ? vec_splat(*data) : vec_load_upto(data + column, left);
}

VEC_INLINE ivec truths_at(source row, int64_t column, int64_t left) {
    const int8_t *data = row.data;
    byte_vec bytes = {0};
    if (row.is_constant) {
        bytes += *data;
    } else if (left >= VEC_WIDTH) {
        memcpy(&bytes, data + column, sizeof bytes);
    } else {
        memcpy(&bytes, data + column, (size_t)left);
    }
#if VEC_WIDTH == 16
    return (ivec)_mm512_cvtepi8_epi32((__m128i)bytes) != 0;
#elif VEC_WIDTH == 8
    return (ivec)_mm256_cvtepi8_epi32(_mm_cvtsi64_si128((int64_t)bytes)) != 0;
#else
    return __builtin_convertvector(bytes, ivec) != 0;
#endif
}

static void equal_row(const source *inputs, int8_t *y, int64_t count) {
    for (int64_t column = 0; column < count; column += VEC_WIDTH) {
        int64_t left = count - column;
        ivec same = floats_at(inputs[0], column, left) == floats_at(inputs[1], column, left);
        byte_vec bytes = __builtin_convertvector(same & 1, byte_vec);
        if (left >= VEC_WIDTH) {
            memcpy(y + column, &bytes, sizeof bytes);
        } else {
            memcpy(y + column, &bytes, (size_t)left);
        }
    }
}

static void where_row(const source *inputs, float *y, int64_t count) {
    for (int64_t column = 0; column < count; column += VEC_WIDTH) {
        int64_t left = count - column;
        vec chosen =
            vec_select(truths_at(inputs[0], column, left), floats_at(inputs[1], column, left),
                       floats_at(inputs[2], column, left));
        vec_store_upto(y + column, chosen, left);
    }
}

/* Each input has a walk of its own, and a row ends where the first of their innermost loops does.
 */
static void select_range(const oprun_call *call, int64_t first, int64_t end, void *context) {
    const kit_walk *walks = context;
    const oprun_tensor *y = call->outputs[0];
    for (int64_t index = first; index < end;) {
        source inputs[MOST_INPUTS] = {{0}};
        int64_t count = end - index;
        for (int32_t which = 0; which < MOST_INPUTS; which++) {
            const oprun_tensor *input = call->inputs[which % call->node->input_count];
            const kit_walk *walk = &walks[which];
            size_t offset = (size_t)kit_walk_offset(walk, 0, index) * oprun_type_bytes(input->type);
            inputs[which] = (source){(const char *)input->data + offset, walk->steps[0][0] == 0};
            count = kit_min(count, walk->counts[0] - index % walk->counts[0]);
        }
        if (y->type == OPRUN_BOOL) {
            equal_row(inputs, (int8_t *)y->data + index, count);
        } else {
            where_row(inputs, (float *)y->data + index, count);
        }
        index += count;
    }
    oprun_wrote(call, 0, first, end - first);
}

static oprun_status run(const oprun_call *call, oprun_error *error) {
    (void)error;
    kit_walk walks[MOST_INPUTS];
    for (int32_t which = 0; which < MOST_INPUTS; which++) {
        const oprun_tensor *input = call->inputs[which % call->node->input_count];
        walks[which] = broadcast_walk(call->outputs[0], input, input);
    }
    kit_for_ranges(call, oprun_count(call->outputs[0]), KIT_GRAIN, select_range, walks);
    return OPRUN_OK;
}

const oprun_kernel KIT_NAME(equal_fast) = {KIT_FAST_KERNEL("equal"), .query = broadcast_query,
                                           .run = run};
const oprun_kernel KIT_NAME(where_fast) = {KIT_FAST_KERNEL("where"), .query = broadcast_query,
                                           .run = run};
