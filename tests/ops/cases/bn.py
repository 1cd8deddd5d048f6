"""Batch normalization in each mode, with its running statistics."""

from collections.abc import Iterator
from typing import Any

import torch
import torch.nn.functional as F
from case import Case, normal, uniform


def case(
    name: str,
    x: torch.Tensor,
    mode: str = "train",
    affine: tuple[bool, bool] = (True, True),
    kind: str = "train",
    **attrs: Any,
) -> Case:
    measures = mode != "infer" and kind != "frozen"

    def function(x, weight, bias, mean, variance, batches):
        if measures:
            batches = torch.tensor(1) if mode == "refresh" else batches + 1
        is_plain_mean = mode == "refresh" or kind == "cumulative"
        share = 1 / int(batches) if is_plain_mean else attrs.get("momentum", 0.1)
        y = F.batch_norm(x, mean, variance, weight, bias, measures, share, attrs.get("eps", 1e-5))
        return y, mean, variance, batches

    channels = x.shape[1]
    parameters = [normal(channels) if given else None for given in affine]
    running = [normal(channels), uniform(channels, low=0.5, high=2), torch.tensor(3)]
    gradients = [0] + [1 + index for index, given in enumerate(affine) if given]
    inputs = [x, *parameters, *running]
    return Case(name, "bn", inputs, function, {"mode": kind, **attrs}, mode, gradients)


def cases() -> Iterator[Case]:
    yield case("rank 2", normal(7, 19, mean=1))
    yield case("rank 3", normal(3, 5, 7, std=3))
    yield case("rank 4", normal(2, 17, 3, 3), momentum=0.3, eps=1e-3)
    yield case("rank 5", normal(2, 3, 2, 3, 2))
    yield case("one channel", normal(9, 1))
    yield case("one image", normal(1, 4, 3, 2))
    yield case("no weight", normal(6, 3), affine=(False, True))
    yield case("no bias", normal(6, 3), affine=(True, False))
    yield case("neither", normal(6, 3, 2), affine=(False, False))
    yield case("momentum 0", normal(6, 3), momentum=0.0)
    yield case("momentum 1", normal(6, 3), momentum=1.0)
    yield case("far from zero", normal(11, 3, 2, mean=1000))
    yield case("inference", normal(2, 18, 3), mode="infer")
    yield case("inference on one row", normal(1, 5), mode="infer")
    yield case("refresh", normal(4, 3, 2), mode="refresh")
    for kind in ["frozen", "cumulative"]:
        for mode in ["train", "infer", "refresh"]:
            yield case(f"{kind} in {mode}", normal(4, 3, 2), mode, kind=kind)
