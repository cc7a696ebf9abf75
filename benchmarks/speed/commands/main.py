"""Time every command and its Python call on synthetic inputs, each beside a baseline.

A command is a whole process, and so is its baseline. A Python call is timed after one call that
warms the process, and its baseline after its imports. `check` has no call of its own, so reading
its data set stands for it, and `review` has none. `review` is timed until it has served a slice of
every scan. Memory is the peak of a process and its workers together. A ratio is ctsieve's time
over the baseline's. The ctsieve under test is copied and byte-compiled, as pip would install it,
and Numba's compiling is left out.
"""

import argparse
import compileall
import json
import shutil
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from itertools import count
from pathlib import Path
from statistics import median

import ctsieve
from benchmarks.speed.commands import table
from benchmarks.speed.commands.calls import run_of
from benchmarks.speed.commands.measuring import Cost, Meter
from benchmarks.speed.commands.sizes import LARGER
from benchmarks.speed.commands.works import SCORE, WORKS, Input, Work

SCALES = (1, LARGER)
NAMES = list(dict.fromkeys(work.name.split()[0] for work in WORKS))
MOST_REPEATS, REPEAT_SECONDS = 3, 1.0  # a command is repeated until its runs have taken so long


class Bench:
    """Inputs and the runs on them lie in `data`. All that is timed writes into `scratch`."""

    def __init__(self, source: Path, data: Path, scratch: Path) -> None:
        package = shutil.copytree(
            source / "ctsieve",
            scratch / "installed/ctsieve",
            ignore=shutil.ignore_patterns("__pycache__"),
        )
        compileall.compile_dir(package, quiet=1)
        self._meter = Meter(package.parent, package.parent / "kernels")
        self._data, self._scored = data, set()
        self._outputs = (scratch / f"output-{n}" for n in count())

    def results(self, work: Work) -> Iterator[table.Result]:
        """The Python calls come first, and so warm the disk's cache."""
        folders, calls = [self._folder(work.input, scale) for scale in SCALES], []
        if work.call:
            calls = self._without_compiling(partial(self._calls, work.call, folders))
        for n, (scale, data) in enumerate(zip(SCALES, folders, strict=True)):
            use = work.use and partial(work.use, scans=work.input.count * scale)
            once = partial(self._command, work.words, data, use)
            (command,) = _typical(partial(self._without_compiling, once))
            program, bare = _typical(partial(self._baseline, work.baseline.function, data))
            costs = {"command": command, "program": program, "baseline_call": bare}
            yield _described(work, scale) | costs | ({"call": calls[n]} if calls else {})

    def _without_compiling(self, measure: Callable[[], list[Cost]]) -> list[Cost]:
        """Numba compiles once after installing. If it did while the clock ran, measure again."""
        costs = measure()
        start = time.time() - sum(cost.seconds for cost in costs)
        compiled = any(file.stat().st_mtime > start for file in self._meter.kernels.rglob("*.nbi"))
        return measure() if compiled else costs

    def _folder(self, wanted: Input, scale: int) -> Path:
        folder = self._data / f"{wanted.make.__name__}-{scale}"
        if not (made := folder.with_suffix(".made")).exists():
            shutil.rmtree(folder, ignore_errors=True)
            wanted.make(folder, scale)
            made.touch()
        if wanted.run and folder not in self._scored:
            shutil.rmtree(run_of(folder), ignore_errors=True)  # another ctsieve may have made it
            self._command(f"{SCORE} RUN", folder)
            self._scored.add(folder)
        return folder

    def _paths(self, data: Path) -> list[Path]:
        return [data, next(self._outputs)]

    def _calls(self, function: str, folders: list[Path]) -> list[Cost]:
        paths = [path for data in (folders[0], *folders) for path in self._paths(data)]
        return self._meter.calls(f"benchmarks.speed.commands.calls:{function}", paths)[1][1:]

    def _command(self, words: str, data: Path, use: Callable | None = None) -> list[Cost]:
        places = {"DATA": data, "RUN": run_of(data), "OUT": next(self._outputs)}
        parts = (word.partition("/") for word in words.split())
        given = [places[head] / tail if head in places else head for head, _, tail in parts]
        return [self._meter.command(given, use)]

    def _baseline(self, function: str, data: Path) -> list[Cost]:
        name = f"benchmarks.speed.commands.baselines.{function}"
        whole, calls = self._meter.calls(name, self._paths(data))
        return [whole, *calls]


def _typical(measure: Callable[[], list[Cost]]) -> list[Cost]:
    """The medians of a few runs where one is short. The first cost is that of the whole run."""
    runs = [measure()]
    while len(runs) < MOST_REPEATS and sum(run[0].seconds for run in runs) < REPEAT_SECONDS:
        runs.append(measure())
    return [Cost(*map(median, zip(*costs, strict=True))) for costs in zip(*runs, strict=True)]


def _described(work: Work, scale: int) -> table.Result:
    amount = work.input.count * scale
    size = f"{amount:,} {work.input.unit}{'s' * (amount > 1)}"
    return {"work": work.name, "input": size, "baseline": work.baseline.meaning}


def _measured(names: list[str], source: Path, kept: Path | None) -> list[table.Result]:
    results = []
    with tempfile.TemporaryDirectory(prefix="ctsieve-benchmark-") as scratch:
        bench = Bench(source, (kept or Path(scratch, "data")).absolute(), Path(scratch))
        for work in (work for work in WORKS if work.name.split()[0] in names):
            print(f"Timing {work.name}", file=sys.stderr)
            try:
                results += list(bench.results(work))
            except Exception:  # the other commands are still worth their figures
                traceback.print_exc()
                results += [_described(work, scale) | {"failed": True} for scale in SCALES]
    return results


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks commands", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="COMMAND", help=f"of: {', '.join(NAMES)} (default: all)")
    add("--source", type=Path, metavar="DIR", help="time the ctsieve in this src folder")
    add("--data", type=Path, metavar="DIR", help="keep the inputs (2 GB) here, or reuse them")
    add("--save", type=Path, metavar="FILE", help="also write the results as JSON")
    add("--show", type=Path, nargs="+", metavar="FILE", help="print one saved run, or join two")
    add("--cpu", action="store_true", help="print CPU seconds, as on a busy machine")
    asked = parser.parse_args(arguments)
    if unknown := [name for name in asked.names if name not in NAMES]:
        parser.error(f"no command {unknown[0]}. Choose from: {', '.join(NAMES)}.")
    source = asked.source or Path(ctsieve.__file__).parents[1]
    if not (source / "ctsieve").is_dir():
        parser.error(f"{source} has no folder ctsieve. Give the src folder of a checkout.")
    if len(asked.show or ()) > 2:
        parser.error("--show takes one file, or two: before and after.")
    if absent := [path for path in asked.show or () if not path.is_file()]:
        parser.error(f"{absent[0]}: no such file. Give one that --save wrote.")
    if asked.show:
        runs = [json.loads(path.read_text()) for path in asked.show]
    else:
        # Opened first, so that a bad path costs no measurement.
        with asked.save.open("w") if asked.save else nullcontext() as file:
            runs = [_measured(asked.names or NAMES, source, asked.data)]
            if file:
                json.dump(runs[0], file, indent=1)
    layout = table.one_run if len(runs) == 1 else table.two_runs
    print(*layout(*runs, cpu=asked.cpu), sep="\n")
    return int(any(result.get("failed") for run in runs for result in run))
