/* The tables from which the ops, gradient ops and kernels of this plugin are made. A new function
 * of one input needs one entry here and nothing else. Each formula stands twice: over doubles for
 * the reference kernel, and over vectors for the fast one. */
#ifndef ELEMENTWISE_FORMULAS_H
#define ELEMENTWISE_FORMULAS_H

/* clang-format off */

/* X(name, saved, autocast, help, y, y over vectors, dx, dx over vectors)
 * Makes the ops name(x) and name_grad(dy, saved), where `saved` is x or y. Prefer y: the next
 * layer usually keeps it anyway, and the op can then overwrite x. */
#define ELEMENTWISE_FUNCTIONS(X)                                                                   \
    X(abs, x, FOLLOW, "The absolute value of each element.",                                       \
      fabs(x), vec_abs(x),                                                                         \
      dy * ((x > 0) - (x < 0)), dy * __builtin_convertvector((x < 0) - (x > 0), vec))              \
    X(exp, y, F32, "e to the power of each element.",                                              \
      exp(x), vec_exp(x),                                                                          \
      dy * y, dy * y)                                                                              \
    X(log, x, F32, "The natural logarithm of each element.",                                       \
      log(x), vec_log(x),                                                                          \
      dy / x, dy / x)                                                                              \
    X(relu, y, FOLLOW, "max(x, 0); a NaN stays.",                                                  \
      x < 0 ? 0 : x, vec_relu(x),                                                                  \
      y <= 0 ? 0 : dy, vec_select(y <= 0, vec_splat(0), dy))                                       \
    X(sigmoid, y, FOLLOW, "1 / (1 + exp(-x))",                                                     \
      1 / (1 + exp(-x)), vec_sigmoid(x),                                                           \
      dy * (1 - y) * y, dy * (1 - y) * y)                                                          \
    X(softplus, x, F32, "log(1 + exp(x)), without overflow.",                                      \
      fmax(x, 0) + log1p(exp(-fabs(x))), vec_softplus(x),                                          \
      dy / (1 + exp(-x)), dy * vec_sigmoid(x))                                                     \
    X(sqrt, y, FOLLOW, "The square root of each element.",                                         \
      sqrt(x), vec_sqrt(x),                                                                        \
      dy / (2 * y), dy / (2 * y))                                                                  \
    X(tanh, y, FOLLOW, "The hyperbolic tangent of each element.",                                  \
      tanh(x), vec_tanh(x),                                                                        \
      dy * (1 - y * y), dy * vec_fma(-y, y, vec_splat(1)))

/* X(name, help, y over doubles and vectors alike, y over integers)
 * Makes the op name(a, b), which broadcasts; its gradient rule is name_partial() in ops.c. Integers
 * are uint64_t here, so that they wrap. */
#define ELEMENTWISE_OPERATORS(X)                                                                   \
    X(add, "a + b, broadcast as in NumPy. Integers wrap.", a + b, a + b)                           \
    X(sub, "a - b, broadcast as in NumPy. Integers wrap.", a - b, a - b)                           \
    X(mul, "a * b, broadcast as in NumPy. Integers wrap.", a * b, a * b)                           \
    X(div, "a / b, broadcast as in NumPy. Integers round toward zero.", a / b, quotient(a, b))

/* clang-format on */

#endif
