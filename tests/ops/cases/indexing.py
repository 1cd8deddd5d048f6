"""strided_slice, split, gather and pad. Where PyTorch has no such op, NumPy picks the indices."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from case import Case, integers, normal

LEAST, MOST = -(2**63), 2**63 - 1


def taken(x: torch.Tensor, picks: dict[int, Any]) -> torch.Tensor:
    for axis, indices in picks.items():
        x = x.index_select(axis, torch.tensor(list(indices), dtype=torch.int64))
    return x


def sliced(name: str, x: torch.Tensor, **attrs: list[int]) -> Case:
    count = len(attrs["starts"])
    axes, steps = attrs.get("axes", range(count)), attrs.get("steps", [1] * count)
    cuts = zip(axes, attrs["starts"], attrs["ends"], steps, strict=True)
    picks = {axis: range(x.shape[axis])[start:end:step] for axis, start, end, step in cuts}
    return Case(name, "strided_slice", [x], lambda x: taken(x, picks), attrs)


def slices() -> Iterator[Case]:
    x = normal(2, 3, 4, 5)
    yield sliced("first axes", x, starts=[1, -2], ends=[9, MOST])
    yield sliced("whole", x, starts=[LEAST], ends=[MOST])
    yield sliced("steps", x, starts=[0, 1], ends=[4, 5], axes=[2, -1], steps=[3, 2])
    yield sliced("backward", x, starts=[MOST, -2], ends=[LEAST, 0], axes=[1, 3], steps=[-1, -2])
    yield sliced("huge steps", x, starts=[1, 2], ends=[MOST, LEAST], steps=[MOST, LEAST])
    yield sliced("crossed", x, starts=[1], ends=[2], axes=[2], steps=[-1])
    yield sliced("empty", normal(2, 0), starts=[-1], ends=[LEAST], axes=[1], steps=[-1])
    yield sliced("integers", integers(5, high=2**62), starts=[-1], ends=[-9], steps=[-1])
    # Going backward from before the beginning, Python keeps nothing and ONNX the first element.
    attrs = {"starts": [-9], "ends": [LEAST], "steps": [-1]}
    yield Case("clamped", "strided_slice", [normal(3)], lambda x: x[:1], attrs)

    for part in range(3):
        attrs = {"part": part, "axis": -1, "parts": 3}
        yield Case("equal", "split", [x], lambda x, i=part: x.chunk(3, -1)[i], attrs)
        attrs = {"part": part, "axis": 1, "sizes": [1, 0, 2]}
        yield Case("sizes", "split", [x], lambda x, i=part: x.split([1, 0, 2], 1)[i], attrs)


def gathers() -> Iterator[Case]:
    x = normal(2, 3, 4)
    for axis, indices in [
        (0, torch.tensor(-1)),
        (1, torch.tensor([2, 0, 2, -1])),
        (-1, torch.tensor([[0, -4], [3, 0]], dtype=torch.int32)),
        (1, torch.zeros(0, dtype=torch.int64)),
    ]:
        before = (slice(None),) * (axis % 3)
        yield Case(
            "axis", "gather", [x, indices], lambda x, i, b=before: x[(*b, i)], {"axis": axis}
        )
    yield Case("integers", "gather", [integers(4, high=2**62), torch.tensor(2)], lambda x, i: x[i])


def padded(name: str, x: torch.Tensor, pads: list[int], mode: Any) -> Case:
    picks = {}
    for axis, size in enumerate(x.shape):
        begin, end = pads[axis], pads[x.dim() + axis]
        kept = np.arange(size)[max(-begin, 0) : size + min(end, 0)]
        picks[axis] = np.pad(kept, (max(begin, 0), max(end, 0)), mode).tolist()
    return Case(name, "pad", [x], lambda x: taken(x, picks), {"pads": pads, "mode": mode})


def borders() -> Iterator[Case]:
    x = normal(1, 2, 3, 4)
    attrs: dict[str, Any] = {"pads": [0, 1, 2, -1, 0, 0, -1, 3], "value": 1.5}
    yield Case("constant", "pad", [x], lambda x: F.pad(x, [-1, 3, 2, -1, 1, 0], value=1.5), attrs)
    attrs = {"pads": [1, 0, 2, 1], "axes": [-1, 1]}
    yield Case("axes", "pad", [x], lambda x: F.pad(x, [1, 2, 0, 0, 0, 1]), attrs)
    yield Case("none", "pad", [x], torch.clone, {"pads": [0] * 8})
    yield Case("empty", "pad", [normal(0)], lambda x: F.pad(x, [1, 2]), {"pads": [1, 2]})
    attrs = {"pads": [-4, 3]}
    yield Case("all cut", "pad", [normal(3)], lambda x: F.pad(x, [0, 3])[4:], attrs)
    attrs = {"pads": [1, 2], "value": -7}
    yield Case(
        "integers", "pad", [integers(2, high=2**62)], lambda x: F.pad(x, [1, 2], value=-7), attrs
    )
    for mode in ["reflect", "edge", "wrap"]:
        yield padded("image", x, [0, 0, 1, 2, 0, 0, 2, 1], mode)
        yield padded("beyond the size", normal(1, 3), [2, 7, 1, 5], mode)
        yield padded("cut first", x, [0, 1, 2, -1, 0, 0, -1, 3], mode)


def cases() -> Iterator[Case]:
    yield from slices()
    yield from gathers()
    yield from borders()
