/* The convolutions that are timed, their data, and their true results. */
#include "bench.h"

#include <math.h>
#include <stdlib.h>

/* Every distinct convolution of ResNet-50, named by its first use; then those of multitask. */
const layer layers[] = {
    {"stem", 16, 3, 64, 224, 7, 2},
    {"layer1.0.conv1", 16, 64, 64, 56, 1, 1},
    {"layer1.0.conv2", 16, 64, 64, 56, 3, 1},
    {"layer1.0.conv3", 16, 64, 256, 56, 1, 1},
    {"layer1.1.conv1", 16, 256, 64, 56, 1, 1},
    {"layer2.0.conv1", 16, 256, 128, 56, 1, 1},
    {"layer2.0.conv2", 16, 128, 128, 56, 3, 2},
    {"layer2.0.conv3", 16, 128, 512, 28, 1, 1},
    {"layer2.0.down", 16, 256, 512, 56, 1, 2},
    {"layer2.1.conv1", 16, 512, 128, 28, 1, 1},
    {"layer2.1.conv2", 16, 128, 128, 28, 3, 1},
    {"layer3.0.conv1", 16, 512, 256, 28, 1, 1},
    {"layer3.0.conv2", 16, 256, 256, 28, 3, 2},
    {"layer3.0.conv3", 16, 256, 1024, 14, 1, 1},
    {"layer3.0.down", 16, 512, 1024, 28, 1, 2},
    {"layer3.1.conv1", 16, 1024, 256, 14, 1, 1},
    {"layer3.1.conv2", 16, 256, 256, 14, 3, 1},
    {"layer4.0.conv1", 16, 1024, 512, 14, 1, 1},
    {"layer4.0.conv2", 16, 512, 512, 14, 3, 2},
    {"layer4.0.conv3", 16, 512, 2048, 7, 1, 1},
    {"layer4.0.down", 16, 1024, 2048, 14, 1, 2},
    {"layer4.1.conv1", 16, 2048, 512, 7, 1, 1},
    {"layer4.1.conv2", 16, 512, 512, 7, 3, 1},
    {"multitask1", 128, 1, 32, 28, 3, 1},
    {"multitask2", 128, 32, 64, 14, 3, 1},
    {0},
};

static oprun_tensor random_tensor(int32_t layout, int outer, int channels, int size) {
    oprun_tensor tensor = {.size = sizeof tensor,
                           .type = OPRUN_F32,
                           .layout = layout,
                           .rank = 4,
                           .dims = {outer, channels, size, size}};
    tensor.data = random_floats(oprun_count(&tensor));
    return tensor;
}

problem problem_create(layer conv, role result) {
    problem work = {.conv = conv, .result = result};
    work.tensors[ROLE_X] =
        random_tensor(OPRUN_CHANNELS_LAST, conv.images, conv.in_channels, conv.size);
    work.tensors[ROLE_Y] = random_tensor(OPRUN_CHANNELS_LAST, conv.images, conv.out_channels,
                                         layer_output_size(&conv));
    work.tensors[ROLE_WEIGHT] =
        random_tensor(OPRUN_PLAIN, conv.out_channels, conv.in_channels, conv.kernel);
    return work;
}

void problem_destroy(problem *work) {
    for (int index = 0; index < ROLES; index++) {
        free(work->tensors[index].data);
    }
}

/* Zero outside the tensor. */
static double element(const oprun_tensor *tensor, int outer, int channel, int row, int column) {
    int64_t size = tensor->dims[2];
    if (row < 0 || row >= size || column < 0 || column >= size) {
        return 0;
    }
    int64_t index = ((outer * tensor->dims[1] + channel) * size + row) * size + column;
    return ((const float *)tensor->data)[oprun_memory_index(tensor, index)];
}

static double true_element(const problem *work, int outer, int channel, int row, int column) {
    const oprun_tensor *x = &work->tensors[ROLE_X];
    const oprun_tensor *y = &work->tensors[ROLE_Y];
    const oprun_tensor *weight = &work->tensors[ROLE_WEIGHT];
    int stride = work->conv.stride;
    int pad = work->conv.kernel / 2;
    const oprun_tensor *walked = work->result == ROLE_WEIGHT ? y : weight;
    int size = (int)walked->dims[2];
    double sum = 0;
    for (int term = 0; term < walked->dims[work->result == ROLE_Y] * size * size; term++) {
        int level = term / size / size;
        int i = term / size % size;
        int j = term % size;
        if (work->result == ROLE_Y) {
            sum += element(weight, channel, level, i, j) *
                   element(x, outer, level, row * stride + i - pad, column * stride + j - pad);
        } else if (work->result == ROLE_WEIGHT) {
            sum += element(y, level, outer, i, j) *
                   element(x, level, channel, i * stride + row - pad, j * stride + column - pad);
        } else if ((row + pad - i) % stride == 0 && (column + pad - j) % stride == 0) {
            sum += element(weight, level, channel, i, j) *
                   element(y, outer, level, (row + pad - i) / stride, (column + pad - j) / stride);
        }
    }
    return sum;
}

double problem_error(const problem *work) {
    const oprun_tensor *result = &work->tensors[work->result];
    double errors = 0;
    double values = 0;
    unsigned short seed[3] = {0};
    for (int sample = 0; sample < 64; sample++) {
        int at[4];
        for (int axis = 0; axis < 4; axis++) {
            at[axis] = (int)(erand48(seed) * (double)result->dims[axis]);
        }
        double value = true_element(work, at[0], at[1], at[2], at[3]);
        errors += pow(element(result, at[0], at[1], at[2], at[3]) - value, 2);
        values += value * value;
    }
    return sqrt(errors / values);
}
