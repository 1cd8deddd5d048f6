"""layer_norm."""

from functools import partial
from math import nan

import torch
from case import Case, normal, reals


def layer_norm(x, weight=None, bias=None, axis=-1, eps=1e-5):
    shape = x.shape[axis:]
    weight, bias = (None if part is None else part.reshape(shape) for part in (weight, bias))
    return torch.native_layer_norm(x, shape, weight, bias, eps)


def cases():
    for shape, axis in [((3, 37), -1), ((2, 3, 5), 1), ((2, 3, 2, 3), -1), ((4,), 0), ((3, 1), 1)]:
        attrs = {"axis": axis, "eps": 0.01}
        inputs = [normal(*shape, mean=1), normal(*shape[axis:]), normal(*shape[axis:])]
        yield Case("axes", "layer_norm", inputs, partial(layer_norm, **attrs), attrs)
    x = normal(2, 19)
    yield Case("bare", "layer_norm", [x], layer_norm)
    yield Case("bias only", "layer_norm", [x, None, normal(19)], layer_norm)
    yield Case("leading ones", "layer_norm", [x, normal(1, 19)], layer_norm)
    yield Case("no rows", "layer_norm", [normal(0, 3), normal(3), normal(3)], layer_norm)
    hard = reals([[10000, 10001, 10003], [3e38, -3e38, 3e38], [7, 7, 7], [1e-30, 0, 0]])
    yield Case("far from 0", "layer_norm", [hard, normal(3)], layer_norm, smooth=False, slack=2)
    spoilt = reals([[1, nan, 2], [1, 2, 4]])
    yield Case("NaN stays in its row", "layer_norm", [spoilt], layer_norm, smooth=False)
