"""Powers, remainders, extremes and selection, and the functions of integers."""

from functools import partial
from math import inf, nan

import torch
from case import Case, integers, normal, reals, uniform

OPERATORS = [
    ("maximum", torch.maximum, {}),
    ("minimum", torch.minimum, {}),
    ("mod", torch.remainder, {}),
    ("mod", torch.fmod, {"fmod": True}),
    ("pow", torch.pow, {}),
    ("equal", torch.eq, {}),
]
INTEGERS = [torch.int64, torch.int32, torch.uint8]


def on_reals():
    special = reals([nan, inf, -inf, 0.0, -0.0, 1, -1, -1.5, 2, 3, -3])
    for op, function, attrs in OPERATORS:
        for shape_a, shape_b in [((19,), ()), ((3, 1), (5,)), ((2, 3, 2, 3), (2, 3, 1, 1))]:
            a = uniform(*shape_a, low=0.2, high=3) if op == "pow" else normal(*shape_a, std=3)
            b = uniform(*shape_b, low=0.5, high=2) * normal(*shape_b).sign()
            yield Case("broadcast", op, [a, b], function, attrs)
        yield Case("special", op, [special[:, None], special], function, attrs, gradients=[])
    ties = [reals([1, 2, 3, nan]), reals([2, 2, 2, 2])]
    yield Case("ties", "maximum", ties, torch.maximum, smooth=False)
    yield Case("ties", "minimum", ties, torch.minimum, smooth=False)


def powers():
    yield Case("square", "pow", [normal(19), reals(2)], torch.pow, gradients=[0])
    yield Case("cube", "pow", [normal(19), reals(3)], torch.pow, gradients=[0])
    yield Case(
        "at zero", "pow", [reals([0, 0, 0, 2]), reals([0, 1, 2, 0])], torch.pow, smooth=False
    )
    extremes = [reals([1e-40, 3e38, 1.0000001, -1, 2, 2]), reals([0.5, -1, 1e8, 2**24, 1e4, -1e4])]
    yield Case("extremes", "pow", extremes, torch.pow, gradients=[], floor=0, slack=0.05)
    yield Case("integer exponent", "pow", [normal(5), integers(5, low=-2, high=4)], torch.pow)
    mixed = [torch.tensor([1, 2, 3, 10]), reals([4, 5, 6, 0.5])]
    yield Case("integer base", "pow", mixed, lambda a, b: a.pow(b).long(), gradients=[])
    base = torch.tensor([[3], [-3], [1], [-1], [2]])
    yield Case("exact", "pow", [base, torch.tensor([0, 39, 70, -1, -2])], torch.pow)
    yield Case("two widths", "pow", [base.int(), torch.tensor(21)], torch.pow)


def on_integers():
    for dtype in INTEGERS:
        limits = torch.iinfo(dtype)
        x = torch.tensor([limits.max, limits.max - 1, limits.min, -7 if limits.min else 7, 0])
        x = x.to(dtype)
        b = torch.tensor([[limits.max], [2], [-3 if limits.min else 3]], dtype=dtype)
        for op, function, attrs in OPERATORS:
            if op != "pow":
                yield Case("integers", op, [x, b], function, attrs)
        for op in ["abs", "neg", "relu"]:
            yield Case("integers", op, [x], getattr(torch, op))
        yield Case("integers", "clamp", [x], partial(torch.clamp, min=3), {"low": 3})
    for low, high in [(-2, 5), (5, -2)]:
        function = partial(torch.clamp, min=low, max=high)
        attrs = {"low": low, "high": high}
        yield Case("integers", "clamp", [torch.arange(-4, 8)], function, attrs)
        yield Case("bounds in any order", "clamp", [normal(19, std=4)], function, attrs)


def selections():
    for shapes in [[(19,)] * 3, [(2, 1, 3), (4, 1), ()], [(3, 1, 1), (2, 3, 2, 3), (3,)]]:
        inputs = [normal(*shapes[0]) > 0, normal(*shapes[1]), normal(*shapes[2])]
        yield Case("broadcast", "where", inputs, torch.where)
    truth = torch.tensor([True, False])
    yield Case("special", "where", [truth, reals([1, nan]), reals(-inf)], torch.where, smooth=False)
    yield Case("integers", "where", [truth, torch.tensor(2**60 + 1), torch.tensor(-1)], torch.where)
    yield Case("bools", "where", [truth, truth[:, None], ~truth], torch.where)
    yield Case("bools", "equal", [truth, truth[:, None]], torch.eq)
    for x in [reals([nan, -0.0, -0.5, inf]), torch.tensor([0, -1, 2**40])]:
        yield Case("truth", "cast", [x], torch.Tensor.bool, {"type": "bool"})


def cases():
    yield from on_reals()
    yield from powers()
    yield from on_integers()
    yield from selections()
