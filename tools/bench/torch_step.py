"""Time PyTorch's training step on one workload, and print JSON as `oprun bench --json` does."""

import argparse
import json
import resource
import statistics
import time

import torch
from networks import WORKLOADS

WARM_UP_STEPS = 2  # the first compiles kernels, the second has the optimizer's state to fault in
WARM_UP_SECONDS = 0.5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--steps", type=int, required=True)
    parser.add_argument("--channels-last", action="store_true")
    parser.add_argument("--compile", action="store_true")
    options = parser.parse_args()

    torch.manual_seed(0)
    torch.set_num_threads(options.threads)
    workload = WORKLOADS[options.workload]
    layout = torch.channels_last if options.channels_last else torch.contiguous_format
    network = workload.network().to(memory_format=layout)
    optimizer = workload.optimizer(network.parameters())
    forward = torch.compile(network) if options.compile else network

    def step() -> float:
        batch = [x.to(memory_format=layout) if x.dim() == 4 else x for x in workload.batch()]
        started = time.perf_counter()
        optimizer.zero_grad()
        forward(*batch).backward()
        optimizer.step()
        return time.perf_counter() - started

    warm_up = [step() for _ in range(WARM_UP_STEPS)]
    while sum(warm_up[1:]) < WARM_UP_SECONDS:
        warm_up.append(step())
    times = [step() * 1000 for _ in range(options.steps)]
    result = {
        "median_ms": statistics.median(times),
        "best_ms": min(times),
        "peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main()
