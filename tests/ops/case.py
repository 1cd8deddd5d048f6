"""What the modules under cases/ are written with; make_cases.py explains their use."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch


@dataclass
class Case:
    """One use of an op, and the PyTorch function that it must equal."""

    name: str
    op: str
    # In port order; None leaves one out. An f32 or f64 tensor is rounded to f32 and then takes the
    # type of each run. Other types stay as they are.
    inputs: Sequence[torch.Tensor | None]
    # Gets copies of the inputs, in f64. Returns output 0, or a tuple in port order where None marks
    # an output that is not asked for. An f64 result stands for the type of the run (or f64 itself);
    # any other type is required as it is.
    function: Callable[..., Any]
    attrs: dict[str, Any] = field(default_factory=dict)
    mode: str = "train"  # or "infer" or "refresh"
    # The inputs to differentiate output 0 for. None means every f32 or f64 input.
    gradients: Sequence[int] | None = None
    upstream: torch.Tensor | None = None  # the gradient of output 0; random if None
    smooth: bool = True  # False skips finite differences: kinks, ties, huge values
    # An element may be off by slack * unit * (|expected| + floor), where the unit is 1e-5 in f32
    # and 1e-11 in f64. A floor of 0 demands relative accuracy even of tiny results.
    slack: float = 1.0
    floor: float = 1.0


def normal(*shape: int, mean: float = 0.0, std: float = 1.0) -> torch.Tensor:
    return torch.randn(shape, dtype=torch.float64) * std + mean


def uniform(*shape: int, low: float = 0.0, high: float = 1.0) -> torch.Tensor:
    return torch.rand(shape, dtype=torch.float64) * (high - low) + low


def integers(*shape: int, high: int, low: int = 0) -> torch.Tensor:
    """In [low, high)."""
    return torch.randint(low, high, shape)


def reals(values: Any) -> torch.Tensor:
    return torch.tensor(values, dtype=torch.float64)
