#include "alias.h"

#include <stdlib.h>

oprun_status alias_build(double *weights, const int32_t *outcomes, int32_t count,
                         alias_bin **out_bins, oprun_error *error) {
    alias_bin *bins = malloc((size_t)count * sizeof *bins);
    int32_t *waiting = malloc((size_t)count * sizeof *waiting);
    if (!bins || !waiting) {
        free(bins);
        free(waiting);
        return oprun_fail(error, OPRUN_NO_MEMORY, "no memory to draw from %d nodes", count);
    }
    double sum = 0;
    for (int32_t index = 0; index < count; index++) {
        sum += weights[index];
    }
    /* Bins that are not full wait at the front, and those that overflow at the back. */
    int32_t light = 0;
    int32_t heavy = count;
    for (int32_t index = 0; index < count; index++) {
        weights[index] = weights[index] / sum * count;
        waiting[weights[index] < 1 ? light++ : --heavy] = index;
        bins[index] = (alias_bin){0, {outcomes[index], outcomes[index]}};
    }
    while (light > 0 && heavy < count) {
        int32_t taker = waiting[--light];
        int32_t giver = waiting[heavy];
        bins[taker].threshold = (uint32_t)(weights[taker] * 0x1p32);
        bins[taker].outcomes[1] = outcomes[giver];
        weights[giver] = (weights[giver] - 1) + weights[taker];
        if (weights[giver] < 1) {
            waiting[light++] = waiting[heavy++];
        }
    }
    free(waiting);
    *out_bins = bins;
    return OPRUN_OK;
}
