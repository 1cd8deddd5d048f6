"""Products of vectors, matrices and stacks of them."""

from collections.abc import Iterator
from itertools import product

import torch
from case import Case, integers, normal


def transposed(a: torch.Tensor, b: torch.Tensor, turns_a: bool, turns_b: bool) -> Case:
    def function(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
        return (a.mT if turns_a else a) @ (b.mT if turns_b else b)

    inputs = [a.mT if turns_a else a, b.mT if turns_b else b]
    attrs = {"transpose_a": turns_a, "transpose_b": turns_b}
    return Case("transposed", "matmul", inputs, function, attrs)


def cases() -> Iterator[Case]:
    for left, right in [
        ([4], [4]),
        ([4], [2, 4, 3]),
        ([2, 3, 4], [4]),
        ([3, 4], [2, 4, 2]),
        ([3, 4], [1, 1, 4, 2]),
        ([2, 3, 0], [0, 2]),
        ([0, 3, 4], [4, 2]),
        ([2, 0, 4], [2, 4, 2]),
    ]:
        yield Case(f"{left} by {right}", "matmul", [normal(*left), normal(*right)], torch.matmul)
    for left, right in [([3, 4], [4, 5]), ([2, 3, 4], [4, 2]), ([2, 1, 3, 4], [3, 4, 2])]:
        a, b = normal(*left), normal(*right)
        for turns_a, turns_b in product([False, True], repeat=2):
            yield transposed(a, b, turns_a, turns_b)
    for dtype, high in [(torch.int64, 2**30), (torch.int32, 2**14)]:
        pair = [integers(*shape, low=-high, high=high).to(dtype) for shape in [(2, 2, 3), (3, 2)]]
        yield Case("integers", "matmul", pair, torch.matmul)
