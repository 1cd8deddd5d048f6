#include "schedule.h"

/* In steps. */
typedef struct progress {
    double elapsed; /* since the start; negative before it */
    double length;
} progress;

static oprun_status need_epochs(const oprun_call *call, oprun_error *error) {
    if (call->clock->steps_per_epoch <= 0) {
        return oprun_fail(error, OPRUN_INVALID,
                          "it counts epochs, but this run has no training data to measure one by");
    }
    return OPRUN_OK;
}

static double time_in_steps(const oprun_call *call, int32_t attr) {
    return (double)call->attrs[attr].integer +
           round(call->attrs[attr + 1].real * (double)call->clock->steps_per_epoch);
}

static oprun_status read_progress(const oprun_call *call, progress *out_now, oprun_error *error) {
    const oprun_value *attrs = call->attrs;
    if (attrs[ATTR_PER_EPOCH].integer || attrs[ATTR_LENGTH + 1].real > 0 ||
        attrs[ATTR_START + 1].real > 0 || attrs[ATTR_STOP + 1].real > 0) {
        OPRUN_TRY(need_epochs(call, error));
    }
    int64_t step = call->clock->step;
    step -= attrs[ATTR_PER_EPOCH].integer ? step % call->clock->steps_per_epoch : 0;
    double stop = time_in_steps(call, ATTR_STOP);
    out_now->elapsed = fmin((double)step, stop > 0 ? stop : INFINITY);
    out_now->elapsed -= time_in_steps(call, ATTR_START);
    out_now->length = time_in_steps(call, ATTR_LENGTH);
    return OPRUN_OK;
}

/* From 0 at the start to 1 once the length has passed. */
static double part_done(progress now) {
    return now.elapsed < 0 ? 0 : now.elapsed >= now.length ? 1 : now.elapsed / now.length;
}

static double blend(double from, double to, double part) {
    return (1 - part) * from + part * to;
}

static double half_wave(double part) {
    return (1 - cos(M_PI * part)) / 2;
}

/* Defines a kernel whose result is `formula`, over `rate`, `amount` and `now`. */
#define SCHEDULE(id, formula)                                                                      \
    static oprun_status id##_run(const oprun_call *call, oprun_error *error) {                     \
        progress now;                                                                              \
        OPRUN_TRY(read_progress(call, &now, error));                                               \
        double rate = oprun_load(call->inputs[0], 0);                                              \
        double amount = call->attrs[ATTR_AMOUNT].real;                                             \
        oprun_store(call->outputs[0], 0, formula);                                                 \
        return OPRUN_OK;                                                                           \
    }                                                                                              \
    const oprun_kernel id##_reference = {KIT_REFERENCE_KERNEL(#id), .run = id##_run}

SCHEDULE(warmup, blend(amount, 1, part_done(now)) * rate);
SCHEDULE(cosine, blend(rate, amount, half_wave(part_done(now))));
SCHEDULE(multiplicative, pow(amount, floor(fmax(now.elapsed, 0) / fmax(now.length, 1))) * rate);
SCHEDULE(swalr,
         blend(rate, amount,
               call->attrs[ATTR_ANNEAL].integer == ANNEAL_LINEAR ? part_done(now)
                                                                 : half_wave(part_done(now))));

static oprun_status piecewise_run(const oprun_call *call, oprun_error *error) {
    const oprun_value *boundaries = &call->attrs[ATTR_BOUNDARIES];
    int64_t time = call->clock->step;
    if (call->attrs[ATTR_UNIT].integer == UNIT_EPOCHS) {
        OPRUN_TRY(need_epochs(call, error));
        time /= call->clock->steps_per_epoch;
    }
    int64_t piece = 0;
    while (piece < boundaries->count && time >= boundaries->integers[piece]) {
        piece++;
    }
    oprun_store(call->outputs[0], 0, call->attrs[ATTR_VALUES].reals[piece]);
    return OPRUN_OK;
}

const oprun_kernel piecewise_reference = {KIT_REFERENCE_KERNEL("piecewise"), .run = piecewise_run};
