/* Times single kernels of oprun beside OpenBLAS and oneDNN. Any failure ends the program. */
#ifndef TOOLS_BENCH_KERNELS_BENCH_H
#define TOOLS_BENCH_KERNELS_BENCH_H

#include "core/plugin/registry.h"

_Noreturn void die(const char *what, const char *why);

/* On huge pages, as oprun's arena is. Release it with free(). */
void *allocate(size_t bytes);

/* Uniform in [-1, 1). */
float *random_floats(int64_t count);

/* The best time of repeated calls: on a shared machine the others mostly measure the neighbours. */
double seconds_of(void (*work)(void *context), void *context);

/* A square convolution whose padding is half its kernel. */
typedef struct layer {
    const char *name;
    int images, in_channels, out_channels, size, kernel, stride;
} layer;

/* Ends with a zeroed entry. */
extern const layer layers[];

static inline int layer_output_size(const layer *conv) {
    return (conv->size - 1) / conv->stride + 1;
}

/* A direction is named by the tensor that it computes from the other two. */
typedef enum role {
    ROLE_Y,
    ROLE_X,
    ROLE_WEIGHT,
    ROLES,
} role;

/* Activations are channels-last, and the weight is row-major. */
typedef struct problem {
    layer conv;
    role result;
    oprun_tensor tensors[ROLES];
} problem;

problem problem_create(layer conv, role result);
void problem_destroy(problem *work);

/* The root mean square of the result's error over that of the result, by a sample in f64. */
double problem_error(const problem *work);

typedef struct timing {
    double seconds;
    const char *method;
} timing;

/* Times the kernel that the planner would choose. `attrs` is JSON; `inputs` has three entries. */
timing time_ours(const registry *plugins, const char *op, const char *attrs,
                 const oprun_tensor *const *inputs, const oprun_tensor *output);

/* The fastest of oneDNN's layouts and algorithms, without the reorders into and out of them. The
 * result is that of the fastest. */
timing time_onednn(const problem *work);
void limit_onednn_to_avx2(void);

#endif
