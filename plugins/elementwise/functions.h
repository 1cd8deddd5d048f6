/* The parts of formulas.h's formulas over doubles that are too long for its tables. */
#ifndef ELEMENTWISE_FUNCTIONS_H
#define ELEMENTWISE_FUNCTIONS_H

#include <math.h>
#include <stdbool.h>

#define ONE_OVER_ROOT_PI 0.56418958354775628695
#define ROOT_HALF 0.70710678118654752440
#define GELU_CUBIC 0.044715
#define GELU_SCALE (4 * ROOT_HALF * ONE_OVER_ROOT_PI)

static inline double sigmoid(double x) {
    return 1 / (1 + exp(-x));
}

static inline double within_unit(double x) {
    return x < 0 ? 0 : x > 1 ? 1 : x;
}

static inline bool is_saturated(double x) {
    return x <= 0 || x >= 1;
}

static inline double erf_slope(double x) {
    return 2 * ONE_OVER_ROOT_PI * exp(-x * x);
}

/* The chance that a standard normal variable is below x. 1 + erf would lose the left tail. */
static inline double normal_below(double x) {
    return erfc(-x * ROOT_HALF) / 2;
}

static inline double gelu_slope(double x) {
    return normal_below(x) + x * exp(-x * x / 2) * ROOT_HALF * ONE_OVER_ROOT_PI;
}

/* (1 + tanh(u)) / 2 is sigmoid(2 u), which does not cancel. This is that 2 u. */
static inline double gelu_logit(double x) {
    return GELU_SCALE * x * (1 + GELU_CUBIC * x * x);
}

static inline double tanh_gelu(double x) {
    return x * sigmoid(gelu_logit(x));
}

static inline double tanh_gelu_slope(double x) {
    double gate = sigmoid(gelu_logit(x));
    double rise = x * gate * sigmoid(-gelu_logit(x));
    return rise == 0 ? gate : gate + rise * GELU_SCALE * (1 + 3 * GELU_CUBIC * x * x);
}

#endif
