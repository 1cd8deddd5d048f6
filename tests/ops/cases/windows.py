"""What ONNX asks of windows beyond PyTorch's arguments, stated with explicit padding."""

import math
from collections.abc import Iterator
from typing import Any

import torch
import torch.nn.functional as F
from case import Case, integers, normal


def same_size(mode: str, pads: list[int]) -> Iterator[Case]:
    """`pads` is F.pad's for a 6 x 5 image under a 3 x 4 window with strides of 2."""
    x = normal(1, 2, 6, 5)
    attrs: dict[str, Any] = {"stride": 2, "auto_pad": mode}
    yield Case(
        mode,
        "conv",
        [x, normal(2, 2, 2, 4)],
        lambda x, w: F.conv2d(F.pad(x, pads), w, stride=2, dilation=(2, 1)),
        {**attrs, "dilation": [2, 1]},
    )
    attrs = {**attrs, "kernel": [3, 4]}
    yield Case(mode, "avg_pool", [x], lambda x: F.avg_pool2d(F.pad(x, pads), [3, 4], 2), attrs)
    yield Case(
        mode,
        "max_pool",
        [x],
        lambda x: F.max_pool2d(F.pad(x, pads, value=-math.inf), [3, 4], 2),
        {**attrs, "ceil_mode": True},
    )


def dilated_sums(x: torch.Tensor) -> torch.Tensor:
    ones = torch.ones(2, 1, 2, 3, dtype=x.dtype)
    return F.conv2d(x, ones, padding=1, dilation=2, groups=2)


def averages() -> Iterator[Case]:
    x = normal(1, 2, 5, 6)
    attrs = {"kernel": [2, 3], "stride": 1, "pad": 1, "dilation": 2}
    yield Case("dilated", "avg_pool", [x], lambda x: dilated_sums(x) / 6, attrs)
    yield Case(
        "dilated, inside only",
        "avg_pool",
        [x],
        lambda x: dilated_sums(x) / dilated_sums(torch.ones_like(x)),
        {**attrs, "count_pad": False},
    )
    attrs = {"kernel": 2, "pad": [3, 4]}
    line = normal(1, 2, 3)
    yield Case("wide pads", "avg_pool", [line], lambda x: F.avg_pool1d(F.pad(x, [3, 4]), 2), attrs)


def indices(x: torch.Tensor, column_major: bool) -> torch.Tensor:
    height, width = x.shape[2:]
    found = F.max_pool2d(x, 3, 2, 1, return_indices=True)[1]
    if column_major:
        found = found % width * height + found // width
    return found + torch.arange(0, x.numel(), height * width).view(*x.shape[:2], 1, 1)


def maxima() -> Iterator[Case]:
    ties = integers(2, 2, 4, 5, high=4)
    attrs = {"kernel": 3, "stride": 2, "pad": 1}
    for order in [False, True]:
        yield Case(
            "order",
            "max_pool_indices",
            [ties.double()],
            lambda x, order=order: indices(x, order),
            {**attrs, "column_major": order},
            gradients=[],
        )
    pixels = integers(1, 2, 4, 5, high=256).to(torch.uint8)
    yield Case("bytes", "max_pool", [pixels], lambda x: F.max_pool2d(x, 3, 2, 1), attrs)
    for x, smooth in [(normal(2, 17, 2, 3), True), (ties.double(), False)]:
        yield Case(
            "image", "global_max_pool", [x], lambda x: F.adaptive_max_pool2d(x, 1), smooth=smooth
        )
    yield Case("line", "global_max_pool", [normal(2, 3, 5)], lambda x: x.amax(2, keepdim=True))


def cases() -> Iterator[Case]:
    yield from same_size("same_upper", [1, 2, 0, 1])
    yield from same_size("same_lower", [2, 1, 1, 0])
    yield from averages()
    yield from maxima()
