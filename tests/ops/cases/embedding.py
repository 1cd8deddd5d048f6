"""embedding and dot."""

from functools import partial
from math import inf, nan

import torch
from case import Case, integers, normal, reals
from torch.nn import functional


def look_up(table, ids, padding_id=None):
    rows = functional.embedding(ids.long(), table.reshape(len(table), -1), padding_id)
    return rows.reshape(*ids.shape, *table.shape[1:])


def dot(a, b):
    return (a.reshape(*a.shape[:-1], *[1] * (b.dim() - a.dim()), a.shape[-1]) * b).sum(-1)


def cases():
    for table, ids in [((5, 19), (9,)), ((4, 16), (3, 2)), ((3,), (7,)), ((3, 2, 3), ())]:
        yield Case("rows", "embedding", [normal(*table), integers(*ids, high=table[0])], look_up)
    yield Case("no ids", "embedding", [normal(3, 2), integers(0, 2, high=3)], look_up)
    for kind in torch.int64, torch.int32, torch.uint8:
        inputs = [normal(3, 2), torch.tensor([0, 2, 2], dtype=kind)]
        function = partial(look_up, padding_id=0)
        attrs = {"padding_id": 0}
        ones = torch.ones(3, 2)
        yield Case("padding", "embedding", inputs, function, attrs, upstream=ones, smooth=False)

    for a, b in [
        ((19,), (19,)),
        ((3, 32), (3, 32)),
        ((3, 19), (3, 4, 19)),
        ((3, 1, 5), (3, 4, 5)),
        ((1, 5), (1, 2, 3, 5)),
        ((5,), (4, 5)),
        ((0, 5), (0, 2, 5)),
        ((2, 5), (2, 0, 5)),
        ((2, 0), (2, 3, 0)),
    ]:
        yield Case("shapes", "dot", [normal(*a), normal(*b)], dot)
    inputs = [reals([[0, 1], [nan, 1], [1, 2]]), reals([[inf, 1], [1, 1], [inf, 1]])]
    yield Case("special", "dot", inputs, dot, smooth=False)
