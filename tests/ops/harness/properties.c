/* What must hold of every op, whatever its inputs. The checks themselves are verify's. */
#include "tests/ops/harness/internal.h"

#include <float.h>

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
    EACH_VARIANT (each) {
        oprun_error error = {""};
        op_result result;
        oprun_status status = op_try(job, each, &result, &error);
        ck_assert_msg(status == OPRUN_INVALID && strstr(error.message, part),
                      "expected a refusal with '%s', but got status %d: %s (%s)", part, status,
                      error.message, latest_run());
    }
}

static inquiry inquiry_of(const op_job *job, const op_variant *how, const verify_case *subject) {
    rig *plain = rig_for(job, how);
    return (inquiry){.plain = plain, .subject = subject, .found = plain->found};
}

static void assert_passed(const inquiry *asked, oprun_status status, const oprun_error *error) {
    ck_assert_msg(status == OPRUN_OK, "%s (%s)",
                  *asked->found->kind ? asked->found->explanation.message : error->message,
                  latest_run());
}

static void run_references(const inquiry *asked, bool widens, trial *out_run) {
    oprun_error error;
    variant how = {.plan_flags = PLAN_REFERENCE, .widens = widens};
    assert_passed(asked, trial_plan(asked->plain, asked->subject, &how, out_run, &error), &error);
    assert_passed(asked, inquiry_run(asked, out_run, &error), &error);
}

void assert_variants_agree(const op_job *job, double tolerance) {
    op_job wide = op_widened(job);
    verify_case exact = case_of(&wide, OP_REFERENCE);
    inquiry asked = inquiry_of(job, OP_REFERENCE, &exact);
    trial truth;
    run_references(&asked, false, &truth);
    EACH_VARIANT (each) {
        oprun_error error;
        verify_case subject = case_of(job, each);
        subject.tolerance = fmax(tolerance, DBL_MIN);
        subject.checks = CHECK_BIT(CHECK_SHAPE) | CHECK_BIT(CHECK_ALIASES) |
                         CHECK_BIT(CHECK_REFERENCE) | CHECK_BIT(CHECK_THREADS);
        asked = inquiry_of(job, each, &subject);
        asked.truth = &truth;
        if (each->reference) {
            trial narrow;
            run_references(&asked, false, &narrow);
            assert_passed(&asked, compare_values(&asked, &narrow, false, &truth, &error), &error);
            trial_close(&narrow);
        } else {
            assert_passed(&asked, inquire(&asked, &error), &error);
        }
        model_destroy(subject.model);
    }
    trial_close(&truth);
    model_destroy(exact.model);
}

static void note_certainty(void *context, const trial *done, check_id check) {
    (void)done;
    (void)check;
    *(bool *)context = true;
}

void assert_finite_differences(const op_job *job) {
    oprun_error error;
    bool is_sure = job->gradients == 0;
    verify_case subject = case_of(job, OP_REFERENCE);
    inquiry asked = inquiry_of(job, OP_REFERENCE, &subject);
    asked.credit = note_certainty;
    asked.context = &is_sure;
    trial truth;
    run_references(&asked, true, &truth);
    assert_passed(&asked, check_slopes(&asked, &truth, &error), &error);
    ck_assert_msg(is_sure, "finite differences are not sure of the gradient (%s)", latest_run());
    trial_close(&truth);
    model_destroy(subject.model);
}
