"""Turn Meson's testlog.json into lines for tools/test: "passed N", "failed WHAT", "skipped WHY".

The output of a program that failed goes to standard error. A test skips loudly by printing a line
that starts with "SKIP".
"""

import json
import re
import sys
from pathlib import Path

TOTALS = re.compile(r"^\d+%: Checks: (\d+), Failures: (\d+), Errors: (\d+)$", re.MULTILINE)
FAILURE = re.compile(r"^.+?:\d+:[FE]:.*$", re.MULTILINE)
SKIP = re.compile(r"^SKIP\w*:? *(.*)$", re.MULTILINE)


def tally(name: str, result: str, output: str) -> None:
    for reason in SKIP.findall(output) or (["no reason given"] if result == "SKIP" else []):
        print(f"skipped {name}: {reason}")
    totals = [[int(number) for number in line] for line in TOTALS.findall(output)]
    failed = sum(failures + errors for _, failures, errors in totals)
    print("passed", sum(checks for checks, _, _ in totals) - failed)
    if result in ("OK", "SKIP") and not failed:
        return
    print(f"--- {name}: {result}\n{output.rstrip()}", file=sys.stderr)
    causes = FAILURE.findall(output)
    for index in range(max(failed, 1)):
        print(f"failed {name}: {causes[index][:300] if index < len(causes) else result}")


def main() -> None:
    programs = [json.loads(line) for line in Path(sys.argv[1]).read_bytes().splitlines()]
    if not programs:
        print("failed no test program ran")
    for program in programs:
        output = f"{program.get('stdout') or ''}\n{program.get('stderr') or ''}"
        tally(program["name"], program["result"], output)


if __name__ == "__main__":
    main()
