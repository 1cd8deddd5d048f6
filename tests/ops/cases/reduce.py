"""Sums, means and softmax."""

from functools import partial
from math import inf, nan, prod

import torch
from case import Case, normal, reals

REDUCTIONS = [
    ((), []),
    ((37,), []),
    ((3, 19), [0]),
    ((3, 19), [-1]),
    ((2, 3, 2, 3), [2, 3]),
    ((2, 3, 2, 3), [0, 2, 3]),
    ((2, 3, 2, 3), [1]),
    ((2, 3, 2, 3), [0]),
    ((2, 3, 2, 3), [2, 0]),
    ((0, 3), [0]),
    ((0, 3), [1]),
]


def mean_and_count(x, dim, keepdim):
    count = prod(x.shape[axis] for axis in dim) if dim else x.numel()
    return x.mean(dim, keepdim), torch.tensor(count)


def cases():
    for shape, axes in REDUCTIONS:
        x = normal(*shape)
        for keep in [False, True]:
            attrs = {"axes": axes, "keep_dims": keep}
            for op, function in [("reduce_sum", torch.sum), ("reduce_mean", mean_and_count)]:
                bound = partial(function, dim=axes, keepdim=keep)
                yield Case("axes", op, [x], bound, attrs, smooth=x.numel() > 0)
    x = reals([[inf, 1, 2], [inf, -inf, 0], [1, 2, nan]])
    for axis in [0, 1]:
        function = partial(torch.sum, dim=axis)
        yield Case("special", "reduce_sum", [x], function, {"axes": [axis]}, gradients=[])

    for shape, axis in [((1,), 0), ((3, 19), -1), ((3, 19), 0), ((2, 3, 5), 1), ((2, 0), 1)]:
        function = partial(torch.softmax, dim=axis)
        yield Case("axis", "softmax", [normal(*shape, std=3)], function, {"axis": axis})
    masked = reals([[0, -inf, 1], [-inf, -inf, 5], [3e38, -3e38, 3e38], [-1e4, -1e4, -10001]])
    spoilt = reals([[-inf, -inf, -inf], [0, nan, 1], [inf, 0, 1], [1, 2, 3]])
    for axis in [0, 1]:
        function = partial(torch.softmax, dim=axis)
        for name, rows in [("masks and extremes", masked), ("NaN stays in its line", spoilt)]:
            x = rows if axis else rows.T
            yield Case(name, "softmax", [x], function, {"axis": axis}, smooth=False)
