/* What all metrics share: an f32 mean, an f64 count of what it is the mean of, and no gradient. */
#ifndef METRIC_H
#define METRIC_H

#include "kit/isa.h"
#include "kit/rules.h"

#define METRIC_SCORES(port)                                                                        \
    { .name = (port), .types = OPRUN_FLOATS, .flags = OPRUN_PORT_NO_GRADIENT }
#define METRIC_LABELS(port)                                                                        \
    { .name = (port), .types = OPRUN_FLOATS | OPRUN_INTEGERS, .flags = OPRUN_PORT_NO_GRADIENT }
#define METRIC_OUTPUTS(port)                                                                       \
    OPRUN_PORTS({.name = (port), .flags = OPRUN_PORT_NO_GRADIENT},                                 \
                {.name = "count", .flags = OPRUN_PORT_COUNT | OPRUN_PORT_NO_GRADIENT})

static inline void metric_shape(oprun_tensor *const *outputs) {
    outputs[0]->type = OPRUN_F32;
    outputs[1]->type = OPRUN_F64;
}

static inline void metric_store(const oprun_call *call, double sum, int64_t count) {
    oprun_store(call->outputs[0], 0, count > 0 ? sum / (double)count : 0);
    oprun_store(call->outputs[1], 0, (double)count);
}

#endif
