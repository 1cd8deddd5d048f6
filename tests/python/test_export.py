"""Exported models must pass ONNX's checker, and give oprun's results in ONNX Runtime.

Usage: test_export.py BUILD/oprun
"""

import subprocess
import sys
import tempfile
from pathlib import Path

try:
    import numpy as np
    import onnx
    import onnxruntime
    from safetensors.numpy import load_file
except ImportError as missing:
    print(f"SKIP tests/python/test_export.py needs {missing.name}")
    sys.exit(0)

ROOT = Path(__file__).resolve().parents[2]
OPRUN = Path(sys.argv[1]).resolve()
RANDOM = np.random.default_rng(0)


def oprun(folder, *arguments):
    done = subprocess.run(
        [OPRUN, *arguments], cwd=folder, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr


def export(folder, source, *options):
    path = folder / "model.onnx"
    oprun(folder, "export", source, "-o", path, *options)
    onnx.checker.check_model(path, full_check=True)
    return onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])


def invent(session, batch, scale=1):
    """Any symbol other than the batch gets a size of its own."""
    feeds = {}
    for port in session.get_inputs():
        sizes = [batch if size == "batch" else size for size in port.shape]
        shape = [size if isinstance(size, int) else 2 * batch + 5 for size in sizes]
        if port.type == "tensor(int64)":
            feeds[port.name] = (np.arange(np.prod(shape)).reshape(shape) * 2 + 1) % 5
        else:
            feeds[port.name] = RANDOM.uniform(-scale, scale, shape).astype(np.float32)
    return feeds


def compare(folder, session, feeds, source, *options):
    """Gives ONNX Runtime's outputs, which must be those of `oprun SOURCE`."""
    for name, value in feeds.items():
        np.save(folder / f"{name}.npy", value)
    words = [word for name in feeds for word in ("--feed", f"{name}={name}.npy")]
    oprun(folder, source, *options, *words, "--out", "results")
    results = session.run(None, feeds)
    for port, actual in zip(session.get_outputs(), results, strict=True):
        expected = np.load(folder / "results" / f"{port.name}.npy")
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), port.name
        for declared, size in zip(port.shape, actual.shape, strict=True):
            assert declared == size or not isinstance(declared, int), port.name
        if expected.dtype.kind == "f":
            bound = 1e-5 * np.abs(expected).max()
            np.testing.assert_allclose(actual, expected, 1e-5, bound, err_msg=port.name)
        else:
            np.testing.assert_array_equal(actual, expected, err_msg=port.name)
    return results


def ports(entries):
    return [(port.name, port.shape) for port in entries]


def train(folder, name, *lines):
    """The bundled graph with more lines, after a few steps that are averaged."""
    text = (ROOT / "graphs" / f"{name}.graph").read_text()
    kept = [line for line in text.splitlines() if not line.startswith("average ")]
    (folder / "net.graph").write_text("\n".join([*kept, *lines, "average swa(), every=2\n"]))
    oprun(folder, "net.graph", "--steps", "7", "--set", "batch=16", "--out", "run")
    return "run/checkpoint.bin"


def check_weights(folder, checkpoint, options):
    oprun(folder, "export", checkpoint, "-o", "weights.safetensors", *options)
    stored = load_file(folder / checkpoint)
    weights = load_file(folder / "weights.safetensors")
    assert set(weights) == {name for name in stored if "/" not in name}
    for name, value in weights.items():
        np.testing.assert_array_equal(value, stored["swa/average/" * len(options) + name])


def check_multitask(folder):
    checkpoint = train(folder, "multitask")
    for options in [], ["--averaged"]:
        session = export(folder, checkpoint, *options)
        assert ports(session.get_inputs()) == [("image", ["batch", 1, 28, 28])]
        assert ports(session.get_outputs()) == [
            ("logits", ["batch", 10]),
            ("group_logits", ["batch", 3]),
        ]
        for batch in 1, 5:
            compare(folder, session, invent(session, batch, 255), checkpoint, *options)
        check_weights(folder, checkpoint, options)


def check_ranknet(folder):
    checkpoint = train(folder, "ranknet", "output left_score, right_score, loss")
    for options in [], ["--averaged"]:
        whole = export(folder, checkpoint, *options)
        tower = export(folder, checkpoint, *options, "--inputs=left", "--outputs=left_score")
        assert ports(tower.get_inputs()) == [("left", ["batch", 46])]
        for batch in 1, 5:
            feeds = invent(whole, batch)
            results = compare(folder, whole, feeds, checkpoint, *options)
            np.testing.assert_allclose(tower.run(None, {"left": feeds["left"]})[0], results[1])
        check_weights(folder, checkpoint, options)


def check_every_op(folder):
    for source in sorted((ROOT / "tests" / "export").glob("*.graph")):
        session = export(folder, source, "--seed", "3")
        for batch in 2, 5:
            compare(folder, session, invent(session, batch), source, "--seed", "3")


def random_window():
    """A convolution or pooling that fits axes of 7 or more."""
    kernel, stride = RANDOM.integers(1, 4, 2), RANDOM.integers(1, 5, 2)
    op = RANDOM.choice(["conv", "max_pool", "max_pool_indices", "avg_pool"])
    # The overhang of a dilated window can need wider pads than ONNX Runtime takes.
    dilation = RANDOM.integers(1, 2 if op == "max_pool_indices" else 3, 2)
    words = [f"stride={stride.tolist()}", f"dilation={dilation.tolist()}"]
    if RANDOM.random() < 0.3:
        words.append(f'auto_pad="{RANDOM.choice(["same_upper", "same_lower"])}"')
    else:
        words.append(f"pad={RANDOM.integers(0, np.tile(kernel, 2)).tolist()}")
    if op == "conv":
        words.append(f"weight=slice(slice(weight, 2, 0, {kernel[0]}), 3, 0, {kernel[1]})")
    else:
        words += [f"kernel={kernel.tolist()}", f"ceil_mode={RANDOM.choice(['true', 'false'])}"]
    if op == "avg_pool":
        words.append(f"count_pad={RANDOM.choice(['true', 'false'])}")
    return f"{op}(x, {', '.join(words)})"


def check_windows(folder):
    lines = ["input x f32[batch, 2, 7, 8]", "param weight f32[3, 2, 3, 3] = normal()"]
    lines += [f"output y{i} = {random_window()}" for i in range(200)]
    (folder / "net.graph").write_text("\n".join(lines))
    session = export(folder, "net.graph")
    compare(folder, session, invent(session, 2), "net.graph")


for check in check_every_op, check_windows, check_multitask, check_ranknet:
    with tempfile.TemporaryDirectory() as scratch:
        check(Path(scratch))
