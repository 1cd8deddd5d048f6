#!/usr/bin/env python3
"""Time a training step in oprun and in PyTorch, and print a table with the ratios.

The two take turns, each run in a process of its own, so that a machine whose speed drifts treats
them alike. PyTorch gets tcmalloc if it is installed, the fastest form of its optimizer (fused SGD,
foreach Adamax, SparseAdam), and the fastest of its variants. Making its batches is not timed.
"""

import argparse
import ctypes.util
import json
import os
import platform
import re
import statistics
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]

# Timed steps in one run. A workload also needs an entry in networks.py and a graph.
STEPS = {"multitask": 100, "ranknet": 1000, "line": 50, "resnet50": 4, "se_resnext50": 4}
WITHOUT_IMAGES = {"ranknet", "line"}


def run(command: list[str], environment: dict[str, str] | None = None) -> str:
    try:
        done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    except OSError as error:
        sys.exit(f"compare.py: cannot run {command[0]}: {error.strerror}")
    if done.returncode != 0:
        sys.exit(f"{done.stderr}compare.py: status {done.returncode} from: {' '.join(command)}")
    return done.stdout.strip()


@dataclass
class Contender:
    name: str
    command: list[str]
    environment: dict[str, str] | None = None
    rounds: list[dict[str, float]] = field(default_factory=list)

    def measure(self) -> float:
        self.rounds.append(json.loads(run(self.command, self.environment)))
        return self.rounds[-1]["median_ms"]

    def each(self, key: str) -> list[float]:
        return [result[key] for result in self.rounds]

    def median(self) -> float:
        return statistics.median(self.each("median_ms"))


def contenders(workload: str, options: argparse.Namespace, tcmalloc: str | None) -> list[Contender]:
    """oprun first, then PyTorch's variants."""
    shared = ["--threads", str(options.threads), "--steps", str(options.steps or STEPS[workload])]
    graph = str(ROOT / "graphs" / "bench" / f"{workload}.graph")
    found = [Contender("oprun", [str(options.build / "oprun"), "bench", graph, "--json", *shared])]

    environment = {**os.environ, "OMP_NUM_THREADS": str(options.threads)}
    if tcmalloc:
        environment["LD_PRELOAD"] = f"{tcmalloc} {os.environ.get('LD_PRELOAD', '')}".strip()
    variants = {"contiguous": [], "channels_last": ["--channels-last"]}
    if workload in WITHOUT_IMAGES:
        del variants["channels_last"]
    if options.compile:
        variants |= {f"{name}, compiled": [*flags, "--compile"] for name, flags in variants.items()}
    command = [options.python, str(HERE / "torch_step.py"), workload, *shared]
    for name, flags in variants.items():
        found.append(Contender(name, command + flags, environment))
    return found


def table_row(workload: str, ours: Contender, theirs: Contender) -> list[str]:
    pairs = zip(theirs.each("median_ms"), ours.each("median_ms"), strict=True)
    ratios = [their_time / our_time for their_time, our_time in pairs]
    return [
        workload,
        *(f"{side.median():.2f} ({min(side.each('best_ms')):.2f})" for side in (ours, theirs)),
        f"{statistics.median(ratios):.2f}x ({min(ratios):.2f}-{max(ratios):.2f})",
        *(f"{max(side.each('peak_mb')):.0f}" for side in (ours, theirs)),
        theirs.name,
    ]


def print_table(rows: list[list[str]]) -> None:
    times = ["oprun ms (best)", "PyTorch ms (best)", "Speed-up (range)"]
    header = ["Workload", *times, "oprun MB", "PyTorch MB", "PyTorch variant"]
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    for row in header, ["-" * width for width in widths], *rows:
        cells = (cell.ljust(width) for cell, width in zip(row, widths, strict=True))
        print(f"| {' | '.join(cells)} |")


def processor() -> str:
    found = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return found[1] if found else platform.machine()


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("workloads", nargs="*", metavar="WORKLOAD", help=f"{', '.join(STEPS)} (default: all)")
    add("--build", type=Path, default=ROOT / "build", help="the folder that holds oprun")
    add("--python", default=sys.executable, help="an interpreter that has PyTorch")
    add("--threads", type=positive, default=len(os.sched_getaffinity(0)), help="default: all")
    add("--rounds", type=positive, default=3, help="runs of each side (default: 3)")
    add("--steps", type=positive, help="timed steps in one run")
    add("--compile", action="store_true", help="also try torch.compile")
    options = parser.parse_args()
    options.build = options.build.resolve()
    for workload in options.workloads:
        if workload not in STEPS:
            parser.error(f"there is no workload '{workload}'; choose from {', '.join(STEPS)}")
    return options


def main() -> None:
    options = parse_options()
    our_version = run([str(options.build / "oprun"), "--version"]).splitlines()[0]
    ask_version = (
        "import importlib.metadata as m, sys\n"
        "try: print(m.version('torch'))\n"
        "except ImportError: sys.exit('PyTorch is missing; install it, or give --python')"
    )
    their_version = run([options.python, "-c", ask_version])
    tcmalloc = ctypes.util.find_library("tcmalloc_minimal") or ctypes.util.find_library("tcmalloc")

    rows = []
    for workload in options.workloads or STEPS:
        ours, *theirs = sides = contenders(workload, options, tcmalloc)
        for number in range(1, options.rounds + 1):
            times = ", ".join(f"{side.name} {side.measure():.2f} ms" for side in sides)
            print(f"{workload}, round {number}: {times}", file=sys.stderr)
        rows.append(table_row(workload, ours, min(theirs, key=Contender.median)))

    allocator = tcmalloc or "the default allocator (libtcmalloc-minimal4 would make it faster)"
    print(f"{processor()}, {options.threads} threads; median step of {options.rounds} rounds")
    print(f"{our_version}; PyTorch {their_version} with {allocator}\n")
    print_table(rows)


if __name__ == "__main__":
    main()
