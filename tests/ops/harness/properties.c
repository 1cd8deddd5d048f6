/* What must hold of every op, whatever its inputs. */
#include "tests/ops/harness/internal.h"

static const oprun_tensor *widened(const oprun_tensor *tensor) {
    return tensor && tensor->type == OPRUN_F32 ? tensor_as(tensor, OPRUN_F64) : tensor;
}

op_job op_widened(const op_job *job) {
    op_job wide = *job;
    for (int index = 0; index < OP_MAX_PORTS; index++) {
        wide.inputs[index] = widened(job->inputs[index]);
    }
    wide.upstream = widened(job->upstream);
    return wide;
}

void assert_refused(const op_job *job, const char *part) {
    EACH_VARIANT (variant) {
        oprun_error error = {""};
        op_result result;
        oprun_status status = op_try(job, variant, &result, &error);
        ck_assert_msg(status == OPRUN_INVALID && strstr(error.message, part),
                      "expected a refusal with '%s', but got status %d: %s (%s)", part, status,
                      error.message, latest_run());
    }
}

/* A negative tolerance demands the same bits. */
static void assert_results_match(const op_result *actual, const op_result *expected,
                                 double tolerance) {
    for (int index = 0; index < 2 * OP_MAX_PORTS; index++) {
        int port = index % OP_MAX_PORTS;
        bool is_output = index < OP_MAX_PORTS;
        const oprun_tensor *got = (is_output ? actual->outputs : actual->gradients)[port];
        const oprun_tensor *wanted = (is_output ? expected->outputs : expected->gradients)[port];
        if (!wanted) {
            continue;
        }
        const char *what = text_of("%s %d", is_output ? "output" : "gradient", port);
        if (tolerance < 0) {
            assert_same_bits(got, wanted, text_of("%s against one thread", what));
        } else {
            assert_close(got, wanted, tolerance, tolerance, what);
        }
    }
}

void assert_variants_agree(const op_job *job, double tolerance) {
    op_job wide = op_widened(job);
    op_result expected = op_run(&wide, OP_REFERENCE);
    EACH_VARIANT (variant) {
        op_result alone = op_run(job, variant);
        assert_results_match(&alone, &expected, tolerance);
        if (!variant->reference) {
            op_variant threaded = *variant;
            threaded.threads = 3;
            op_result together = op_run(job, &threaded);
            assert_results_match(&together, &alone, -1);
        }
    }
}

/* Output 0 with one input moved by step * direction. */
static const oprun_tensor *output_beside(const op_job *job, int input,
                                         const oprun_tensor *direction, double step) {
    oprun_tensor *moved = tensor_as(job->inputs[input], OPRUN_F64);
    for (int64_t index = 0; index < oprun_count(moved); index++) {
        oprun_store(moved, index, oprun_load(moved, index) + step * oprun_load(direction, index));
    }
    op_job forward = *job;
    forward.inputs[input] = moved;
    forward.gradients = 0;
    return op_run(&forward, OP_REFERENCE).outputs[0];
}

/* Along a random direction, an error in any one element of the gradient shows. */
static void assert_slope(const op_job *job, int input, const oprun_tensor *gradient,
                         uint64_t *seed) {
    const double step = 1e-6;
    const oprun_tensor *direction =
        tensor_random(oprun_shape(job->inputs[input]).text, -1, 1, seed);
    double derived = 0;
    double scale = 1;
    for (int64_t index = 0; index < oprun_count(direction); index++) {
        double term = oprun_load(gradient, index) * oprun_load(direction, index);
        derived += term;
        scale += fabs(term);
    }
    const oprun_tensor *above = output_beside(job, input, direction, step);
    const oprun_tensor *below = output_beside(job, input, direction, -step);
    double measured = 0;
    for (int64_t index = 0; index < oprun_count(above); index++) {
        double weight = job->upstream ? oprun_load(job->upstream, index) : 1;
        measured += weight * (oprun_load(above, index) - oprun_load(below, index)) / (2 * step);
    }
    ck_assert_msg(fabs(measured - derived) <= 1e-6 * scale,
                  "gradient %d gives the slope %.12g, but finite differences give %.12g (%s)",
                  input, derived, measured, latest_run());
}

void assert_finite_differences(const op_job *job) {
    op_job wide = op_widened(job);
    op_result result = op_run(&wide, OP_REFERENCE);
    uint64_t seed = 1;
    for (int input = 0; input < OP_MAX_PORTS; input++) {
        for (int trial = 0; result.gradients[input] && trial < 2; trial++) {
            assert_slope(&wide, input, result.gradients[input], &seed);
        }
    }
}
