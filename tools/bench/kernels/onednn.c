/* A convolution through the C interface of oneDNN 2. */
#include "bench.h"

#include <dnnl.h>
#include <dnnl_debug.h>
#include <math.h>
#include <stdlib.h>

#if DNNL_VERSION_MAJOR != 2
#error "kernel_bench needs oneDNN 2"
#endif

#define MUST(call) must(call, #call)

static void must(dnnl_status_t status, const char *call) {
    if (status != dnnl_success) {
        die(call, dnnl_status2str(status));
    }
}

typedef struct session {
    dnnl_engine_t engine;
    dnnl_stream_t stream;
    dnnl_primitive_t primitive;
    dnnl_exec_arg_t args[ROLES];
} session;

/* How each direction names y, x and the weight. */
static const struct {
    int arg;
    dnnl_query_t query;
} names[ROLES][ROLES] = {
    [ROLE_Y] = {{DNNL_ARG_DST, dnnl_query_dst_md},
                {DNNL_ARG_SRC, dnnl_query_src_md},
                {DNNL_ARG_WEIGHTS, dnnl_query_weights_md}},
    [ROLE_X] = {{DNNL_ARG_DIFF_DST, dnnl_query_diff_dst_md},
                {DNNL_ARG_DIFF_SRC, dnnl_query_diff_src_md},
                {DNNL_ARG_WEIGHTS, dnnl_query_weights_md}},
    [ROLE_WEIGHT] = {{DNNL_ARG_DIFF_DST, dnnl_query_diff_dst_md},
                     {DNNL_ARG_SRC, dnnl_query_src_md},
                     {DNNL_ARG_DIFF_WEIGHTS, dnnl_query_diff_weights_md}},
};

static const struct {
    const char *name;
    dnnl_alg_kind_t algorithm;
    dnnl_format_tag_t activations;
} methods[] = {
    {"blocked", dnnl_convolution_direct, dnnl_format_tag_any},
    {"nhwc", dnnl_convolution_direct, dnnl_nhwc},
    {"winograd", dnnl_convolution_winograd, dnnl_format_tag_any},
};

void limit_onednn_to_avx2(void) {
    MUST(dnnl_set_max_cpu_isa(dnnl_cpu_isa_avx2));
}

static dnnl_memory_desc_t describe(const oprun_tensor *tensor, dnnl_format_tag_t format) {
    dnnl_memory_desc_t desc;
    dnnl_dims_t dims = {0};
    memcpy(dims, tensor->dims, sizeof tensor->dims);
    MUST(dnnl_memory_desc_init_by_tag(&desc, 4, dims, dnnl_f32, format));
    return desc;
}

/* NULL if oneDNN lacks the method for this problem. */
static dnnl_primitive_desc_t choose(const session *run, const problem *work, size_t method) {
    dnnl_alg_kind_t algorithm = methods[method].algorithm;
    dnnl_memory_desc_t x = describe(&work->tensors[ROLE_X], methods[method].activations);
    dnnl_memory_desc_t y = describe(&work->tensors[ROLE_Y], methods[method].activations);
    dnnl_memory_desc_t weight = describe(&work->tensors[ROLE_WEIGHT], dnnl_format_tag_any);
    dnnl_dims_t stride = {work->conv.stride, work->conv.stride};
    dnnl_dims_t pad = {work->conv.kernel / 2, work->conv.kernel / 2};
    dnnl_convolution_desc_t descs[ROLES];
    MUST(dnnl_convolution_forward_desc_init(&descs[ROLE_Y], dnnl_forward_training, algorithm, &x,
                                            &weight, NULL, &y, stride, pad, pad));
    MUST(dnnl_convolution_backward_data_desc_init(&descs[ROLE_X], algorithm, &x, &weight, &y,
                                                  stride, pad, pad));
    MUST(dnnl_convolution_backward_weights_desc_init(&descs[ROLE_WEIGHT], algorithm, &x, &weight,
                                                     NULL, &y, stride, pad, pad));
    dnnl_primitive_desc_t forward = NULL;
    dnnl_primitive_desc_t backward = NULL;
    if (dnnl_primitive_desc_create(&forward, &descs[ROLE_Y], NULL, run->engine, NULL) !=
        dnnl_success) {
        return NULL;
    }
    if (work->result == ROLE_Y) {
        return forward;
    }
    dnnl_status_t status =
        dnnl_primitive_desc_create(&backward, &descs[work->result], NULL, run->engine, forward);
    MUST(dnnl_primitive_desc_destroy(forward));
    return status == dnnl_success ? backward : NULL;
}

static void execute(const session *run, dnnl_primitive_t primitive, int count,
                    const dnnl_exec_arg_t *args) {
    MUST(dnnl_primitive_execute(primitive, run->stream, count, args));
    MUST(dnnl_stream_wait(run->stream));
}

static void convolve(void *context) {
    const session *run = context;
    execute(run, run->primitive, ROLES, run->args);
}

/* Between a tensor of the problem and memory in oneDNN's layout, in either direction. */
static void reorder(const session *run, const oprun_tensor *tensor, dnnl_memory_t theirs,
                    bool is_result) {
    dnnl_memory_desc_t desc =
        describe(tensor, tensor->layout == OPRUN_PLAIN ? dnnl_nchw : dnnl_nhwc);
    dnnl_memory_t ours;
    MUST(dnnl_memory_create(&ours, &desc, run->engine, tensor->data));
    dnnl_exec_arg_t args[] = {{DNNL_ARG_FROM, is_result ? theirs : ours},
                              {DNNL_ARG_TO, is_result ? ours : theirs}};
    const dnnl_memory_desc_t *from, *to;
    MUST(dnnl_memory_get_memory_desc(args[0].memory, &from));
    MUST(dnnl_memory_get_memory_desc(args[1].memory, &to));
    dnnl_primitive_desc_t chosen;
    dnnl_primitive_t primitive;
    MUST(dnnl_reorder_primitive_desc_create(&chosen, from, run->engine, to, run->engine, NULL));
    MUST(dnnl_primitive_create(&primitive, chosen));
    execute(run, primitive, 2, args);
    MUST(dnnl_primitive_destroy(primitive));
    MUST(dnnl_primitive_desc_destroy(chosen));
    MUST(dnnl_memory_destroy(ours));
}

static void try_method(session *run, const problem *work, size_t method, timing *best) {
    dnnl_primitive_desc_t chosen = choose(run, work, method);
    if (!chosen) {
        return;
    }
    MUST(dnnl_primitive_create(&run->primitive, chosen));
    void *blocks[ROLES];
    for (role index = 0; index < ROLES; index++) {
        const dnnl_memory_desc_t *desc =
            dnnl_primitive_desc_query_md(chosen, names[work->result][index].query, 0);
        blocks[index] = allocate(dnnl_memory_desc_get_size(desc));
        run->args[index].arg = names[work->result][index].arg;
        MUST(dnnl_memory_create(&run->args[index].memory, desc, run->engine, blocks[index]));
        if (index != work->result) {
            reorder(run, &work->tensors[index], run->args[index].memory, false);
        }
    }
    double seconds = seconds_of(convolve, run);
    if (seconds < best->seconds) {
        *best = (timing){seconds, methods[method].name};
        reorder(run, &work->tensors[work->result], run->args[work->result].memory, true);
    }
    for (role index = 0; index < ROLES; index++) {
        MUST(dnnl_memory_destroy(run->args[index].memory));
        free(blocks[index]);
    }
    MUST(dnnl_primitive_destroy(run->primitive));
    MUST(dnnl_primitive_desc_destroy(chosen));
}

timing time_onednn(const problem *work) {
    session run = {0};
    MUST(dnnl_engine_create(&run.engine, dnnl_cpu, 0));
    MUST(dnnl_stream_create(&run.stream, run.engine, dnnl_stream_default_flags));
    timing best = {INFINITY, "none"};
    for (size_t method = 0; method < sizeof methods / sizeof *methods; method++) {
        try_method(&run, work, method, &best);
    }
    MUST(dnnl_stream_destroy(run.stream));
    MUST(dnnl_engine_destroy(run.engine));
    return best;
}
