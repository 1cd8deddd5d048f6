"""Writes the ops' expected values with PyTorch, so that the tests need no PyTorch.

    python tests/ops/make_cases.py [FAMILY...]

Each module cases/FAMILY.py becomes fixtures/FAMILY.safetensors, which is committed. It defines
cases(), and is seeded by its name; case.py documents the fields:

    from case import Case, normal

    def cases():
        yield Case("bias", "fc", [normal(3, 5), normal(2, 5), normal(2)], F.linear)

test_op_fixtures finds every fixture by itself; `CK_RUN_CASE=FAMILY` selects one. It runs each case
on the reference kernels in f32 and f64 and in every variant of the fast ones, and checks the
gradients by finite differences too. Larger shapes belong in C tests over harness/harness.h.
"""

import importlib
import json
import math
import sys
import zlib
from pathlib import Path
from typing import Any

import torch
from case import Case, normal
from safetensors.torch import save

FOLDER = Path(__file__).parent
MAX_BYTES = 160_000
MODES = ["infer", "train", "refresh"]


class TensorStore:
    """Names tensors by number, and keeps equal ones once."""

    def __init__(self) -> None:
        self.tensors: dict[str, torch.Tensor] = {}
        self.names: dict[bytes, str] = {}

    def add(self, tensor: torch.Tensor | None) -> str | None:
        if tensor is None:
            return None
        tensor = tensor.detach().clone(memory_format=torch.contiguous_format)
        name = self.names.setdefault(save({"": tensor}), str(len(self.names)))
        self.tensors[name] = tensor
        return name


def follows_run(tensor: torch.Tensor | None) -> bool:
    return tensor is not None and tensor.dtype in (torch.float32, torch.float64)


def converted(tensor: Any, dtype: torch.dtype) -> Any:
    if tensor is None:
        return None
    return tensor.detach().to(dtype if follows_run(tensor) else tensor.dtype, copy=True)


def spelled(value: Any) -> Any:
    """An attribute as a graph file holds it."""
    if isinstance(value, list | tuple):
        return [spelled(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def evaluate(case: Case, store: TensorStore) -> dict[str, Any]:
    stored = [converted(tensor, torch.float32) for tensor in case.inputs]
    inputs = [converted(tensor, torch.float64) for tensor in stored]
    wanted = case.gradients
    if wanted is None:
        wanted = [index for index, tensor in enumerate(inputs) if follows_run(tensor)]
    for index in wanted:
        inputs[index].requires_grad_()

    result = case.function(*inputs)
    outputs = list(result) if isinstance(result, tuple) else [result]
    upstream = None
    gradients: list[torch.Tensor | None] = [None] * len(inputs)
    if wanted and outputs[0].requires_grad:
        upstream = (normal(*outputs[0].shape) if case.upstream is None else case.upstream).float()
        outputs[0].backward(upstream.to(outputs[0].dtype))
        for index in wanted:
            found = inputs[index].grad
            gradients[index] = torch.zeros_like(inputs[index]) if found is None else found
    return {
        "name": case.name,
        "op": case.op,
        "attrs": {name: spelled(value) for name, value in case.attrs.items()},
        "mode": MODES.index(case.mode),
        "inputs": [store.add(tensor) for tensor in stored],
        "outputs": [store.add(tensor) for tensor in outputs],
        "upstream": store.add(upstream),
        "gradients": [store.add(tensor) for tensor in gradients],
        "smooth": case.smooth,
        "slack": case.slack,
        "floor": case.floor,
    }


def write_family(family: str) -> None:
    torch.manual_seed(zlib.crc32(family.encode()))
    store = TensorStore()
    cases = [evaluate(case, store) for case in importlib.import_module(f"cases.{family}").cases()]
    data = save(store.tensors, {"cases": json.dumps(cases, separators=(",", ":"))})
    if len(data) > MAX_BYTES:
        sys.exit(f"{family}: {len(data)} bytes is over {MAX_BYTES}; shrink or split the family")
    (FOLDER / "fixtures" / f"{family}.safetensors").write_bytes(data)
    print(f"{family}: {len(cases)} cases, {len(data)} bytes")


def main() -> None:
    torch.set_num_threads(1)
    for family in sys.argv[1:] or sorted(path.stem for path in FOLDER.glob("cases/[!_]*.py")):
        write_family(family)


if __name__ == "__main__":
    main()
