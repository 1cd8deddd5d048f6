/* Mean, sum or none. Sums are kept in double, so a mean is finite whenever its terms are. */
#include "losses.h"

static int64_t part_count(const oprun_node *node) {
    return kit_divide_up(oprun_count(node->inputs[X]), KIT_GRAIN);
}

bool losses_query_forward(const oprun_node *node, oprun_needs *out_needs) {
    out_needs->workspace_bytes = (uint64_t)part_count(node) * sizeof(double);
    return true;
}

static void forward_range(const oprun_call *call, int64_t first, int64_t end, void *context) {
    const losses_range *range = context;
    const oprun_tensor *each =
        losses_reduction(call->node) == REDUCTION_NONE ? call->outputs[0] : NULL;
    ((double *)call->workspace)[first / KIT_GRAIN] = (*range)(call, first, end, each);
    if (each) {
        oprun_wrote(call, 0, first, end - first);
    }
}

void losses_forward(const oprun_call *call, losses_range range) {
    int64_t count = oprun_count(call->inputs[X]);
    kit_for_ranges(call, count, KIT_GRAIN, forward_range, &range);
    double sum = 0;
    for (int64_t part = 0; part < part_count(call->node); part++) {
        sum += ((const double *)call->workspace)[part];
    }
    if (losses_reduction(call->node) == REDUCTION_SUM) {
        oprun_store(call->outputs[0], 0, sum);
    } else if (losses_reduction(call->node) == REDUCTION_MEAN) {
        oprun_store(call->outputs[0], 0, count > 0 ? sum / (double)count : 0);
    }
    oprun_store(call->outputs[1], 0, (double)count);
}

double losses_share(const oprun_call *call) {
    if (losses_reduction(call->node) != REDUCTION_MEAN) {
        return 1;
    }
    double count = oprun_load(call->inputs[COUNT], 0);
    return count != 0 ? 1 / count : 0;
}
