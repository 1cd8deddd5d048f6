"""Views, transposes and joins."""

from functools import partial
from itertools import permutations

import torch
from case import Case, integers, normal


def cases():
    x = normal(2, 3, 2, 4)
    for given, meant in [([6, 8], [6, 8]), ([0, -1], [2, 24]), ([-1, 0, 4, 1], [4, 3, 4, 1])]:
        yield Case("sizes", "reshape", [x], partial(torch.reshape, shape=meant), {"shape": given})
    yield Case("to a scalar", "reshape", [normal(1, 1)], torch.squeeze, {"shape": []})
    yield Case("empty", "reshape", [normal(0, 6)], lambda x: x.view(0, 2), {"shape": [-1, 2]})

    yield Case("default", "flatten", [x], partial(torch.flatten, start_dim=1))
    yield Case("one pixel", "flatten", [normal(2, 3, 1, 1)], partial(torch.flatten, start_dim=1))
    for axis in [0, 2, -1]:
        yield Case("axis", "flatten", [x], partial(torch.flatten, start_dim=axis), {"axis": axis})

    for op in ["identity", "copy"]:
        yield Case("same", op, [x], torch.clone)
    yield Case("same", "detach", [x], torch.detach, gradients=[])

    orders = [(normal(2, 3, 4), list(axes)) for axes in permutations(range(3))]
    orders += [(x, [0, 2, 3, 1]), (x, [-1, 1, 0, 2]), (normal(17, 18), [1, 0]), (normal(), [])]
    orders += [(normal(0, 3), [1, 0]), (integers(2, 3, 4, high=2**62), [2, 0, 1])]
    for source, axes in orders:
        yield Case("axes", "transpose", [source], partial(torch.permute, dims=axes), {"axes": axes})

    for axis in [0, 1, 2, -1]:
        shapes = [[2, 3, 2, 2] for _ in range(3)]
        for shape, size in zip(shapes, [2, 0, 1], strict=True):
            shape[axis] = size
        parts = [normal(*shape) for shape in shapes]
        yield Case("parts", "concat", parts, lambda *x, d=axis: torch.cat(x, d), {"axis": axis})
    yield Case("one part", "concat", [normal(3)], torch.clone, {"axis": 0})
    parts = [integers(2, width, high=256).to(torch.uint8) for width in [1, 3]]
    yield Case("bytes", "concat", parts, lambda *x: torch.cat(x, 1), {"axis": 1})

    for axis, start, end in [(0, 1, 2), (1, -2, 99), (2, 0, -1), (-1, 1, 3), (3, 3, 1), (1, -9, 1)]:
        index = (slice(None),) * (axis % 4) + (slice(start, end),)
        attrs = {"axis": axis, "start": start, "end": end}
        yield Case("part", "slice", [x], lambda x, index=index: x[index], attrs)
    ids = integers(3, 4, high=2**62)
    yield Case("to the end", "slice", [ids], lambda x: x[:, 1:], {"axis": 1, "start": 1})

    attrs = {"shape": [3, 0, 2], "allow_zero": True}
    yield Case("a size of 0", "reshape", [normal(0, 6)], lambda x: x.view(3, 0, 2), attrs)
    for axis, rows in [(0, 1), (2, 6), (-1, 12), (4, 48)]:
        yield Case("axis", "fold", [x], lambda x, rows=rows: x.reshape(rows, -1), {"axis": axis})
    thin = normal(1, 3, 1, 2)
    yield Case("all", "squeeze", [thin], torch.squeeze)
    yield Case("some", "squeeze", [thin], lambda x: x.squeeze(2), {"axes": [-2]})
    yield Case("unsorted", "unsqueeze", [x], lambda x: x[:, None, ..., None], {"axes": [-1, 1]})
    for attrs, sizes in [({}, [2, 3, 2, 4]), ({"start": -3, "end": 2}, [3]), ({"start": 9}, [])]:
        expected = torch.tensor(sizes, dtype=torch.int64)
        yield Case("axes", "shape_of", [x], lambda _, y=expected: y, attrs, gradients=[])
    for given, meant in [
        ([2, 2, 1, 4, 1], [2, 2, 3, 4, 2]),
        ([1], [1, 3, 1, 2]),
        ([0, 1, 1, 1], [0, 3, 1, 2]),
    ]:
        yield Case("sizes", "expand", [thin], lambda x, s=meant: x.expand(s), {"shape": given})
    ids = integers(3, 1, high=2**62)
    yield Case("integers", "expand", [ids], lambda x: x.expand(3, 70), {"shape": [70]})
