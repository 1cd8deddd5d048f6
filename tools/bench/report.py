"""compare.py's results, as they stand in its JSON, turned into tables and a chart."""

import math
import statistics
from html import escape
from typing import Any

Row = dict[str, Any]
Rounds = list[dict[str, float]]

CHECKS = ["--check=numerics", "--check"]
ONE_THREAD = "one thread"


def ratios(slower: Rounds, faster: Rounds) -> list[float]:
    """Of the median steps, round by round, which cancels the machine's drift."""
    return [a["median_ms"] / b["median_ms"] for a, b in zip(slower, faster, strict=True)]


def ratio(slower: Rounds, faster: Rounds) -> float:
    return statistics.median(ratios(slower, faster))


def speed_up(row: Row) -> float:
    return ratio(row["peer"], row["oprun"])


def best(rounds: Rounds) -> float:
    return min(result["best_ms"] for result in rounds)


def megabytes(rounds: Rounds) -> float:
    return max(result["peak_mb"] for result in rounds)


def shortfalls(row: Row) -> list[str]:
    found = []
    if not row["agrees"]:
        found.append(f"the two sides' results differ by {row['difference']:.0e}")
    if speed_up(row) < row["required"]:
        found.append(f"{speed_up(row):.2f}x is under the required {row['required']}x")
    if megabytes(row["oprun"]) > (row["most_megabytes"] or math.inf):
        found.append(f"{megabytes(row['oprun']):.0f} MB is over {row['most_megabytes']} MB")
    if CHECKS[0] in row and ratio(row["peer"], row[CHECKS[0]]) <= 1:
        found.append(f"with {CHECKS[0]} it is no faster than the peer")
    return [f"{row['name']}: {what}" for what in found]


def table(header: list[str], rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = (
        " | ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True))
        for row in (header, ["-" * width for width in widths], *rows)
    )
    return "\n".join(f"| {line} |" for line in lines)


def times(rounds: Rounds) -> str:
    median = statistics.median(result["median_ms"] for result in rounds)
    digits = 2 if median < 10 else 1 if median < 100 else 0
    return f"{median:.{digits}f} ({best(rounds):.{digits}f})"


def main_cells(row: Row) -> list[str]:
    each = ratios(row["peer"], row["oprun"])
    return [
        row["name"],
        times(row["oprun"]),
        times(row["peer"]),
        f"{speed_up(row):.2f}x ({min(each):.2f}-{max(each):.2f})",
        f"{best(row['peer']) / best(row['oprun']):.2f}x",
        f"{row['required']}x",
        f"{row['difference']:.0e}",
        f"{megabytes(row['oprun']):.0f} / {megabytes(row['peer']):.0f}",
        row["peer_name"],
    ]


def check_cells(row: Row) -> list[str]:
    costs = (f"{ratio(row[check], row['oprun']):.2f}" for check in CHECKS)
    return [row["name"], *costs, *(f"{ratio(row['peer'], row[check]):.2f}x" for check in CHECKS)]


def as_text(results: dict[str, Any]) -> str:
    rows = results["rows"]
    header = ["Workload", "oprun ms (best)", "Peer ms (best)", "Speed-up (range)", "Of bests"]
    header += ["Required", "Results differ", "MB, oprun / peer", "Peer"]
    parts = [results["setting"], table(header, [main_cells(row) for row in rows])]
    checked = [check_cells(row) for row in rows if CHECKS[0] in row]
    if checked:
        header = [f"{what} {check}" for what in ("Cost of", "Speed-up with") for check in CHECKS]
        parts.append(table(["Workload", *header], checked))
    for row in rows:
        if ONE_THREAD in row:
            one, many = row["peak_gflops"]
            parts.append(
                f"{row['name']}: {results['threads']} threads are "
                f"{ratio(row[ONE_THREAD], row['oprun']):.2f} times one; the FMA peak grows "
                f"{many / one:.2f} times, from {one:.0f} to {many:.0f} GFLOP/s"
            )
    missed = [f"MISSED {what}" for row in rows for what in shortfalls(row)]
    return "\n\n".join([*parts, "\n".join(missed) or "Every row meets its requirement."])


def as_chart(results: dict[str, Any]) -> str:
    """Bars that start at the peer's speed, on a scale of ratios, for light and dark pages."""
    rows = results["rows"]
    left, span, pitch, top = 150, 400, 26, 34
    low = min(0, math.floor(math.log2(min(map(speed_up, rows)))))
    high = max(1, math.ceil(math.log2(max(map(speed_up, rows)))))
    bottom = top + pitch * len(rows)

    def place(value: float) -> int:
        return round(left + span * (math.log2(value) - low) / (high - low))

    def text(x: int, y: int, words: str, anchor: str = "start") -> str:
        return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{escape(words)}</text>'

    shapes = [text(left, 18, "oprun's speed-up over PyTorch, or ONNX Runtime for inference")]
    for value in (2.0**power for power in range(low, high + 1)):
        shapes.append(f'<path d="M{place(value)} {top}V{bottom}" stroke="#888" opacity=".3"/>')
        shapes.append(text(place(value), bottom + 16, f"{value:g}x", "middle"))
    for index, row in enumerate(rows):
        y = top + pitch * index + 4
        start, end = sorted((place(1), place(speed_up(row))))
        shapes.append(text(left - 10, y + 14, row["name"], "end"))
        shapes.append(
            f'<rect x="{start}" y="{y}" width="{end - start}" height="18" fill="#3b82c4"/>'
        )
        shapes.append(text(end + 6, y + 14, f"{speed_up(row):.2f}x"))
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{left + span + 60}" '
        f'height="{bottom + 26}" font-family="sans-serif" font-size="13" fill="#777">'
    )
    return "\n".join([head, *shapes, "</svg>\n"])
