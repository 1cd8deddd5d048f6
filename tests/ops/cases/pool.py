"""Max and average pooling over one and two axes."""

import math
from collections.abc import Iterator
from typing import Any

import torch
import torch.nn.functional as F
from case import Case, integers, normal


def arguments(attrs: dict[str, Any]) -> dict[str, Any]:
    names = {"kernel": "kernel_size", "pad": "padding", "count_pad": "count_include_pad"}
    return {names.get(name, name): value for name, value in attrs.items()}


def maximum(name: str, x: torch.Tensor, smooth: bool = True, **attrs: Any) -> Case:
    pool = F.max_pool1d if x.dim() == 3 else F.max_pool2d
    return Case(name, "max_pool", [x], lambda x: pool(x, **arguments(attrs)), attrs, smooth=smooth)


def average(name: str, x: torch.Tensor, **attrs: Any) -> Case:
    pool = F.avg_pool1d if x.dim() == 3 else F.avg_pool2d
    return Case(name, "avg_pool", [x], lambda x: pool(x, **arguments(attrs)), attrs)


def lopsided() -> Iterator[Case]:
    """PyTorch pads both ends alike, so these pad first."""
    attrs = {"kernel": [3, 2], "stride": [2, 1], "pad": [2, 0, 1, 1]}
    x = normal(2, 2, 5, 4)

    def padded(x: torch.Tensor, value: float = 0.0) -> torch.Tensor:
        return F.pad(x, [0, 1, 2, 1], value=value)

    def mean(x: torch.Tensor) -> torch.Tensor:
        return F.avg_pool2d(padded(x), [3, 2], [2, 1])

    def largest(x: torch.Tensor) -> torch.Tensor:
        return F.max_pool2d(padded(x, -math.inf), [3, 2], [2, 1])

    yield Case("lopsided max", "max_pool", [x], largest, attrs)
    yield Case("lopsided mean", "avg_pool", [x], mean, attrs)
    yield Case(
        "lopsided mean of the inside",
        "avg_pool",
        [x],
        lambda x: mean(x) / mean(torch.ones_like(x)),
        {**attrs, "count_pad": False},
    )


def cases() -> Iterator[Case]:
    wide, odd, line = normal(1, 17, 4, 4), normal(2, 2, 7, 6), normal(2, 3, 10)
    for label, make in [("max", maximum), ("mean", average)]:
        yield make(f"{label} tiles", wide, kernel=2)
        yield make(f"{label} leftover", odd, kernel=[2, 4])
        yield make(f"{label} overlap", odd, kernel=3, stride=2, pad=1)
        yield make(f"{label} gaps", odd, kernel=2, stride=3)
        yield make(f"{label} ceil", odd, kernel=3, stride=2, pad=[0, 1], ceil_mode=True)
        yield make(f"{label} ceil, too short", normal(1, 2, 2, 2), kernel=3, ceil_mode=True)
        yield make(f"{label} 1-d", line, kernel=4, stride=3, pad=2, ceil_mode=True)
    yield maximum("dilated", odd, kernel=[3, 2], stride=[1, 2], pad=1, dilation=[2, 3])
    yield maximum("ties", integers(1, 3, 5, 5, high=2).double(), False, kernel=3, stride=1, pad=1)
    yield maximum("256 taps", torch.arange(256.0).reshape(1, 1, 16, 16), kernel=16)
    yield maximum("257 taps", torch.arange(258.0).reshape(1, 1, 258), kernel=257, stride=1)
    yield average("inside only", odd, kernel=3, stride=2, pad=1, ceil_mode=True, count_pad=False)
    yield from lopsided()
    for x in [wide, line, normal(2, 2, 2, 3, 2)]:
        axes = tuple(range(2, x.dim()))
        yield Case(
            f"global, rank {x.dim()}",
            "global_avg_pool",
            [x],
            lambda x, axes=axes: x.mean(axes, keepdim=True),
        )
