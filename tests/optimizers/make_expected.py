"""Records 50 steps of PyTorch, in f64, for each optimizer, schedule and averager.

    python tests/optimizers/make_expected.py

Each run is listed in the metadata with its spelling in oprun, and its results are named RUN/NAME.
test_steps.c feeds the kernels the same gradients; test_recipes.c trains the same two networks.
"""

import json
from functools import partial
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import nn, optim
from torch.nn import functional
from torch.optim import lr_scheduler, swa_utils

STEPS = 50
STEPS_PER_EPOCH = 5
RATE = 0.03125


SGD = partial(optim.SGD, momentum=0.9)
TUNED_ADAGRAD = partial(optim.Adagrad, lr_decay=0.1, initial_accumulator_value=0.5)
TUNED = {"betas": (0.5, 0.9), "eps": 0.01}
TUNED_ATTRS = {"beta1": 0.5, "beta2": 0.9, "eps": 0.01}
# An op, its attributes, and the dense and sparse optimizers that it equals. With None for the last,
# the dense one is confined to the rows of the batch; with False there is no sparse run.
OPTIMIZERS = [
    ("sgd", {}, optim.SGD, optim.SGD),
    ("sgd", {"momentum": 0.9, "decay": 0.1}, partial(SGD, weight_decay=0.1), None),
    ("sgd", {"momentum": 0.9, "nesterov": True}, partial(SGD, nesterov=True), None),
    ("sgd", {"momentum": 0.9, "decay": 0.1, "decoupled": True}, SGD, None),
    ("adam", {}, optim.Adam, optim.SparseAdam),
    ("adam", TUNED_ATTRS, partial(optim.Adam, **TUNED), partial(optim.SparseAdam, **TUNED)),
    ("adam", {"decay": 0.1}, partial(optim.Adam, weight_decay=0.1), False),
    ("adam", {"decay": 0.1, "decoupled": True}, optim.Adam, optim.SparseAdam),
    ("adamw", {}, optim.AdamW, False),
    ("adamax", {}, optim.Adamax, None),
    (
        "adamax",
        TUNED_ATTRS | {"decay": 0.1},
        partial(optim.Adamax, weight_decay=0.1, **TUNED),
        None,
    ),
    ("adagrad", {}, optim.Adagrad, optim.Adagrad),
    ("adagrad", {"rate_decay": 0.1, "initial_sum": 0.5}, TUNED_ADAGRAD, TUNED_ADAGRAD),
    ("adagrad", {"decay": 0.1}, partial(optim.Adagrad, weight_decay=0.1), None),
]

AVERAGERS = [
    ("swa", {}, None),
    ("ema", {}, swa_utils.get_ema_multi_avg_fn()),
    ("ema", {"decay": 0.75}, swa_utils.get_ema_multi_avg_fn(0.75)),
]


def rates_of(make, start=0, every=1, rate=RATE):
    """The rates of a scheduler that is stepped after each `every` steps, from step `start`."""
    optimizer = optim.SGD([torch.zeros(1)], rate)
    scheduler = make(optimizer)
    rates = [rate] * start
    while len(rates) < STEPS:
        rates += scheduler.get_last_lr() * every
        optimizer.step()
        scheduler.step()
    return rates[:STEPS]


def schedules():
    """Yields an op, its attributes and its rates."""
    linear = partial(lr_scheduler.LinearLR, start_factor=0.25, total_iters=10)
    yield "warmup", {"steps": 10, "start_factor": 0.25}, rates_of(linear)
    yield "warmup", {"epochs": 1.6, "steps": 2, "start_factor": 0.25}, rates_of(linear)
    from_zero = partial(lr_scheduler.LambdaLR, lr_lambda=lambda step: min(1, step / 7))
    yield "warmup", {"steps": 7}, rates_of(from_zero)
    cosine = lr_scheduler.CosineAnnealingLR
    yield "cosine", {"steps": 50}, rates_of(partial(cosine, T_max=50))
    attrs = {"epochs": 8, "start_epoch": 2, "min_rate": 0.01}
    yield "cosine", attrs, rates_of(partial(cosine, T_max=40, eta_min=0.01), start=10)
    yield "cosine", {"epochs": 10, "per_epoch": True}, rates_of(partial(cosine, T_max=10), every=5)
    fading = partial(lr_scheduler.MultiplicativeLR, lr_lambda=lambda _: 0.95)
    yield "multiplicative", {"steps": 1, "factor": 0.95}, rates_of(fading)
    halving = partial(lr_scheduler.StepLR, step_size=2, gamma=0.5)
    attrs = {"epochs": 2, "factor": 0.5, "start_step": 3}
    yield "multiplicative", attrs, rates_of(halving, start=3, every=5)
    for anneal, name in ("cosine", "cos"), ("linear", "linear"):
        for steps in 20, 0:
            make = partial(swa_utils.SWALR, swa_lr=0.01, anneal_epochs=steps, anneal_strategy=name)
            attrs = {"swa_rate": 0.01, "steps": steps, "start_step": 12, "anneal": anneal}
            yield "swalr", attrs, rates_of(make, start=12)
    drops = partial(lr_scheduler.MultiStepLR, milestones=[3, 7], gamma=0.5)
    attrs = {"boundaries": [3, 7], "values": [RATE, RATE / 2, RATE / 4]}
    yield "piecewise", attrs, rates_of(drops)
    yield "piecewise", attrs | {"unit": "epochs"}, rates_of(drops, every=5)


def chains():
    """Yields nested schedules as graph text, and their rates."""
    cosine = partial(lr_scheduler.CosineAnnealingLR, T_max=60)
    linear = partial(lr_scheduler.LinearLR, start_factor=0.25, total_iters=10)
    rates = rates_of(lambda it: lr_scheduler.ChainedScheduler([cosine(it), linear(it)]))
    yield f"warmup(cosine({RATE}, steps=60), steps=10, start_factor=0.25)", rates
    rates = rates_of(cosine)
    swalr = partial(swa_utils.SWALR, swa_lr=0.002, anneal_epochs=15)
    inner = f"cosine({RATE}, steps=60, stop_epoch=4)"
    rates[20:] = rates_of(swalr, start=20, rate=rates[20])[20:]
    yield f"swalr({inner}, swa_rate=0.002, epochs=3, start_epoch=4)", rates


def spelled(op, attrs, *inputs):
    settings = [f"{name}={json.dumps(value)}" for name, value in attrs.items()]
    return f"{op}({', '.join([*map(str, inputs), *settings])})"


def take_step(optimizer, attrs, touched=None, is_sparse=False):
    """One step. Given the rows that each weight's gradient touches, the others stay as they are."""
    weights = optimizer.param_groups[0]["params"]
    kept = []
    for weight, rows in zip(weights, touched or [slice(None)] * len(weights), strict=True):
        if attrs.get("decoupled"):
            weight.data[rows] *= 1 - RATE * attrs["decay"]
        if is_sparse:
            values = weight.grad[rows]
            weight.grad = torch.sparse_coo_tensor(rows[None], values, weight.shape)
        elif touched:
            others = torch.ones(len(weight), dtype=torch.bool).index_fill(0, rows, False)
            state = {name: value.clone() for name, value in optimizer.state[weight].items()}
            kept.append((weight, others, weight.data.clone(), state))
    optimizer.step()
    for weight, others, values, state in kept:
        weight.data[others] = values[others]
        for name, value in optimizer.state[weight].items():
            if value.dim() > 0:
                value[others] = state[name][others] if name in state else 0


def optimizer_runs():
    """Yields an op, its attributes, the optimizer, whether rows are lazy, and how they are."""
    for op, attrs, dense, sparse in OPTIMIZERS:
        yield op, attrs, dense, False, False
        if sparse is not False:
            yield op, attrs, sparse or dense, True, sparse is not None


class Record:
    def __init__(self):
        self.tensors = {}
        self.runs = {}

    def given(self, name, tensor):
        self.tensors[name] = tensor
        return tensor.double() if tensor.is_floating_point() else tensor.long()

    def add(self, kind, about, results):
        name = f"{kind}{len(self.runs.setdefault(kind, []))}"
        self.runs[kind].append({"name": name} | about)
        for key, value in results.items():
            self.tensors[f"{name}/{key}"] = value.detach().float().contiguous()


def record_kernels(record):
    start = record.given("start", torch.randn(4, 19))
    gradients = record.given("gradients", torch.randn(STEPS, 4, 19))
    # Row i of a sparse gradient belongs to row ids[i], or to none if that is -1.
    ids = torch.stack([torch.randperm(4) for _ in range(STEPS)])
    ids[:, 1:][torch.rand(STEPS, 3) < 0.5] = -1
    record.given("ids", ids)
    for op, attrs, make, is_lazy, is_sparse in optimizer_runs():
        weight = nn.Parameter(start.clone())
        optimizer = make([weight], RATE)
        for gradient, rows in zip(gradients, ids, strict=True):
            used = rows[rows >= 0]
            weight.grad = gradient.clone()
            if is_lazy:
                weight.grad = torch.zeros_like(start).index_copy(0, used, gradient[rows >= 0])
            take_step(optimizer, attrs, [used] if is_lazy else None, is_sparse)
        state = {name.removesuffix("_buffer"): v for name, v in optimizer.state[weight].items()}
        state.pop("step", None)
        if "initial_sum" in attrs:
            state["sum"] -= attrs["initial_sum"]
        about = {"op": op, "attrs": json.dumps(attrs), "sparse": is_lazy}
        record.add("optimizer", about, {"weight": weight} | state)
    for op, attrs, rates in schedules():
        record.add(
            "schedule", {"op": op, "attrs": json.dumps(attrs)}, {"rates": torch.tensor(rates)}
        )
    for op, attrs, function in AVERAGERS:
        averaged = swa_utils.AveragedModel(nn.ParameterList([start]), multi_avg_fn=function)
        for weight in gradients:
            averaged.update_parameters(nn.ParameterList([weight]))
        about = {"op": op, "attrs": json.dumps(attrs)}
        record.add("averager", about, {"average": averaged.module[0]})


def record_regression(record):
    x = record.given("x", torch.randn(STEPS_PER_EPOCH * 4, 5)).split(4)
    y = record.given("y", torch.randn(STEPS_PER_EPOCH * 4, 3)).split(4)
    starts = [record.given("slope", torch.randn(3, 5)), record.given("offset", torch.randn(3))]

    def train(text, make=optim.SGD, attrs=None, rates=None, clip=None, averager=None):
        model = nn.ParameterList([start.clone() for start in starts])
        optimizer = make(list(model), RATE)
        averaged = swa_utils.AveragedModel(model, multi_avg_fn=averager and averager[1])
        for step in range(STEPS):
            optimizer.zero_grad()
            batch = step % STEPS_PER_EPOCH
            functional.mse_loss(functional.linear(x[batch], *model), y[batch]).backward()
            if clip:
                clip(list(model))
            optimizer.param_groups[0]["lr"] = rates[step] if rates else RATE
            take_step(optimizer, attrs or {})
            averaged.update_parameters(model)
        results = {"slope": model[0], "offset": model[1]}
        if averager:
            results[f"{averager[0]}/average/slope"] = averaged.module[0]
        record.add("regression", {"recipe": text}, results)

    for op, attrs, make, _ in OPTIMIZERS:
        train(f"optimizer {spelled(op, attrs, RATE)}", make, attrs)
    for op, attrs, rates in schedules():
        inputs = [] if op == "piecewise" else [RATE]
        train(f"optimizer sgd({spelled(op, attrs, *inputs)})", rates=rates)
    for text, rates in chains():
        train(f"optimizer sgd({text})", rates=rates)
    plain = f"optimizer sgd({RATE})"
    for op, attrs, function in AVERAGERS:
        train(f"{plain}; average {spelled(op, attrs)}", averager=(op, function))
    train(f"{plain}; clip clip_norm(limit=2)", clip=lambda it: nn.utils.clip_grad_norm_(it, 2))
    train(
        f"{plain}; clip clip_value(limit=0.5)", clip=lambda it: nn.utils.clip_grad_value_(it, 0.5)
    )


def record_line(record):
    """A few nodes take most of the ids, and the last ones come only in some batches."""
    ids = torch.empty(2048, 5).exponential_(1 / 5).clamp(max=47).to(torch.uint8)
    source = record.given("source", ids[:, 0].clone()).split(1024)
    targets = record.given("targets", ids[:, 1:].clone()).split(1024)
    starts = [record.given(name, torch.randn(48, 17) / 4) for name in ("vertex", "context")]
    signs = torch.tensor([1.0, 0, 0, 0], dtype=torch.float64).expand(1024, 4)
    for op, attrs, make, is_lazy, is_sparse in optimizer_runs():
        if not is_lazy or attrs not in ({}, {"momentum": 0.9, "decay": 0.1}):
            continue
        tables = [nn.Parameter(start.clone()) for start in starts]
        optimizer = make(tables, RATE)
        for step in range(STEPS):
            optimizer.zero_grad()
            batch = source[step % 2], targets[step % 2]
            scores = (tables[0][batch[0]][:, None] * tables[1][batch[1]]).sum(-1)
            functional.binary_cross_entropy_with_logits(scores, signs).backward()
            take_step(optimizer, attrs, [rows.unique() for rows in batch], is_sparse)
        recipe = f"optimizer {spelled(op, attrs, RATE)}"
        record.add("line", {"recipe": recipe}, {"vertex": tables[0], "context": tables[1]})


def main():
    torch.manual_seed(0)
    torch.set_num_threads(1)
    torch.sparse.check_sparse_tensor_invariants.enable()
    record = Record()
    record_kernels(record)
    record_regression(record)
    record_line(record)
    metadata = {"runs": json.dumps(record.runs, separators=(",", ":"))}
    save_file(record.tensors, Path(__file__).with_name("expected.safetensors"), metadata)


if __name__ == "__main__":
    main()
