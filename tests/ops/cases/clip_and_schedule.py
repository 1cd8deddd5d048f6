"""Clipping, and the first step of each schedule; tests/optimizers follows the later ones."""

from math import inf, nan

import torch
from case import Case, normal, reals
from torch.nn import utils


def clipped(op, inputs, limit, clip):
    def function(gradient, *norm):
        weight = torch.zeros_like(gradient)
        weight.grad = gradient
        clip([weight], limit, *norm)
        return weight.grad

    return Case("limit", op, inputs, function, {"limit": limit}, gradients=[], floor=0)


def cases():
    for limit, norm in [(1, 5), (7, 5), (1e-6, 1e-6), (0, 1), (inf, 3), (1, nan), (1, 0)]:
        yield clipped("clip_norm", [normal(19), reals(norm)], limit, utils.clip_grads_with_norm_)
    for limit in 0.5, 0, inf:
        for gradient in normal(2, 3, 7), reals([nan, inf, -inf, 0.25] * 5):
            yield clipped("clip_value", [gradient], limit, utils.clip_grad_value_)

    for op, attrs, factor in [
        ("warmup", {"steps": 2**62, "start_factor": 0.25}, 0.25),
        ("warmup", {}, 1),
        ("cosine", {"steps": 4}, 1),
        ("multiplicative", {"steps": 1, "factor": 0, "start_step": 2**62}, 1),
        ("swalr", {"swa_rate": 0.25}, 0.5),
    ]:
        yield Case("step 0", op, [reals(0.5)], lambda x, by=factor: x * by, attrs, gradients=[])
