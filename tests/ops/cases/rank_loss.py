"""rank_loss is PyTorch's binary cross entropy on the logit left - right."""

import torch
import torch.nn.functional as F
from case import Case, integers, normal, reals, uniform


def pytorch_loss(label, left, right):
    return F.binary_cross_entropy_with_logits(left - right, label, reduction="none")


def precise_loss(label, left, right):
    """The same, in a form whose tiny values and gradients do not cancel, even in f64."""
    gap = left - right
    fixed = label.detach()
    loss = -fixed * F.logsigmoid(gap) - (1 - fixed) * F.logsigmoid(-gap)
    return loss - (label - fixed) * gap.detach()  # zero, but it carries the label's gradient


def cases():
    for shape in [(), (1,), (7, 1), (37,), (2, 3, 5), (0, 1)]:
        inputs = [uniform(*shape), normal(*shape, std=3), normal(*shape, std=3)]
        yield Case("soft labels", "rank_loss", inputs, pytorch_loss)
    yield Case("ties", "rank_loss", [integers(19, high=3) / 2, *[normal(19)] * 2], pytorch_loss)
    yield Case("odd labels", "rank_loss", [normal(9, std=2), normal(9), normal(9)], pytorch_loss)

    gaps = reals([1e-30, 1e-4, 5, 17, 30, 60, 80, 87, 89, 100, 104, 700, 1e10, 1e38])
    left = torch.cat([gaps, -gaps])
    for label in [0.0, 1.0]:
        inputs = [torch.full_like(left, label), left * 0.7, left * -0.3]
        yield Case("wide gaps", "rank_loss", inputs, precise_loss, smooth=False, floor=0, slack=0.1)

    left = reals([3e38] * 3 + [-3e38] * 3)
    inputs = [reals([0, 0.5, 1] * 2), left, -left]
    yield Case(
        "the gap overflows",
        "rank_loss",
        inputs,
        precise_loss,
        upstream=reals([0.25] * 6),
        smooth=False,
        floor=0,
    )
