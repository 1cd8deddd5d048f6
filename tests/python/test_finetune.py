"""graphs/finetune.graph against the same recipe in PyTorch, and its export in ONNX Runtime.

Usage: test_finetune.py BUILD/oprun [FOLDER]

Fine-tunes timm/resnet18.a1_in1k, which it downloads, on Fashion-MNIST as PNG files. It takes a few
minutes. FOLDER keeps the files.
"""

import gzip
import json
import subprocess
import sys
import tempfile
from pathlib import Path

try:
    import numpy as np
    import onnxruntime
    import timm
    import torch
    from PIL import Image
    from torch.fx.experimental.optimization import fuse
    from torchvision import datasets, transforms
except ImportError as missing:
    print(f"SKIP fine-tuning ResNet-18 needs {missing.name}")
    sys.exit(0)

GRAPH = Path(__file__).resolve().parents[2] / "graphs" / "finetune.graph"
DATA = Path("/usr/share/datasets/fashion-mnist")
ROWS, SIZE, BATCH, EPOCHS = 4000, 64, 32, 2
RECIPES = {"head": ("trunk.*", 1e-3), "all": ("", 1e-4)}


def oprun(*arguments):
    done = subprocess.run([sys.argv[1], *arguments], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr


def read_idx(name, offset):
    return np.frombuffer(gzip.decompress((DATA / name).read_bytes()), np.uint8, offset=offset)


def write_split(prefix, folder):
    """Writes the PNG files, and gives them back as torchvision reads them."""
    images = read_idx(f"{prefix}-images-idx3-ubyte.gz", 16).reshape(-1, 28, 28)
    for index, label in enumerate(read_idx(f"{prefix}-labels-idx1-ubyte.gz", 8)[:ROWS]):
        (folder / str(label)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(images[index]).save(folder / str(label) / f"{index:05}.png")
    normalise = transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    prepare = transforms.Compose([transforms.Resize(SIZE), transforms.ToTensor(), normalise])
    rows = list(datasets.ImageFolder(folder, prepare))
    return torch.stack([image for image, _ in rows]), torch.tensor([label for _, label in rows])


def torch_accuracy(train, test, frozen, rate):
    """The exporter folds batch normalization into the convolutions, so this does too."""
    torch.manual_seed(0)
    trunk = fuse(timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0).eval())
    network = torch.nn.Sequential(trunk.requires_grad_(not frozen), torch.nn.Linear(512, 10))
    optimizer = torch.optim.Adam([p for p in network.parameters() if p.requires_grad], rate)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, EPOCHS * ROWS // BATCH)
    for _ in range(EPOCHS):
        for rows in torch.randperm(ROWS).split(BATCH):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(network(train[0][rows]), train[1][rows]).backward()
            optimizer.step()
            schedule.step()
    with torch.no_grad():
        logits = torch.cat([network(images) for images in test[0].split(BATCH)])
    return (logits.argmax(1) == test[1]).float().mean().item()


def oprun_accuracy(folder, run, frozen, rate):
    options = {"model": folder / "resnet18.onnx", "cut": "mean", "size": SIZE, "frozen": frozen}
    options |= {"train": folder / "train", "test": folder / "test", "rate": rate}
    options |= {"batch": BATCH, "epochs": EPOCHS}
    oprun(GRAPH, "--out", run, *(f"--set={name}={value}" for name, value in options.items()))
    last = json.loads((run / "metrics.jsonl").read_text().splitlines()[-1])
    assert last["split"] == "test"
    return last["accuracy"]


def export_error(run, images):
    np.save(run / "images.npy", images)
    oprun(run / "checkpoint.bin", "--feed", f"image={run}/images.npy", "--out", run / "fed")
    oprun("export", run / "checkpoint.bin", "-o", run / "tuned.onnx")
    ours = np.load(run / "fed" / "logits.npy")
    (theirs,) = onnxruntime.InferenceSession(run / "tuned.onnx").run(None, {"image": images})
    assert (ours.argmax(1) == theirs.argmax(1)).all()
    return np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)


def main(folder):
    train, test = write_split("train", folder / "train"), write_split("t10k", folder / "test")
    pretrained = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    example = (torch.zeros(1, 3, 224, 224),)
    torch.onnx.export(pretrained, example, folder / "resnet18.onnx", verbose=False)
    for name, recipe in RECIPES.items():
        ours = oprun_accuracy(folder, folder / name, *recipe)
        theirs = torch_accuracy(train, test, *recipe)
        error = export_error(folder / name, test[0][::8].numpy())
        print(f"{name}: oprun {ours:.4f}, PyTorch {theirs:.4f}; ONNX Runtime off by {error:.1e}")
        assert abs(ours - theirs) <= 0.02 and error < 5e-4


with tempfile.TemporaryDirectory() as scratch:
    main(Path(sys.argv[2] if len(sys.argv) > 2 else scratch))
