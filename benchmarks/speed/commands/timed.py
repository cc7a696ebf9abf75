"""A process that calls a function on each pair of paths, and notes what each call cost.

`python -m benchmarks.speed.commands.timed MODULE:FUNCTION NOTES DATA OUTPUT [DATA OUTPUT ...]`
"""

import json
import os
import sys
import time
from pathlib import Path
from pkgutil import resolve_name


def cpu_seconds() -> float:
    return time.process_time() + sum(os.times()[2:4])


def memory_mib(process: int | str, field: str) -> float:
    """Linux's own figure: `VmRSS` now, or `VmHWM` at most. `ru_maxrss` starts at the parent's."""
    return int(Path(f"/proc/{process}/status").read_text().split(f"{field}:")[1].split()[0]) / 1024


def main(name: str, notes: str, *paths: str) -> None:
    function, calls = resolve_name(name), []
    for data, output in zip(paths[::2], paths[1::2], strict=True):
        start, cpu = time.monotonic(), cpu_seconds()
        function(Path(data), Path(output))
        end = time.monotonic()
        calls.append([end, end - start, cpu_seconds() - cpu, memory_mib("self", "VmHWM")])
    Path(notes).write_text(json.dumps(calls))


if __name__ == "__main__":
    main(*sys.argv[1:])
