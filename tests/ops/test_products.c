/* conv and fc: the fast kernels against the reference, at sizes that fixtures cannot hold. */
#include "harness/harness.h"

typedef struct axis_sizes {
    int input, taps, stride, dilation, pad_begin, pad_end;
} axis_sizes;

typedef struct conv_sizes {
    int images, groups, in_channels, out_channels; /* the channels of one group */
    axis_sizes height, width;
} conv_sizes;

/* The bias is asked for by `has_bias`; a random upstream gradient completes the job. */
static op_job layer_job(const char *op, const char *attrs, const char *x, const char *weight,
                        const char *y, bool has_bias, uint64_t *seed) {
    op_job job = {.op = op, .attrs = attrs, .gradients = has_bias ? 7 : 3};
    job.label = text_of("%s by %s %s", x, weight, attrs ? attrs : "");
    job.inputs[0] = tensor_random(x, -1, 1, seed);
    job.inputs[1] = tensor_random(weight, -1, 1, seed);
    if (has_bias) {
        job.inputs[2] = tensor_random(text_of("f32[%d]", (int)job.inputs[1]->dims[0]), -1, 1, seed);
    }
    job.upstream = tensor_random(y, -1, 1, seed);
    return job;
}

static int output_size(axis_sizes axis) {
    int padded = axis.input + axis.pad_begin + axis.pad_end;
    return (padded - (axis.taps - 1) * axis.dilation - 1) / axis.stride + 1;
}

static op_job conv_job(conv_sizes sizes, uint64_t *seed) {
    axis_sizes h = sizes.height;
    axis_sizes w = sizes.width;
    int outputs = sizes.groups * sizes.out_channels;
    return layer_job(
        "conv",
        text_of("{'stride': [%d,%d], 'dilation': [%d,%d], 'pad': [%d,%d,%d,%d], 'groups': %d}",
                h.stride, w.stride, h.dilation, w.dilation, h.pad_begin, w.pad_begin, h.pad_end,
                w.pad_end, sizes.groups),
        text_of("f32[%d,%d,%d,%d]", sizes.images, sizes.groups * sizes.in_channels, h.input,
                w.input),
        text_of("f32[%d,%d,%d,%d]", outputs, sizes.in_channels, h.taps, w.taps),
        text_of("f32[%d,%d,%d,%d]", sizes.images, outputs, output_size(h), output_size(w)),
        random_between(seed, 0, 1), seed);
}

static op_job fc_job(int rows, int in, int out, uint64_t *seed) {
    return layer_job("fc", NULL, text_of("f32[%d,%d]", rows, in), text_of("f32[%d,%d]", out, in),
                     text_of("f32[%d,%d]", rows, out), random_between(seed, 0, 1), seed);
}

/* Mostly small, and otherwise next to a multiple of a vector's width. */
static int random_channels(uint64_t *seed) {
    if (random_between(seed, 0, 2) > 0) {
        return (int)random_between(seed, 1, 9);
    }
    return (int)(16 * random_between(seed, 1, 4) + random_between(seed, -1, 1));
}

static axis_sizes random_axis(uint64_t *seed) {
    axis_sizes axis;
    axis.taps = (int)random_between(seed, 1, 4);
    axis.stride = (int)random_between(seed, 1, random_between(seed, 1, 4));
    axis.dilation = (int)random_between(seed, 1, random_between(seed, 1, 4));
    axis.pad_begin = (int)random_between(seed, 0, random_between(seed, 0, 4));
    axis.pad_end = (int)random_between(seed, 0, random_between(seed, 0, 4));
    int least = (axis.taps - 1) * axis.dilation + 1 - axis.pad_begin - axis.pad_end;
    axis.input = (least > 1 ? least : 1) + (int)random_between(seed, 0, 6);
    return axis;
}

static op_job random_conv_job(uint64_t *seed) {
    conv_sizes sizes;
    sizes.images = (int)random_between(seed, 1, 3);
    sizes.groups = (int)random_between(seed, 1, random_between(seed, 1, 3));
    sizes.in_channels = random_channels(seed);
    sizes.out_channels = random_channels(seed);
    sizes.height = random_axis(seed);
    sizes.width = random_axis(seed);
    return conv_job(sizes, seed);
}

static op_job random_fc_job(uint64_t *seed) {
    int rows = (int)random_between(seed, 1, 20);
    int in = random_channels(seed);
    return fc_job(rows, in, random_channels(seed), seed);
}

/* The harness fills outputs, workspace and scratch with NaN before each node, so agreement also
 * shows that a product never reads what it is to overwrite. */
static void assert_fast_and_repeatable(const op_job *job) {
    assert_variants_agree(job, 2e-4);
    op_result one = op_run(job, OP_FAST);
    const char *kernel = strstr(one.kernels, " conv:narrow ") ? "narrow" : "fast";
    ASSERT_CONTAINS(one.kernels, text_of(" %s:%s ", job->op, kernel));
    ASSERT_CONTAINS(one.kernels, text_of(" %s_grad_input:%s ", job->op, kernel));
    ASSERT_CONTAINS(one.kernels, text_of(" %s_grad_weight:%s ", job->op, kernel));
    for (int threads = 2; threads <= 8; threads *= 4) {
        op_result many = op_run(job, &(op_variant){.threads = threads});
        assert_same_bits(many.outputs[0], one.outputs[0], "y");
        for (int input = 0; input < 3 && job->inputs[input]; input++) {
            assert_same_bits(many.gradients[input], one.gradients[input], "a gradient");
        }
    }
}

START_TEST(random_layers_match_the_reference) {
    uint64_t seed = 1;
    for (int round = 0; round < 160; round++) {
        op_job job = round % 4 == 0 ? random_fc_job(&seed) : random_conv_job(&seed);
        assert_fast_and_repeatable(&job);
    }
}
END_TEST

#define SAME(size, taps, stride)                                                                   \
    { size, taps, stride, 1, (taps) / 2, (taps) / 2 }

/* Each is cut into several pieces in some way that small layers are not. */
static const conv_sizes large_convs[] = {
    {45, 1, 1, 32, SAME(12, 3, 1), SAME(12, 3, 1)},  /* boxes of images; parts of the pixels */
    {2, 1, 3, 17, SAME(61, 7, 2), SAME(58, 7, 2)},   /* boxes of rows; phases of a stride */
    {1, 1, 7, 9, SAME(2, 3, 1), SAME(2500, 3, 2)},   /* boxes within a row */
    {3, 1, 18, 20, SAME(31, 1, 1), SAME(29, 1, 1)},  /* boxes across images */
    {1, 1, 470, 66, SAME(2, 3, 1), SAME(3, 3, 1)},   /* passes over x; blocks of its channels */
    {1, 1, 66, 470, SAME(3, 3, 2), SAME(4, 3, 2)},   /* passes over dy; blocks of its channels */
    {1, 1, 1100, 130, SAME(3, 1, 2), SAME(3, 1, 2)}, /* both, pointwise */
    {2, 1, 530, 125, SAME(3, 1, 2), SAME(4, 1, 2)},  /* a copy of x */
    {1, 1, 128, 17, SAME(3, 3, 1), SAME(2, 3, 1)},   /* unused levels in the packed weights */
    {2, 2, 70, 300, SAME(1, 1, 1), SAME(5, 1, 1)},   /* tasks that span groups */
    {2, 70, 1, 1, SAME(30, 3, 1), SAME(14, 3, 1)},   /* depthwise */
    {9, 33, 4, 4, SAME(11, 3, 2), SAME(20, 1, 1)},   /* narrow groups, in slabs */
    {34, 17, 1, 1, SAME(21, 1, 1), SAME(20, 2, 1)},  /* narrow groups, in runs of boxes */
    {1, 1, 2, 3, SAME(1, 1, 1), SAME(400, 700, 3)},  /* more taps than a block has rows */
};

START_TEST(large_convolutions_match_the_reference) {
    uint64_t seed = 2;
    op_job job = conv_job(large_convs[_i], &seed);
    assert_fast_and_repeatable(&job);
}
END_TEST

/* Rows, inputs and outputs; each of them is the depth in one direction. */
static const int large_fcs[][3] = {
    {9, 1700, 70}, {3, 900, 131}, {1700, 20, 33}, {7, 65, 1100}, {130, 128, 64}, {5, 4200, 64},
};

/* y0 = relu(fc(relu(x0), x1, x2)), with as many rows as the dot products take, a few strips, and a
 * depth that is split in either direction. */
static const int rectified_fcs[][3] = {{3, 37, 21}, {50, 70, 131}, {7, 801, 19}, {7, 19, 801}};

START_TEST(relus_around_fc_fuse_and_keep_the_bits) {
    uint64_t seed = 3;
    op_job job = fc_job(rectified_fcs[_i][0], rectified_fcs[_i][1], rectified_fcs[_i][2], &seed);
    job.op = NULL;
    job.nodes = text_of("[{'op': 'relu', 'inputs': ['x0'], 'outputs': ['r']},"
                        " {'op': 'fc', 'inputs': ['r', 'x1'%s], 'outputs': ['z']},"
                        " {'op': 'relu', 'inputs': ['z'], 'outputs': ['y0']}]",
                        job.inputs[2] ? ", 'x2'" : "");
    oprun_store(job.inputs[0], 1, NAN);
    EACH_VARIANT (variant) {
        op_variant unfused = *variant;
        unfused.unfused = true;
        op_variant threaded = *variant;
        threaded.threads = 3;
        op_result apart = op_run(&job, &unfused);
        op_result fused = op_run(&job, &threaded);
        ck_assert(isnan(oprun_load(fused.outputs[0], 0)));
        assert_same_bits(fused.outputs[0], apart.outputs[0], "y");
        assert_same_bits(fused.gradients[0], apart.gradients[0], "dx");
    }
    const char *kernels = op_run(&job, OP_FAST).kernels;
    ASSERT_CONTAINS(kernels, " fc_relu:fast ");
    ASSERT_CONTAINS(kernels, " relu_fc_grad_input:fast ");

    op_job wide = op_widened(&job);
    op_result fused = op_run(&wide, OP_FAST);
    op_result apart = op_run(&wide, OP_REFERENCE);
    ASSERT_CONTAINS(fused.kernels, " fc_relu:reference ");
    assert_same_bits(fused.outputs[0], apart.outputs[0], "y in f64");
    assert_same_bits(fused.gradients[0], apart.gradients[0], "dx in f64");
}
END_TEST

START_TEST(large_fc_layers_match_the_reference) {
    uint64_t seed = 3;
    op_job job = fc_job(large_fcs[_i][0], large_fcs[_i][1], large_fcs[_i][2], &seed);
    assert_fast_and_repeatable(&job);
}
END_TEST

START_TEST(nan_and_inf_reach_only_what_they_touch) {
    uint64_t seed = 4;
    for (int round = 0; round < 72; round++) {
        op_job job = round % 4 == 0 ? random_fc_job(&seed) : random_conv_job(&seed);
        const oprun_tensor *victim = round % 3 == 2 ? job.upstream : job.inputs[round % 3];
        oprun_store(victim, random_between(&seed, 0, oprun_count(victim) - 1),
                    round < 36 ? NAN : INFINITY);
        assert_variants_agree(&job, 2e-4);
    }
}
END_TEST

/* The channels of a group, in and out: every way in which groups share or span vectors. */
static const int narrow_groups[][2] = {
    {1, 1}, {1, 1}, {1, 2}, {3, 2}, {1, 7}, {4, 4}, {8, 8}, {4, 8}, {12, 4}, {16, 16}, {8, 24},
};

START_TEST(narrow_groups_match_the_reference) {
    uint64_t seed = 5;
    for (int round = 0; round < 66; round++) {
        const int *channels = narrow_groups[round % (sizeof narrow_groups / sizeof *narrow_groups)];
        conv_sizes sizes = {.in_channels = channels[0], .out_channels = channels[1]};
        sizes.images = (int)random_between(&seed, 1, 2);
        sizes.groups = (int)random_between(&seed, 2, 2 + 150 / (channels[0] * channels[1]));
        sizes.height = random_axis(&seed);
        sizes.width = random_axis(&seed);
        op_job job = conv_job(sizes, &seed);
        /* A bad value must stay out of the groups with which it shares a vector. */
        const oprun_tensor *victim = round % 3 == 2 ? job.upstream : job.inputs[round % 3];
        oprun_store(victim, random_between(&seed, 0, oprun_count(victim) - 1), INFINITY);
        assert_variants_agree(&job, 2e-4);
    }
}
END_TEST

START_TEST(padding_does_not_multiply_an_infinite_weight) {
    op_job job = {.op = "conv",
                  .attrs = "{'pad': 1}",
                  .inputs = {TENSOR("f32[1,1,3]", 1, 2, 3), TENSOR("f32[1,1,3]", INFINITY, 1, 1)}};
    EACH_VARIANT (variant) {
        assert_close(op_run(&job, variant).outputs[0], TENSOR("f32[1,1,3]", 3, INFINITY, INFINITY),
                     0, 0, "y");
    }
}
END_TEST

START_TEST(extreme_attributes_work) {
    op_job job = {.op = "conv",
                  .inputs = {TENSOR("f32[1,1,2,2]", 1, 2, 3, 4), TENSOR("f32[1,1,2,1]", 5, 7)},
                  .gradients = 3};
    EACH_VARIANT (variant) {
        job.attrs = "{'stride': 2147483647}";
        assert_close(op_run(&job, variant).outputs[0], TENSOR("f32[1,1,1,1]", 26), 0, 0, "y");
        job.attrs = "{'dilation': 2147483647, 'pad': [2147483647, 0, 0, 0]}";
        op_result result = op_run(&job, variant);
        assert_close(result.outputs[0], TENSOR("f32[1,1,2,2]", 7, 14, 21, 28), 0, 0, "y");
        assert_close(result.gradients[0], TENSOR("f32[1,1,2,2]", 7), 0, 0, "dx");
        assert_close(result.gradients[1], TENSOR("f32[1,1,2,1]", 0, 10), 0, 0, "dweight");
    }
}
END_TEST

static const struct {
    const char *op, *attrs, *inputs[3], *message;
} refusals[] = {
    {"conv", NULL, {"f32[2,3]", "f32[4,3]"}, "x is f32[2,3]"},
    {"conv", NULL, {"f32[1,3,5,5]", "f32[4,3,3]"}, "weight is f32[4,3,3]"},
    {"conv", NULL, {"f32[1,3,5]", "f64[4,3,3]"}, "weight is f64[4,3,3]"},
    {"conv", NULL, {"f32[1,3,5]", "f32[4,2,3]"}, "takes 2 input channels"},
    {"conv", NULL, {"f32[1,3,5]", "f32[4,3,0]"}, "must not be empty"},
    {"conv", NULL, {"f32[1,3,5]", "f32[4,3,6]"}, "a kernel of 6"},
    {"conv", NULL, {"f32[1,3,5]", "f32[4,3,3]", "f32[3]"}, "bias is f32[3]"},
    {"conv", "{'groups': 0}", {"f32[1,3,5]", "f32[4,3,3]"}, "groups is 0"},
    {"conv", "{'groups': 3}", {"f32[1,3,5]", "f32[4,1,3]"}, "4 output channels"},
    {"conv", "{'stride': 0}", {"f32[1,3,5]", "f32[4,3,3]"}, "stride is 0"},
    {"conv", "{'stride': []}", {"f32[1,3,5]", "f32[4,3,3]"}, "stride has 0 values"},
    {"conv", "{'pad': -1}", {"f32[1,3,5]", "f32[4,3,3]"}, "pad is -1"},
    {"conv", "{'pad': [1,1,1]}", {"f32[1,3,5,5]", "f32[4,3,3,3]"}, "pad has 3 values"},
    {"conv", "{'dilation': 3}", {"f32[1,3,5]", "f32[4,3,3]"}, "with dilation 3"},
    {"conv", "{'pad': 4611686018427387904}", {"f32[1,3,5]", "f32[4,3,3]"}, "4611686018427387904"},
    {"fc", NULL, {"f32[]", "f32[4,1]"}, "x is f32[]"},
    {"fc", NULL, {"f32[2,3]", "f32[3]"}, "weight is f32[3]"},
    {"fc", NULL, {"f32[2,3]", "f32[3,4]"}, "takes 4 features"},
    {"fc", NULL, {"f32[2,3]", "f32[4,3]", "f32[1,4]"}, "bias is f32[1,4]"},
    {"conv_grad_input", NULL, {"f32[1,3,5]", "f32[4,3,3]", "f32[1,4,2]"}, "dy is f32[1,4,2]"},
    {"fc_grad_weight", NULL, {"f32[2,3]", "f32[4,3]", "f32[1,4]"}, "dy is f32[1,4]"},
};

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

START_TEST(bad_layers_are_refused) {
    for (int i = 0; i < COUNT(refusals); i++) {
        op_job job = {.op = refusals[i].op, .attrs = refusals[i].attrs};
        for (int input = 0; input < 3 && refusals[i].inputs[input]; input++) {
            job.inputs[input] = tensor_new(refusals[i].inputs[input]);
        }
        assert_refused(&job, refusals[i].message);
    }
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("products");
    TCase *tests = tcase_create("products");
    tcase_set_timeout(tests, 300);
    tcase_add_test(tests, random_layers_match_the_reference);
    tcase_add_loop_test(tests, large_convolutions_match_the_reference, 0, COUNT(large_convs));
    tcase_add_loop_test(tests, large_fc_layers_match_the_reference, 0, COUNT(large_fcs));
    tcase_add_loop_test(tests, relus_around_fc_fuse_and_keep_the_bits, 0, COUNT(rectified_fcs));
    tcase_add_test(tests, nan_and_inf_reach_only_what_they_touch);
    tcase_add_test(tests, narrow_groups_match_the_reference);
    tcase_add_test(tests, padding_does_not_multiply_an_infinite_weight);
    tcase_add_test(tests, extreme_attributes_work);
    tcase_add_test(tests, bad_layers_are_refused);
    suite_add_tcase(suite, tests);
    return suite;
}
