"""Arithmetic with broadcasting, functions of one input, clamp, sum, cast and lookup."""

from functools import partial
from math import inf, nan

import torch
import torch.nn.functional as F
from case import Case, integers, normal, reals, uniform

OPERATORS = {"add": torch.add, "sub": torch.sub, "mul": torch.mul, "div": torch.div}
FUNCTIONS = {
    "abs": torch.abs,
    "exp": torch.exp,
    "log": torch.log,
    "neg": torch.neg,
    "relu": torch.relu,
    "sigmoid": torch.sigmoid,
    "softplus": partial(F.softplus, threshold=50),
    "sqrt": torch.sqrt,
    "tanh": torch.tanh,
}
BROADCASTS = [
    ((), ()),
    ((19,), ()),
    ((3, 1), (5,)),
    ((1, 1, 3), (3,)),
    ((2, 3, 2, 3), (2, 3, 1, 1)),
    ((3, 1, 1), (2, 3, 2, 3)),
    ((2, 3, 2, 2), (3, 2, 2)),
    ((0, 3), (1, 3)),
]


def arithmetic():
    for shape_a, shape_b in BROADCASTS:
        inputs = [normal(*shape_a), uniform(*shape_b, low=0.5, high=2)]
        for op, function in OPERATORS.items():
            yield Case("broadcast", op, inputs, function)

    special = reals([nan, inf, -inf, 0.0, -1.5])
    on_integers = {**OPERATORS, "div": partial(torch.div, rounding_mode="trunc")}
    for op, function in OPERATORS.items():
        yield Case("special values", op, [special[:, None], special], function, gradients=[])
        for dtype in [torch.int64, torch.int32, torch.uint8]:
            limits = torch.iinfo(dtype)
            a = torch.tensor([[limits.max], [limits.min + 1], [7], [0]], dtype=dtype)
            b = torch.tensor([limits.max, 2, -3 if limits.min else 3], dtype=dtype)
            yield Case("integers wrap", op, [a, b], on_integers[op])

    for count in [1, 2, 3, 5]:
        yield Case("terms", "sum", [normal(2, 3, 3) for _ in range(count)], lambda *x: sum(x))
    yield Case("integer terms", "sum", [torch.tensor([2**62 + 1, -5])] * 3, lambda *x: sum(x))


def functions():
    # 21 elements reach a vector's body and its tail on every instruction set.
    special = reals([nan, inf, -inf, -1] * 5 + [0])
    wide = reals([1e-40, 1e-20, 1e-4, 0.3, 9, 20, 80, 88.5, 89, 104, 1e30])
    for op, function in FUNCTIONS.items():
        for shape in [(), (2, 3, 3), (0, 2)]:
            x = uniform(*shape, low=0.1, high=5) if op in ("log", "sqrt") else normal(*shape, std=2)
            yield Case("ordinary", op, [x], function)
        yield Case("special values", op, [special], function, gradients=[])
        x = torch.cat([wide, -wide])
        yield Case("wide range", op, [x], function, gradients=[], floor=0, slack=0.05)
    for op in ["abs", "relu"]:
        yield Case("at the kink", op, [reals([0, -0.0, 1, -1] * 5)], FUNCTIONS[op], smooth=False)
    yield Case("gradient at NaN", "relu", [special], torch.relu, smooth=False)
    x = reals([-1e30, -100, 100, 1e30])
    yield Case("no overflow", "softplus", [x], FUNCTIONS["softplus"], smooth=False)


def conversions():
    names = {
        "f32": torch.float32,
        "f16": torch.float16,
        "bf16": torch.bfloat16,
        "i64": torch.int64,
        "i32": torch.int32,
        "u8": torch.uint8,
        "bool": torch.bool,
    }
    sources = [
        reals([0, 0.4, 1, 2.5, 3.999, 100.1, 255.9]),
        integers(2, 3, 7, high=256).to(torch.uint8),
        torch.tensor([0, -1, 256, 2**31, 2**53 + 1]),
        torch.tensor([True, False]),
    ]
    for x in sources:
        for name, dtype in names.items():
            function = partial(torch.Tensor.to, dtype=dtype)
            yield Case("types", "cast", [x], function, {"type": name}, gradients=[], slack=0)
    yield Case("toward zero", "cast", [reals([-2.9, -0.5])], torch.Tensor.int, {"type": "i32"})

    table = torch.tensor([0, 1, 0, -1, 2**60 + 1])
    for dtype in [torch.int64, torch.uint8]:
        ids = integers(3, 7, high=5).to(dtype)
        yield Case("labels", "lookup", [ids], lambda i: table[i.long()], {"table": table.tolist()})


def clamps():
    for low, high in [(-0.5, 1.0), (0.0, inf), (-inf, 0.25), (0.5, 0.5)]:
        function = partial(torch.clamp, min=low, max=high)
        attrs = {"low": low, "high": high}
        for shape in [(), (2, 3, 3), (0, 2)]:
            yield Case("ordinary", "clamp", [normal(*shape)], function, attrs)
        special = reals([nan, inf, -inf, 0])
        yield Case("special values", "clamp", [special], function, attrs, gradients=[])
    function = partial(torch.clamp, min=-1, max=2)
    x = reals([-1.5, -1, 0, 2, 2.5])
    yield Case("at the bounds", "clamp", [x], function, {"low": -1, "high": 2}, smooth=False)


def cases():
    yield from arithmetic()
    yield from functions()
    yield from conversions()
    yield from clamps()
