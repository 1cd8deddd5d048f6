"""reduce_max, argmax, log_softmax, and the reductions of integers."""

from functools import partial
from math import inf, nan

import torch
from case import Case, integers, normal, reals


def argmax(x, axis, keep_dims, last):
    if last:
        return x.shape[axis] - 1 - x.flip(axis).argmax(axis, keep_dims)
    return x.argmax(axis, keep_dims)


def maxima():
    for shape, axes, keep in [
        ((37,), [], False),
        ((3, 19), [0], True),
        ((2, 3, 2, 3), [2, 3], False),
        ((2, 3, 2, 3), [2, 0], True),
    ]:
        function = partial(torch.amax, dim=axes, keepdim=keep)
        attrs = {"axes": axes, "keep_dims": keep}
        yield Case("axes", "reduce_max", [normal(*shape, mean=-9)], function, attrs)
    ties = reals([[1, 5, 5], [-inf, -inf, -inf], [nan, inf, nan], [-0.0, 0, -1], [-2, -1, -3]])
    large = torch.tensor([[2**62, 2**62 + 1], [-5, -5]])
    for axis in [0, 1]:
        function = partial(torch.amax, dim=axis)
        for x in [ties, large, large > 0]:
            yield Case("ties", "reduce_max", [x], function, {"axes": [axis]}, smooth=False)
        for last in [False, True]:
            attrs = {"axis": axis, "keep_dims": last, "last": last}
            for x in [ties, large, integers(2, 37, 3, high=4).double()]:
                yield Case("ties", "argmax", [x], partial(argmax, **attrs), attrs)
    # PyTorch refuses these; the values are those of ONNX's specification.
    for least in [reals(-inf), torch.tensor(-(2**31)).int(), torch.tensor(False)]:
        nothing = least.expand(0)
        yield Case("empty", "reduce_max", [nothing], lambda _, y=least: y, gradients=[])


def sums():
    x = torch.tensor([[2**62, 1, 2], [-7, 0, 0]])
    yield Case("integers", "reduce_sum", [x], partial(torch.sum, dim=1), {"axes": [1]})
    yield Case(
        "integers wrap", "reduce_sum", [torch.full([3], 2**30).int()], lambda x: x.sum().int()
    )

    def mean(x):
        return x.sum(1).div(3, rounding_mode="trunc"), torch.tensor(3)

    yield Case("integers", "reduce_mean", [x], mean, {"axes": [1]})


def log_softmaxes():
    for shape, axis in [((3, 19), -1), ((3, 19), 0), ((2, 3, 5), 1), ((2, 0), 1)]:
        function = partial(torch.log_softmax, dim=axis)
        yield Case("axis", "log_softmax", [normal(*shape, std=3)], function, {"axis": axis})
    x = reals([[0, -inf, 1], [1e38, -1e38, 1e38], [-1e4, -1e4, -10200], [0, nan, 1], [-inf] * 3])
    yield Case("extremes", "log_softmax", [x], partial(torch.log_softmax, dim=1), smooth=False)


def cases():
    yield from maxima()
    yield from sums()
    yield from log_softmaxes()
