"""Write expected.safetensors: ten steps of the multitask network in PyTorch, with SWA.

Weights and data come from SplitMix64, which test_network.c repeats, and of a large tensor only a
sample is kept, so the file stays small. PyTorch runs in f64: the result then does not depend on the
machine, and all of the difference that the test sees is oprun's. The script prints how far
PyTorch's own f32 run lies from it, as a yardstick for the tolerances.
"""

import sys
from pathlib import Path

import numpy as np
import torch
from safetensors.numpy import save_file
from torch.optim import swa_utils

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parents[1] / "tools" / "bench"))
from networks import Multitask, fused_sgd  # noqa: E402

BATCH = 128
STEPS = 10
AVERAGED_STEPS = (6, 8, 10)
SAMPLES = 256

LAYERS = {
    "trunk.0.0": "stage1.conv",
    "trunk.0.1": "stage1.bn",
    "trunk.3.0": "stage2.conv",
    "trunk.3.1": "stage2.bn",
    "trunk.7": "hidden",
    "fine": "logits",
    "coarse": "group_logits",
}


def oprun_name(key):
    layer, _, part = key.rpartition(".")
    return f"{LAYERS[layer]}.{part}"


def random_reals(seed, count):
    """What random_real() in tests/support gives, `count` times."""
    bits = np.uint64(seed) + np.arange(1, count + 1, dtype=np.uint64) * 0x9E3779B97F4A7C15
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB
    return ((bits ^ bits >> 31) >> 11) * 2.0**-52 - 1


def make_batches(seed, count, dtype):
    """Noise, with a bright stripe whose place tells the class."""
    rows = count * BATCH
    labels = ((random_reals(seed, rows) + 1) * 5).astype(np.int64)
    images = ((random_reals(seed + 1, rows * 784) + 1) * 64).astype(np.int64).reshape(rows, 784)
    images += 127 * (np.arange(784) // 78 == labels[:, None])
    images = torch.from_numpy(images).reshape(rows, 1, 28, 28).to(dtype) / 255
    return list(zip(images.split(BATCH), torch.from_numpy(labels).split(BATCH), strict=True))


def make_network(dtype, record):
    """Records each weight's recipe as [seed, centre, spread, sizes...]."""
    network = Multitask()
    for seed, (key, weight) in enumerate(network.named_parameters(), start=100):
        is_gain = weight.dim() == 1 and key.endswith("weight")
        centre, spread = float(is_gain), weight[0].numel() ** -0.5 if weight.dim() > 1 else 0.1
        values = centre + spread * random_reals(seed, weight.numel())
        weight.data = torch.from_numpy(values).float().reshape(weight.shape)
        record[f"start/{oprun_name(key)}"] = np.array([seed, centre, spread, *weight.shape])
    return network.to(dtype)


def sample(tensor):
    """The stride is odd, so it does not fall into step with the channels."""
    return tensor.detach().flatten()[:: tensor.numel() // SAMPLES | 1].double().numpy().copy()


def train(dtype):
    record = {}
    network = make_network(dtype, record)
    optimizer = fused_sgd(network.parameters())
    averaged = swa_utils.AveragedModel(network)
    batches = make_batches(1, STEPS, dtype)
    losses = []
    for step, batch in enumerate(batches, start=1):
        optimizer.zero_grad()
        loss = network(*batch)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
        if step in AVERAGED_STEPS:
            averaged.update_parameters(network)
    swa_utils.update_bn([images for images, _ in batches], averaged.module.trunk)

    [test_batch] = make_batches(3, 1, dtype)
    record["loss/train"] = np.array(losses)
    for split, prefix, model in (
        ("test", "", network),
        ("test_swa", "swa/average/", averaged.module),
    ):
        record[f"loss/{split}"] = np.array([model.eval()(*test_batch).item()])
        for key, tensor in model.state_dict().items():
            record[f"end/{prefix}{oprun_name(key)}"] = sample(tensor)
    return record


exact = train(torch.float64)
for name, values in train(torch.float32).items():
    if not name.startswith("start/"):
        print(f"{name:56} f32 differs by {np.abs(values - exact[name]).max():.1e}")
kept = {name: x.astype(np.float32) if name.startswith("end/") else x for name, x in exact.items()}
save_file(kept, HERE / "expected.safetensors")
