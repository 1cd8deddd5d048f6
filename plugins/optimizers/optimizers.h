/* The optimizers of torch.optim. They differ only in a formula for one element; reference.c states
 * each. Checks, decay, threads and row-sparse gradients are one pass that all share.
 *
 * A subnormal moment becomes zero: rounding would otherwise hold a fading one there for ever, and
 * many CPUs are slow on those. */
#ifndef OPTIMIZERS_H
#define OPTIMIZERS_H

#include "kit/isa.h"

/* X(op, formula) */
#define OPTIMIZERS(X)                                                                              \
    X(sgd, SGD) X(adam, ADAM) X(adamw, ADAMW) X(adamax, ADAMAX) X(adagrad, ADAGRAD)

typedef enum formula {
    SGD,
    ADAM,
    ADAMW,
    ADAMAX,
    ADAGRAD,
} formula;

/* Inputs. After the moments come the count of steps, if the formula has one, and the ids. Outputs
 * are the weight, the moments and the count. */
enum {
    WEIGHT,
    GRADIENT,
    RATE,
    FIRST_MOMENT,
};

enum {
    MAX_STATES = 3, /* the weight and its moments */
};

enum {
    SGD_MOMENTUM,
    SGD_DECAY,
    SGD_NESTEROV,
    SGD_DECOUPLED,
};

enum {
    ADAM_BETA1,
    ADAM_BETA2,
    ADAM_EPS,
    ADAM_DECAY,
    ADAM_DECOUPLED,
};

enum {
    ADAGRAD_RATE_DECAY,
    ADAGRAD_INITIAL_SUM,
    ADAGRAD_EPS = ADAM_EPS,
    ADAGRAD_DECAY = ADAM_DECAY,
    ADAGRAD_DECOUPLED = ADAM_DECOUPLED,
};

static inline int32_t state_count(formula kind) {
    return kind == SGD || kind == ADAGRAD ? 2 : 3;
}

/* The input that output `state` replaces. */
static inline int32_t state_input(int32_t state) {
    return state == 0 ? WEIGHT : FIRST_MOMENT + state - 1;
}

/* NULL for a dense gradient. */
static inline const oprun_tensor *row_ids(const oprun_node *node) {
    return node->inputs[node->input_count - 1];
}

/* All that one step's formula needs beside the elements. */
typedef struct step_terms {
    formula kind;
    double rate;       /* with the first moment's bias correction, or Adagrad's decay */
    double penalty;    /* L2: this much of the weight is added to the gradient */
    double shrinkage;  /* decoupled decay: this much of the weight is taken from it */
    double beta1;      /* or SGD's momentum */
    double beta2;      /* or Adagrad's initial sum */
    double root_scale; /* Adam: on the root of the second moment, before eps is added */
    double eps;
    bool nesterov;
    const int64_t *ids; /* NULL for a dense gradient */
    int64_t width;      /* of a row, with ids */
} step_terms;

/* Updates the part [first, end) of the gradient: elements if it is dense, and rows if not. */
typedef void (*step_kernel)(const oprun_call *call, const step_terms *now, int64_t first,
                            int64_t end);

/* Refuses a rate, count or id that would ruin the state before any of it is written. */
oprun_status optimizer_run(const oprun_call *call, formula kind, step_kernel kernel,
                           oprun_error *error);

#define DECLARE_OPTIMIZER(id, kind)                                                                \
    extern const oprun_op id##_op;                                                                 \
    extern const oprun_kernel id##_reference;                                                      \
    KIT_DECLARE_KERNELS(id##_fast);
OPTIMIZERS(DECLARE_OPTIMIZER)

#endif
