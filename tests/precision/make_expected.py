"""Write expected.safetensors: one step of net.graph under torch.autocast, in f16 and in bf16.

The rate is 1, so a weight moves by its whole gradient. The script prints how far the f32 step lies
from each, since the test's tolerance must be well below that.
"""

import copy
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import nn
from torch.nn import functional


class Conv(nn.Conv2d):
    """Adds up in f32 and rounds once. PyTorch's CPU kernel for f16 weight gradients does not."""

    def forward(self, x):
        dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else x.dtype
        with torch.autocast("cpu", enabled=False):
            weight = self.weight.to(dtype).float()
            return functional.conv2d(x.to(dtype).float(), weight, padding=self.padding).to(dtype)


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv1 = Conv(3, 8, 3, padding=1, bias=False)
        self.bn1 = nn.BatchNorm2d(8)
        self.conv2 = Conv(8, 8, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(8)
        self.hidden = nn.Linear(72, 12)
        self.logits = nn.Linear(12, 5)

    def forward(self, image):
        pooled = functional.max_pool2d(self.bn1(self.conv1(image)).relu(), 2)
        mixed = (self.bn2(self.conv2(pooled)) + pooled).relu()
        return self.logits(self.hidden(mixed.flatten(1) * 0.3).tanh())


def step(dtype):
    network = copy.deepcopy(start)
    optimizer = torch.optim.SGD(network.parameters(), lr=1)
    scaler = torch.amp.GradScaler("cpu", enabled=dtype == torch.float16)
    with torch.autocast("cpu", dtype, enabled=dtype != torch.float32):
        loss = functional.cross_entropy(network(image), label)
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    return {"loss": loss.detach(), **network.state_dict()}


torch.manual_seed(0)
start = Network()
image = torch.randn(8, 3, 6, 6)
label = torch.randint(5, (8,))
record = {"data/image": image, "data/label": label, **start.state_dict()}
exact = step(torch.float32)
for prefix, dtype in (("f16", torch.float16), ("bf16", torch.bfloat16)):
    for name, value in step(dtype).items():
        record[f"{prefix}/{name}"] = value
        print(f"{prefix:4} {name:24} f32 differs by {(value - exact[name]).abs().max():.1e}")
save_file(record, Path(__file__).with_name("expected.safetensors"))
