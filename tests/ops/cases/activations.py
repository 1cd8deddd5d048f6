"""The activations that ONNX models bring."""

from functools import partial
from math import inf, nan, sqrt

import torch
import torch.nn.functional as F
from case import Case, normal, reals


def hard_sigmoid(x, alpha=1 / 6, beta=0.5):
    return F.hardtanh(alpha * x + beta, 0, 1)


# F.hardsigmoid will not serve: its gradient takes 1 / 6 in f32.
ACTIVATIONS = [
    ("erf", torch.erf, {}),
    ("gelu", F.gelu, {}),
    ("gelu", partial(F.gelu, approximate="tanh"), {"approximate": "tanh"}),
    ("hard_sigmoid", hard_sigmoid, {}),
    ("hard_sigmoid", partial(hard_sigmoid, alpha=-0.5, beta=0.25), {"alpha": -0.5, "beta": 0.25}),
    ("hard_swish", F.hardswish, {}),
    ("leaky_relu", F.leaky_relu, {}),
    ("leaky_relu", partial(F.leaky_relu, negative_slope=-0.5), {"slope": -0.5}),
    ("silu", F.silu, {}),
]


def cases():
    special = reals([nan, -inf, -1] * 6 + [0])
    wide = reals([1e-40, 1e-20, 1e-4, 0.3, 0.75, 4, 9, 20, 104, 1e13, 1e30, 3e38])
    for op, function, attrs in ACTIVATIONS:
        yield Case("ordinary", op, [normal(2, 3, 3, std=2)], function, attrs)
        yield Case("special values", op, [special], function, attrs, gradients=[])
        yield Case("wide range", op, [torch.cat([wide, -wide])], function, attrs, smooth=False)
        if op in ("hard_sigmoid", "hard_swish", "leaky_relu"):
            yield Case("at the kinks", op, [reals([-3, 0, 3])], function, attrs, smooth=False)

    def exact_gelu(x):
        return x * torch.erfc(-x / sqrt(2)) / 2

    tail = reals([-3, -5.5, -8.1, -12.9])
    yield Case("left tail", "gelu", [tail], exact_gelu, smooth=False, floor=0, slack=0.1)
