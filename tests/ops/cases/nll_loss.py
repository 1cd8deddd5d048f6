"""nll_loss."""

from functools import partial
from math import inf, nan

import torch
import torch.nn.functional as F
from case import Case, integers, normal, reals, uniform


def cases():
    for shape in [(5, 3), (2, 3, 2, 2, 2)]:
        target = integers(shape[0], *shape[2:], high=3)
        for reduction in ["mean", "sum", "none"]:
            for weight, ignored in [(None, -100), (uniform(3, low=0.5), 1)]:
                attrs = {"ignore_index": ignored, "reduction": reduction}
                function = partial(F.nll_loss, **attrs)
                inputs = [normal(*shape), target, weight]
                yield Case("options", "nll_loss", inputs, function, attrs, gradients=[0])
    x = reals([[-1, -inf, nan], [nan, nan, nan]])
    yield Case("only labels", "nll_loss", [x, torch.tensor([0, -100])], F.nll_loss, smooth=False)
