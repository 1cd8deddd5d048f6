#include "vec_math_build.h"

#include "kit/isa.h"
#include "kit/vec_activations.h"

static vec evaluate(math_function function, vec x) {
    switch (function) {
    case MATH_ERF:
        return vec_erf(x);
    case MATH_GELU:
        return vec_gelu(x);
    case MATH_EXP:
        return vec_exp(x);
    case MATH_LOG:
        return vec_log(x);
    case MATH_LOG1P:
        return vec_log1p(x);
    case MATH_SIGMOID:
        return vec_sigmoid(x);
    case MATH_SOFTPLUS:
        return vec_softplus(x);
    default:
        return vec_tanh(x);
    }
}

void KIT_NAME(math)(math_function function, const float *x, int64_t count, float *out_y) {
    for (int64_t index = 0; index < count; index += VEC_WIDTH) {
        vec y = evaluate(function, vec_load_upto(x + index, count - index));
        vec_store_upto(out_y + index, y, count - index);
    }
}
