"""fc is PyTorch's linear."""

import torch.nn.functional as F
from case import Case, normal


def fc_case(name, x, out, bias=True):
    inputs = [normal(*x), normal(out, x[-1], std=0.3), normal(out) if bias else None]
    return Case(name, "fc", inputs, F.linear)


def cases():
    yield fc_case("no bias", (7, 5), 3, bias=False)
    yield fc_case("one vector", (19,), 6)
    yield fc_case("leading axes", (2, 3, 2, 5), 4)
    yield fc_case("one output", (13, 32), 1)
    yield fc_case("empty batch", (0, 5), 3)
    yield fc_case("no input features", (4, 0), 3)
    yield fc_case("no output features", (4, 3), 0)
    for rows, inputs, outputs in [(1, 1, 1), (4, 7, 9), (5, 16, 8), (7, 17, 15), (6, 3, 65)]:
        yield fc_case(f"{inputs} to {outputs} features", (rows, inputs), outputs)
