"""logistic_loss, mse_loss, and dropout where it is not random."""

import torch
import torch.nn.functional as F
from case import Case, normal, reals, uniform

FUNCTIONS = {"logistic_loss": F.binary_cross_entropy_with_logits, "mse_loss": F.mse_loss}


def loss_case(op, x, target, reduction):
    def function(x, target):
        return FUNCTIONS[op](x, target, reduction=reduction), reals(x.numel())

    return Case(reduction, op, [x, target], function, {"reduction": reduction})


def precise_logistic(x, target):
    """A form whose tiny values and gradients do not cancel, even in f64."""
    return -target * F.logsigmoid(x) - (1 - target) * F.logsigmoid(-x)


def cases():
    for shape in [(), (7, 1), (37,), (2, 3, 5)]:
        x, target = normal(*shape, std=3), uniform(*shape)
        for op in FUNCTIONS:
            for reduction in ["mean", "sum", "none"]:
                yield loss_case(op, x, target, reduction)
    for op in FUNCTIONS:
        yield loss_case(op, normal(0, 3), normal(0, 3), "none")

    sizes = reals([0, 1e-30, 1e-4, 5, 17, 30, 80, 87, 89, 104, 700, 1e10, 3e38])
    x = torch.cat([sizes, -sizes])
    for target in [0.0, 1.0]:
        inputs = [x, torch.full_like(x, target)]
        exact = {"gradients": [0], "smooth": False, "floor": 0}
        yield Case(
            "huge", "logistic_loss", inputs, precise_logistic, {"reduction": "none"}, **exact
        )

    for mode, rate in [("infer", 0.5), ("refresh", 0.5), ("infer", 1), ("train", 0), ("train", 1)]:

        def dropout(x, mode=mode, rate=rate):
            return F.dropout(x, rate, training=mode == "train")

        yield Case(mode, "dropout", [normal(2, 3, 4)], dropout, {"rate": rate}, mode)
