"""accuracy against PyTorch's argmax, which also takes the first of equal values."""

import torch
from case import Case, integers, normal, reals


def accuracy_case(name, logits, target, **attrs):
    def function(logits, target):
        axis = min(1, logits.dim() - 1)
        labels = target.argmax(axis) if target.is_floating_point() else target.long()
        kept = labels != attrs.get("ignore_index", -100)
        return (logits.argmax(axis) == labels)[kept].float().mean(), reals(kept.sum().item())

    return Case(name, "accuracy", [logits, target], function, attrs, gradients=[])


def cases():
    for classes in [1, 3, 16, 37]:
        logits = normal(23, classes)
        labels = torch.where(torch.rand(23) < 0.5, logits.argmax(1), integers(23, high=classes))
        yield accuracy_case("widths", logits, labels)
    yield accuracy_case("ties", integers(60, 3, high=2).double(), integers(60, high=3))
    yield accuracy_case("ignored", normal(40, 3), integers(40, low=-1, high=3), ignore_index=-1)
    yield accuracy_case("images", normal(3, 4, 5, 2), integers(3, 5, 2, high=4).to(torch.uint8))
    yield accuracy_case("probabilities", normal(9, 3, 4), normal(9, 3, 4).softmax(1))
    yield accuracy_case("one row", reals([1, 3, 2]), torch.tensor(1))
