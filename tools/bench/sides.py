"""The processes that take turns in compare.py."""

import json
import signal
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

Command = Sequence[str | Path]


def run(command: Command, environment: dict[str, str] | None = None) -> str:
    try:
        done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    except OSError as error:
        sys.exit(f"compare.py: cannot run {command[0]}: {error.strerror}")
    if done.returncode != 0:
        words = " ".join(map(str, command))[:300]
        sys.exit(f"{done.stderr}compare.py: status {done.returncode} from: {words}")
    return done.stdout.strip()


class Side:
    def __init__(self, name: str) -> None:
        self.name = name
        self.rounds: list[dict[str, float]] = []

    def time_steps(self, steps: int) -> dict[str, float]:
        raise NotImplementedError

    def measure(self, steps: int) -> float:
        self.rounds.append(self.time_steps(steps))
        return self.rounds[-1]["median_ms"]

    def median(self) -> float:
        return statistics.median(result["median_ms"] for result in self.rounds)

    def best(self) -> float:
        return min(result["best_ms"] for result in self.rounds)


class Ours(Side):
    """A new `oprun bench` for each round."""

    def __init__(self, name: str, command: Command) -> None:
        super().__init__(name)
        self.command = command

    def time_steps(self, steps: int) -> dict[str, float]:
        return dict(json.loads(run([*self.command, "--json", "--steps", str(steps)])))


class Peer(Side):
    """One peer.py, which stays warm. Between its turns it is stopped, since its threads spin."""

    def __init__(self, name: str, command: Command, environment: dict[str, str]) -> None:
        super().__init__(name)
        self.errors = tempfile.TemporaryFile("w+")  # noqa: SIM115 (it lives until close)
        self.process = subprocess.Popen(
            command,
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.errors,
            text=True,
        )

    def answer(self) -> Any:
        assert self.process.stdout
        line = self.process.stdout.readline()
        if not line:
            status = self.process.wait()
            self.errors.seek(0)
            sys.exit(f"{self.errors.read()}compare.py: status {status} from peer.py")
        self.process.send_signal(signal.SIGSTOP)
        return json.loads(line)

    def time_steps(self, steps: int) -> dict[str, float]:
        print(steps, file=self.process.stdin, flush=True)
        self.process.send_signal(signal.SIGCONT)
        return dict(self.answer())

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
        self.errors.close()
