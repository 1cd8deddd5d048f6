/* Reference kernels: one element at a time, in double. */
#include "layer_norm.h"

static row_statistics measure(const oprun_call *call, int64_t start, int64_t width) {
    double total = 0;
    for (int64_t column = 0; column < width; column++) {
        total += oprun_load(call->inputs[X], start + column);
    }
    double mean = total / (double)width;
    double squares = 0;
    for (int64_t column = 0; column < width; column++) {
        double distance = oprun_load(call->inputs[X], start + column) - mean;
        squares += distance * distance;
    }
    return (row_statistics){mean, 1 / sqrt(squares / (double)width + call->attrs[ATTR_EPS].real)};
}

static double normalized_at(const oprun_call *call, row_statistics row, int64_t index) {
    return (oprun_load(call->inputs[X], index) - row.mean) * row.inv_std;
}

static double weight_at(const oprun_call *call, int64_t column) {
    return call->inputs[WEIGHT] ? oprun_load(call->inputs[WEIGHT], column) : 1;
}

static oprun_status forward_run(const oprun_call *call, oprun_error *error) {
    (void)error;
    int64_t width = row_width(call->node);
    for (int64_t number = 0, rows = row_count(call->node); number < rows; number++) {
        row_statistics row = measure(call, number * width, width);
        for (int64_t column = 0; column < width; column++) {
            int64_t index = number * width + column;
            double bias = call->inputs[BIAS] ? oprun_load(call->inputs[BIAS], column) : 0;
            oprun_store(call->outputs[Y], index,
                        normalized_at(call, row, index) * weight_at(call, column) + bias);
        }
        store_wanted(call, MEAN, number, row.mean);
        store_wanted(call, INV_STD, number, row.inv_std);
    }
    return OPRUN_OK;
}

/* With pull = dy * weight, dx = inv_std * (pull - mean(pull) - normalized * mean(pull *
 * normalized)). Also adds the row's part of d_weight and then d_bias to `totals`. */
static void backward_row(const oprun_call *call, int64_t start, int64_t width, double *totals) {
    row_statistics row = measure(call, start, width);
    double pulls = 0;
    double products = 0;
    for (int64_t column = 0; column < width; column++) {
        double dy = oprun_load(call->inputs[DY], start + column);
        double normalized = normalized_at(call, row, start + column);
        pulls += dy * weight_at(call, column);
        products += dy * weight_at(call, column) * normalized;
        totals[column] += dy * normalized;
        totals[width + column] += dy;
    }
    for (int64_t column = 0; column < width; column++) {
        double pull = oprun_load(call->inputs[DY], start + column) * weight_at(call, column);
        double common =
            (pulls + normalized_at(call, row, start + column) * products) / (double)width;
        oprun_store(call->outputs[DX], start + column, row.inv_std * (pull - common));
    }
}

static bool backward_query(const oprun_node *node, oprun_needs *out_needs) {
    out_needs->workspace_bytes = 2 * (uint64_t)row_width(node) * sizeof(double);
    return true;
}

static oprun_status backward_run(const oprun_call *call, oprun_error *error) {
    (void)error;
    int64_t width = row_width(call->node);
    double *totals = call->workspace;
    for (int64_t index = 0; index < 2 * width; index++) {
        totals[index] = 0;
    }
    for (int64_t number = 0, rows = row_count(call->node); number < rows; number++) {
        backward_row(call, number * width, width, totals);
    }
    for (int64_t column = 0; column < width; column++) {
        store_wanted(call, D_WEIGHT, column, totals[column]);
        store_wanted(call, D_BIAS, column, totals[width + column]);
    }
    return OPRUN_OK;
}

const oprun_kernel forward_reference = {KIT_REFERENCE_KERNEL("layer_norm"), .run = forward_run};
const oprun_kernel backward_reference = {KIT_REFERENCE_KERNEL("layer_norm_grad"),
                                         .query = backward_query, .run = backward_run};
