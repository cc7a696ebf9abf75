"""The results as Markdown: of one run, or of two side by side."""

from collections.abc import Iterator
from typing import Any

from benchmarks.speed.commands.measuring import Cost
from benchmarks.tables import line

# "work", "input", "baseline" and, unless it failed, the costs that `PAIRS` names.
Result = dict[str, Any]

PAIRS = {"Command": ("command", "program"), "Python call": ("call", "baseline_call")}


def one_run(results: list[Result], *, cpu: bool) -> Iterator[str]:
    """A command stands beside its baseline as a whole program, and a call beside the bare call."""
    header = [cell for title in PAIRS for cell in (title, "Baseline", "Ratio")]
    yield from _head("Work", "Input", *header, "The baseline")
    for result in results:
        cells = [
            cell
            for ours, theirs in PAIRS.values()
            for cell in (
                _cost(result, ours, cpu),
                _cost(result, theirs, cpu) if ours in result else "",
                _ratio(result, ours, theirs, cpu),
            )
        ]
        yield line(f"`{result['work']}`", result["input"], *cells, result["baseline"])


def two_runs(before: list[Result], after: list[Result], *, cpu: bool) -> Iterator[str]:
    """Each ratio is to the baseline of its own run. Work that only one run has keeps its row."""
    runs = [{(each["work"], each["input"]): each for each in run} for run in (before, after)]
    header = [
        cell for title in PAIRS for cell in (f"{title} before", "After", "Ratio to the baseline")
    ]
    yield from _head("Work", "Input", *header, "The baseline")
    for (work, size), result in (runs[0] | runs[1]).items():
        sides, cells = [run.get((work, size), {}) for run in runs], []
        for ours, theirs in PAIRS.values():
            ratios = (_ratio(side, ours, theirs, cpu) for side in sides)
            cells += [_cost(side, ours, cpu) for side in sides]
            cells += [", then ".join(filter(None, ratios))]
        yield line(f"`{work}`", size, *cells, result["baseline"])


def _head(*titles: str) -> Iterator[str]:
    yield line(*titles)
    yield line(*["---"] * len(titles))


def _seconds(result: Result, name: str, cpu: bool) -> float:
    cost = Cost(*result[name])
    return cost.cpu_seconds if cpu else cost.seconds


def _cost(result: Result, name: str, cpu: bool) -> str:
    if name not in result:
        return "FAILED" if result.get("failed") else ""
    unit = "CPU s" if cpu else "s"
    return f"{_seconds(result, name, cpu):.2f} {unit}, {Cost(*result[name]).peak_mib:,.0f} MiB"


def _ratio(result: Result, ours: str, theirs: str, cpu: bool) -> str:
    if ours not in result:
        return ""
    return f"{_seconds(result, ours, cpu) / _seconds(result, theirs, cpu):.1f}"
