"""Run clang-tidy on every core, over each C file of a Meson build folder.

A file that is compiled for several instruction sets is checked once, for the widest.
"""

import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# The analyser's default budget of paths goes mostly on unrolled kernels and long tests.
FLAGS = ["-Wno-unknown-warning-option", "-Xclang", "-analyzer-config", "-Xclang", "max-nodes=20000"]


def check(database: str, source: Path) -> bool:
    command = ["clang-tidy", "--quiet", *(f"--extra-arg={flag}" for flag in FLAGS), "-p", database]
    result = subprocess.run([*command, source], capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(result.stdout or result.stderr, end="", flush=True)
    return result.returncode == 0


def main() -> int:
    build = Path(sys.argv[1]).resolve()
    entries = json.loads((build / "compile_commands.json").read_text())
    entries.sort(key=lambda entry: entry["command"].count(" -mavx"))
    widest = {(build / entry["file"]).resolve(): entry for entry in entries}
    sources = [source for source in widest if build not in source.parents]
    # The longest go first, so that no core is left alone with one at the end.
    sources.sort(key=lambda source: -source.stat().st_size)
    with tempfile.TemporaryDirectory() as database:
        Path(database, "compile_commands.json").write_text(json.dumps(list(widest.values())))
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as workers:
            clean = list(workers.map(lambda source: check(database, source), sources))
    return 0 if all(clean) else 1


if __name__ == "__main__":
    sys.exit(main())
