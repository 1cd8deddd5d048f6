"""sgd against torch.optim.SGD, and swa against AveragedModel."""

import itertools

import torch
from case import Case, normal, reals
from torch.optim.swa_utils import AveragedModel


def sgd_case(shape, momentum, decay, nesterov):
    def function(weight, gradient, rate, velocity):
        weight.grad = gradient
        optimizer = torch.optim.SGD(
            [weight], rate.item(), momentum, weight_decay=decay, nesterov=nesterov
        )
        # A first step has no buffer in PyTorch, and a zeroed one here.
        if velocity.any():
            optimizer.state[weight]["momentum_buffer"] = velocity
        optimizer.step()
        return weight, optimizer.state[weight].get("momentum_buffer", velocity)

    attrs = {"momentum": momentum, "decay": decay, "nesterov": nesterov}
    for name, velocity in [("first step", torch.zeros(shape)), ("later step", normal(*shape))]:
        inputs = [normal(*shape), normal(*shape), reals(0.1), velocity]
        yield Case(name, "sgd", inputs, function, attrs, gradients=[], slack=0.1)


def swa_case(shape, count):
    def function(weight, average, count):
        model = torch.nn.ParameterList([weight])
        averaged = AveragedModel(model)
        averaged.module[0].data.copy_(average)
        averaged.n_averaged.copy_(count)
        averaged.update_parameters(model)
        return averaged.module[0].data, averaged.n_averaged

    inputs = [normal(*shape), normal(*shape), torch.tensor(count)]
    return Case(f"after {count}", "swa", inputs, function, gradients=[], slack=0.1)


def cases():
    shapes = itertools.cycle([(37,), (), (2, 3, 2, 2), (16,), (0, 3)])
    for (momentum, nesterov), decay in itertools.product(
        [(0.9, False), (0.9, True), (0.0, False)], [0.01, 0.0]
    ):
        yield from sgd_case(next(shapes), momentum, decay, nesterov)
    for count in [0, 1, 2, 9, 100, 2**40]:
        yield swa_case(next(shapes), count)
