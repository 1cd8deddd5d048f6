"""Five torchvision models, from both of PyTorch's exporters, against ONNX Runtime and PyTorch.

Each is exported at batch 1 and 2. It is run as it stands, for outputs and the input's gradient,
and with --free-batch on three images. Exporting takes minutes; --cache keeps the files.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

try:
    import numpy as np
    import onnxruntime
    import onnxscript  # noqa: F401 (the dynamo exporter needs it)
    import torch
    import torchvision
except ImportError as missing:
    print(f"SKIP {Path(__file__).name}: {missing}")
    sys.exit(0)

OUTPUT_LIMIT = 5e-4
# In the deep ReLU networks, rounding flips units that are near 0, in PyTorch's own f32 too.
GRADIENT_LIMITS = {
    "mobilenet_v3_small": 1e-3,
    "efficientnet_b0": 1e-3,
    "resnet50": 5e-2,
    "vit_b_32": 1e-3,
    "densenet121": 5e-2,
}
EXPORTS = [(exporter, batch) for batch in (2, 1) for exporter in ("script", "dynamo")]


def make_network(name):
    """Fresh statistics and zero heads would let activations vanish, and hide any error."""
    torch.manual_seed(0)
    network = torchvision.models.get_model(name)
    with torch.no_grad():
        for parameter in network.parameters():
            if not parameter.any():
                parameter.normal_(std=0.02)
        norms = [part for part in network.modules() if isinstance(part, torch.nn.BatchNorm2d)]
        network.eval()
        for norm in norms:
            norm.momentum = None
            norm.train()
        if norms:
            network(torch.randn(8, 3, 224, 224))
    return network.eval()


def gradient(network, images):
    images = images.clone().requires_grad_()
    return torch.autograd.grad(network(images).sum(), images)[0].numpy()


def prepare(name, folder):
    if (folder / f"{name}.npz").exists():
        return
    network = make_network(name)
    images = torch.randn(3, 3, 224, 224)
    for exporter, batch in EXPORTS:
        torch.onnx.export(
            network,
            (images[:batch],),
            folder / f"{name}.{exporter}.{batch}.onnx",
            input_names=["x"],
            output_names=["y"],
            dynamo=exporter == "dynamo",
            verbose=False,
        )
    network.requires_grad_(False)
    single = gradient(network, images)
    double = gradient(network.double(), images.double())
    np.savez(folder / f"{name}.npz", images=images.numpy(), single=single, double=double)


def distance(actual, expected):
    assert actual.shape == expected.shape, (actual.shape, expected.shape)
    return float(np.linalg.norm(actual - expected) / np.linalg.norm(expected))


def run_oprun(program, path, images, *flags):
    with tempfile.TemporaryDirectory() as out:
        np.save(f"{out}/images.npy", images)
        command = [program, path, "--feed", f"x={out}/images.npy", "--grad", "x", "--out", out]
        subprocess.run([*command, *flags], check=True)
        return np.load(f"{out}/y.npy"), np.load(f"{out}/x.grad.npy")


def run_onnxruntime(path, images, batch):
    """Repeats images to fill the last batch, since the file takes only its own size."""
    session = onnxruntime.InferenceSession(path)
    filled = np.concatenate([images, images])
    starts = range(0, len(images), batch)
    parts = [session.run(None, {"x": filled[start : start + batch]})[0] for start in starts]
    return np.concatenate(parts)[: len(images)]


def check(program, name, folder):
    known = np.load(folder / f"{name}.npz")
    images, double = known["images"], known["double"]
    print(f"{name}: PyTorch's f32 gradient is off by {distance(known['single'], double):.1e}")
    passed = True
    for exporter, batch in EXPORTS:
        path = folder / f"{name}.{exporter}.{batch}.onnx"
        expected = run_onnxruntime(path, images, batch)
        for rows, flags in (batch, []), (len(images), ["--free-batch"]):
            y, dx = run_oprun(program, path, images[:rows], *flags)
            errors = distance(y, expected[:rows]), distance(dx, double[:rows])
            is_close = errors[0] <= OUTPUT_LIMIT and errors[1] <= GRADIENT_LIMITS[name]
            passed &= is_close
            print(
                f"  {exporter} at batch {batch}, run at {rows}: output {errors[0]:.1e},"
                f" gradient {errors[1]:.1e}{'' if is_close else '  FAILED'}",
                flush=True,
            )
    return passed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("oprun")
    parser.add_argument("--cache", type=Path, help="an existing folder in which to keep exports")
    parser.add_argument("--only", choices=GRADIENT_LIMITS, action="append")
    given = parser.parse_args()
    passed = True
    with tempfile.TemporaryDirectory() as scratch:
        folder = given.cache or Path(scratch)
        for name in given.only or GRADIENT_LIMITS:
            prepare(name, folder)
            passed &= check(given.oprun, name, folder)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
