"""conv is PyTorch's conv1d or conv2d, on an input that is padded first."""

import torch.nn.functional as F
from case import Case, normal


def conv_case(name, x, weight, bias=True, **attrs):
    axes = len(x) - 2
    pad = attrs.get("pad", [0])
    pad = pad * (2 * axes // len(pad))
    # F.pad lists the last axis first, each begin beside its end.
    sides = [pad[end + axis] for axis in reversed(range(axes)) for end in (0, axes)]
    others = {key: value for key, value in attrs.items() if key != "pad"}
    convolve = F.conv1d if axes == 1 else F.conv2d

    def function(x, weight, bias=None):
        return convolve(F.pad(x, sides), weight, bias, **others)

    inputs = [normal(*x), normal(*weight, std=0.3), normal(weight[0]) if bias else None]
    return Case(name, "conv", inputs, function, attrs)


def cases():
    yield conv_case("defaults", (2, 3, 5, 6), (4, 3, 3, 2))
    yield conv_case("no bias", (2, 1, 6, 5), (5, 1, 3, 3), bias=False, pad=[1])
    yield conv_case("stem", (1, 3, 9, 8), (2, 3, 7, 7), stride=[2], pad=[3])
    yield conv_case("pointwise", (2, 7, 3, 3), (5, 7, 1, 1))
    yield conv_case("pointwise with a stride", (2, 3, 5, 4), (2, 3, 1, 1), stride=[2])
    yield conv_case("a value for each axis", (1, 2, 8, 7), (3, 2, 2, 3), stride=[3, 2], pad=[0, 2])
    yield conv_case("asymmetric padding", (2, 2, 4, 5), (3, 2, 3, 3), pad=[2, 0, 1, 3])
    yield conv_case("windows of padding alone", (1, 2, 2, 3), (2, 2, 2, 1), pad=[3])
    yield conv_case("dilation", (1, 2, 7, 9), (3, 2, 3, 3), dilation=[2, 3], pad=[2])
    yield conv_case("stride and dilation", (1, 2, 9, 11), (2, 2, 3, 3), stride=[2, 4], dilation=[2])
    yield conv_case("taps that skip x", (1, 2, 2, 2), (2, 2, 2, 2), dilation=[5], pad=[4])
    yield conv_case("groups", (2, 6, 4, 4), (9, 2, 3, 3), groups=3, pad=[1])
    yield conv_case("depthwise", (2, 5, 5, 4), (5, 1, 3, 3), groups=5, pad=[1], stride=[2])
    yield conv_case("one pixel", (3, 4, 1, 1), (3, 4, 3, 3), pad=[1])
    yield conv_case("1-d", (2, 3, 11), (4, 3, 4), stride=[2], pad=[1])
    yield conv_case("1-d causal", (1, 4, 9), (2, 2, 3), dilation=[2], pad=[4, 0], groups=2)
    yield conv_case("empty batch", (0, 2, 4, 4), (3, 2, 3, 3))
    for inputs, outputs in [(7, 9), (8, 16), (17, 15), (2, 33), (65, 2)]:
        name = f"{inputs} to {outputs} channels"
        yield conv_case(name, (1, inputs, 2, 3), (outputs, inputs, 1, 2), pad=[0, 1])
