"""Figures. They are built without pyplot, so they need no display and leave no global state."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from ctsieve.core.errors import InputError
from ctsieve.evaluation.froc import FP_RATES, froc_curve
from ctsieve.evaluation.summary import BAND_RATES, Evaluation
from ctsieve.store.atomic import atomic_write

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D

SUFFIXES = (".png", ".svg", ".pdf")
# Okabe and Ito's colours, which readers with colour blindness can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_MARKERS, _LINES = "osD^v", ("-", ":", "-.")


@dataclass(frozen=True)
class Curve:
    """One FROC curve. It has a band if its evaluation has resamples."""

    name: str
    evaluation: Evaluation
    colour: str | None = None
    dashed: bool = False


def distinct_names(paths: Sequence[Path]) -> list[str]:
    """The ends of the paths, with as many folders as it takes to tell them apart."""
    parts = [Path(os.path.normpath(path.absolute())).parts for path in paths]
    depths = range(1, max(map(len, parts)) + 1)
    depth = next(n for n in depths if len({each[-n:] for each in parts}) == len(set(parts)))
    return [str(Path(*each[-depth:])) for each in parts]


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def marker(index: int) -> str:
    """It changes when the colours start over."""
    return _MARKERS[index // len(COLOURS) % len(_MARKERS)]


def new_figure(width_in: float, height_in: float, dpi: int = 130) -> Figure:
    from matplotlib.figure import Figure

    return Figure(figsize=(width_in, height_in), dpi=dpi, layout="constrained")


def froc_figure(curves: Sequence[Curve]) -> Figure:
    """Sensitivity against false positives per scan, over the range that the CPM covers."""
    figure, axes = _chart("False positives per scan", "Sensitivity")
    low, high = FP_RATES[0], FP_RATES[-1]
    lines = []
    for index, curve in enumerate(curves):
        tint = curve.colour or colour(index)
        rates, found = froc_curve(curve.evaluation.matches)
        rates, found = np.append(rates, max(rates[-1], high)), np.append(found, found[-1])
        # A tie is straight in the rate, so it bends on this axis and needs points along it.
        between = np.setdiff1d(BAND_RATES, rates)
        found = np.append(found, np.interp(between, rates, found))
        rates = np.append(rates, between)
        order = np.argsort(rates, kind="stable")
        style = "--" if curve.dashed else _LINES[index // len(COLOURS) % len(_LINES)]
        lines += axes.plot(rates[order].clip(low / 2), found[order], style, color=tint)
        if len(curve.evaluation.resampled):
            axes.fill_between(BAND_RATES, *curve.evaluation.band, color=tint, alpha=0.13, lw=0)
    axes.set_xscale("log", base=2)
    axes.set_xlim(low, high)
    axes.set_xticks(FP_RATES, [f"{rate:g}" for rate in FP_RATES])
    _legend(figure, lines, [f"{c.name} (CPM {c.evaluation.cpm:.3f})" for c in curves])
    return figure


def sweep_figure(series: Mapping[str, ArrayLike], label: str, *, log: bool = False) -> Figure:
    """CPM against a setting. Each series has rows of (setting, CPM, lower, upper)."""
    figure, axes = _chart(label, "CPM")
    lines, settings = [], set()
    for index, rows in enumerate(series.values()):
        values, cpm, lower, upper = np.array(sorted(np.asarray(rows).tolist())).T
        lines += axes.plot(values, cpm, marker=marker(index), color=colour(index))
        axes.vlines(values, lower, upper, color=colour(index), alpha=0.3, lw=4)
        settings |= set(values)
    axes.autoscale(axis="y")  # the differences are often a few hundredths
    if log:
        axes.set_xscale("log")
        axes.minorticks_off()
    axes.set_xticks(sorted(settings), [f"{value:g}" for value in sorted(settings)])
    _legend(figure, lines, list(series))
    return figure


def check_plot_path(path: str | os.PathLike[str]) -> None:
    if Path(path).suffix.lower() not in SUFFIXES:
        raise InputError(f"{path}: a plot's name must end in {', '.join(SUFFIXES)}.")


def save_figure(figure: Figure, path: str | os.PathLike[str]) -> None:
    check_plot_path(path)
    with atomic_write(path) as temporary:
        figure.savefig(temporary)


def _chart(x_label: str, y_label: str) -> tuple[Figure, Axes]:
    figure = new_figure(6.4, 4.2)
    axes = figure.add_subplot(xlabel=x_label, ylabel=y_label, ylim=(-0.01, 1.02))
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def _legend(figure: Figure, lines: Sequence[Line2D], names: Sequence[str]) -> None:
    """Below the axes, where it hides no curve. Names are text, even with a dollar sign in them."""
    columns = 2 if max(map(len, names)) <= 40 else 1
    legend = figure.legend(
        lines, names, loc="outside lower center", ncols=columns, frameon=False, fontsize=9
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
    figure.set_figheight(figure.get_figheight() + 0.2 * -(-len(names) // columns))
