#include "tests/cli/small.h"

/* Every kind of layer in multitask, with a short last batch and averaging, but quick to train. */
static const char small_graph[] =
    "include \"layers.graph\"\n"
    "option rate = 0.05\n"
    "input image f32[batch, 1, 12, 12]\n"
    "input label i64[batch]\n"
    "first = conv2d(image, 20, 3, pad=1, bias=false)\n"
    "norm = batch_norm(first)\n"
    "second = conv2d(max_pool(relu(norm), kernel=2), 24, 3)\n"
    "logits = linear(flatten(relu(second)), 4)\n"
    "loss = xent(logits, label)\n"
    "output logits\n"
    "metric accuracy = accuracy(logits, label)\n"
    "data train(image, label) = synthetic(rows=100, classes=[4])\n"
    "data test(image, label) = synthetic(rows=50, classes=[4], offset=100)\n"
    "option patience = 0\n"
    "option test_every = 0\n"
    "option best_is = \"auto\"\n"
    "train loss, batch=24, epochs=3, patience=patience, test_every=test_every, best_is=best_is\n"
    "optimizer sgd(rate, momentum=0.9, decay=1e-4)\n"
    "average swa(), start_epoch=1, every=2\n";

void build_small(void) {
    scratch_text("small.graph", small_graph);
    ASSERT_RUNS("oprun build small.graph -o small.bin");
}
