/* Integer elements, without a detour through double. */
#ifndef KIT_INTEGERS_H
#define KIT_INTEGERS_H

#include <oprun/plugin.h>

/* Unlike oprun_store(), exact beyond 2^53. A narrower integer type keeps the low bits. */
static inline void kit_store_integer(const oprun_tensor *tensor, int64_t index, int64_t value) {
    if (tensor->type == OPRUN_I64) {
        ((int64_t *)tensor->data)[index] = value;
    } else {
        oprun_store(tensor, index, tensor->type == OPRUN_BOOL ? value != 0 : (int32_t)value);
    }
}

/* The range of an integer type, or of bool. */
static inline int64_t kit_least_integer(int32_t type) {
    return type == OPRUN_I64 ? INT64_MIN : type == OPRUN_I32 ? INT32_MIN : 0;
}

static inline int64_t kit_greatest_integer(int32_t type) {
    return type == OPRUN_BOOL ? 1 : type == OPRUN_U8 ? UINT8_MAX : -(kit_least_integer(type) + 1);
}

#endif
