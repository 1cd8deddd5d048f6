"""Write expected.safetensors: net.graph trained in PyTorch, 50 steps of each recipe.

The recipes are those of test_pytorch.c. PyTorch runs in f64 from a start that f32 holds exactly, so
all of the difference that the test sees is oprun's.
"""

from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import nn
from torch.nn import functional
from torch.optim import lr_scheduler, swa_utils

ROWS = 48
STEPS = 50


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.trunk = nn.Linear(5, 6, bias=False)
        self.bn = nn.BatchNorm1d(6)
        self.fine = nn.Linear(6, 4)
        self.coarse = nn.Linear(6, 3)

    def forward(self, x):
        hidden = torch.tanh(self.bn(self.trunk(x)))
        return self.fine(hidden), self.coarse(hidden)


torch.manual_seed(1)
START = Net().state_dict()
X = torch.randn(ROWS, 5) + 0.5
FINE = X[:, :4].argmax(1).masked_fill(torch.rand(ROWS) < 0.2, -1)
COARSE = X[:, 2:].argmin(1).masked_fill(torch.rand(ROWS) < 0.4, -1)


def start():
    net = Net()
    net.load_state_dict(START)
    return net.double()


def train(net, optimizers, batch=8, accumulate=1, clip=None, after=None):
    steps = torch.arange(ROWS).split(batch * accumulate)
    curves = []
    for step in range(STEPS):
        rows = steps[step % len(steps)]
        heads = zip(*(net(X[part].double()) for part in rows.split(batch)), strict=True)
        loss = sum(
            functional.cross_entropy(torch.cat(parts), labels[rows], ignore_index=-1)
            for parts, labels in zip(heads, (FINE, COARSE), strict=True)
        )
        net.zero_grad()
        loss.backward()
        trained = [weight for weight in net.parameters() if weight.requires_grad]
        norm = nn.utils.get_total_norm([weight.grad for weight in trained])
        curves.append((loss.item(), optimizers[0].param_groups[0]["lr"], norm.item()))
        if clip:
            clip(trained)
        for optimizer in optimizers:
            optimizer.step()
        if after:
            after(step + 1)
    columns = torch.tensor(curves, dtype=torch.float64).T
    names = ("row/loss", "row/rate", "row/gradient_norm")
    ends = {f"end/{name}": value for name, value in net.state_dict().items()}
    return dict(zip(names, columns, strict=True)) | ends


def sgd(weights):
    return torch.optim.SGD(weights, 0.05, momentum=0.9, weight_decay=1e-4)


def plain(**settings):
    net = start()
    return train(net, [sgd(net.parameters())], **settings)


def groups():
    net = start()
    net.trunk.requires_grad_(False)
    heads = torch.optim.Adam([*net.fine.parameters(), *net.coarse.parameters()], 0.01)
    schedule = lr_scheduler.CosineAnnealingLR(heads, STEPS)

    def clip(weights):
        nn.utils.clip_grad_value_(weights, 0.2)
        nn.utils.clip_grad_norm_(weights, 0.7)

    return train(net, [heads, sgd(net.bn.parameters())], clip=clip, after=lambda _: schedule.step())


def averaging(op, buffers, refresh):
    net = start()
    optimizer = sgd(net.parameters())
    schedule = swa_utils.SWALR(optimizer, 0.02, anneal_epochs=20)
    rule = swa_utils.get_ema_multi_avg_fn(0.9) if op == "ema" else None
    average = swa_utils.AveragedModel(net, multi_avg_fn=rule, use_buffers=buffers)

    def after(step):
        schedule.step()
        if step > 10 and (step - 10) % 3 == 0:
            average.update_parameters(net)
            # PyTorch would average this count too.
            average.module.bn.num_batches_tracked.copy_(net.bn.num_batches_tracked)

    found = train(net, [optimizer], after=after)
    if refresh:
        swa_utils.update_bn(X.double().split(8), average.module)
    state = average.module.state_dict()
    return found | {f"end/{op}/average/{name}": value for name, value in state.items()}


def main():
    cases = {"plain": plain(), "accumulate": plain(batch=10, accumulate=2), "groups": groups()}
    for op in ("swa", "ema"):
        cases[f"{op}_copy"] = averaging(op, buffers=False, refresh=False)
        cases[f"{op}_average"] = averaging(op, buffers=True, refresh=False)
        cases[f"{op}_refresh"] = averaging(op, buffers=False, refresh=True)
    cases["start"] = START
    tensors = {
        f"{case}/{name}": value.contiguous().clone()
        for case, found in cases.items()
        for name, value in found.items()
    }
    tensors |= {"x": X, "fine": FINE, "coarse": COARSE}
    save_file(tensors, Path(__file__).with_name("expected.safetensors"))


if __name__ == "__main__":
    main()
