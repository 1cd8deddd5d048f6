"""xent against PyTorch's cross_entropy, with the count that its mean divides by."""

import itertools
import math

import torch
import torch.nn.functional as F
from case import Case, integers, normal, reals, uniform


def xent_case(name, logits, target, weight=None, **attrs):
    has_ids = not target.is_floating_point()

    def function(logits, target, weight):
        if has_ids:
            target = target.long()
            kept = target[target != attrs.get("ignore_index", -100)]
            count = kept.numel() if weight is None else weight[kept].sum().item()
        else:
            count = logits.numel() // logits.shape[min(1, logits.dim() - 1)]
        return F.cross_entropy(logits, target, weight, **attrs), reals(count)

    gradients = [0] if has_ids else [0, 1]
    return Case(name, "xent", [logits, target, weight], function, attrs, gradients=gradients)


def combinations():
    shapes = itertools.cycle([(5, 3), (3, 17), (2, 3, 4), (4, 10), (2, 4, 1, 3)])
    for reduction, weighted, smoothing, has_ids in itertools.product(
        ["mean", "sum", "none"], [False, True], [0.0, 0.2], [True, False]
    ):
        shape = next(shapes)
        attrs = {"reduction": reduction, "label_smoothing": smoothing}
        weight = uniform(shape[1], low=0.2, high=2) if weighted else None
        if has_ids:
            target = integers(shape[0], *shape[2:], high=shape[1])
            target.view(-1)[1] = attrs["ignore_index"] = -1
        else:
            target = normal(*shape).softmax(1)
        yield xent_case("options", normal(*shape, std=2), target, weight, **attrs)


def masked_case(name, target, **attrs):
    """A masked class is as good as absent; here, the last of four."""

    def function(logits, target):
        kept = target[:, :3] if target.is_floating_point() else target
        return F.cross_entropy(logits[:, :3], kept, **attrs)

    logits = normal(5, 4)
    logits[:, 3] = -math.inf
    # The least probability on a masked class makes the loss infinite.
    smooth = not target.is_floating_point()
    return Case(name, "xent", [logits, target], function, attrs, smooth=smooth)


def cases():
    yield from combinations()
    for reduction in ["mean", "none"]:
        yield xent_case("one row", normal(7), torch.tensor(3), reduction=reduction)
        yield xent_case("one soft row", normal(7), normal(7).softmax(0), reduction=reduction)
    for classes in [1, 2, 16, 33, 130]:
        yield xent_case("widths", normal(3, classes, std=4), integers(3, high=classes))
    for dtype in [torch.uint8, torch.int32]:
        yield xent_case("narrow ids", normal(6, 4), integers(6, high=4).to(dtype))
    yield xent_case("ignoring a class", normal(6, 3), torch.arange(6) % 3, ignore_index=1)
    yield xent_case("all smoothing", normal(3, 5), integers(3, high=5), label_smoothing=1.0)
    yield xent_case("unnormalised target", normal(3, 5), uniform(3, 5, high=2))
    yield xent_case("tied logits", integers(6, 19, high=2).double(), integers(6, high=19))
    yield xent_case("tied soft", integers(4, 5, high=2).double(), normal(4, 5).softmax(1))
    yield xent_case("no rows", normal(0, 3), integers(0, high=3), reduction="sum")
    yield xent_case("no places", normal(2, 3, 0), integers(2, 0, high=3), reduction="none")

    yield masked_case("masked", integers(5, high=3))
    yield masked_case("masked and smoothed", integers(5, high=3), label_smoothing=0.1)
    yield masked_case("masked soft", F.pad(normal(5, 3).softmax(1), (0, 1)))

    huge = reals([[3e38, -3e38, 0], [-3e38, 3e38, 1e38], [1e4, 1e4 + 1, 1e4 + 2], [1, 2, 3]])
    for case in [
        xent_case("huge", huge, torch.tensor([1, 1, 0, 2])),
        xent_case("huge smoothed", huge, torch.tensor([0, 1, 0, 2]), label_smoothing=0.1),
        xent_case("huge soft", huge, reals([[1, 0, 0], [0.25, 0.75, 0], [0, 1, 0], [0, 0, 1]])),
        xent_case(
            "not finite",
            reals([[0, math.nan], [math.inf, 0], [-math.inf, -math.inf], [-math.inf, 0], [1, 2]]),
            torch.tensor([0, 0, 0, 0, 0]),
            reduction="none",
        ),
    ]:
        case.smooth = False
        yield case
