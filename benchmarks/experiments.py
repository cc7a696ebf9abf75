"""What the experiments on accuracy share: intervals, Markdown tables and a command line."""

import logging
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np


def resampled_auc(labels: np.ndarray, scores: np.ndarray, groups: Sequence[str]) -> np.ndarray:
    """The AUC of 1,000 resamples of the groups. They are the same in every call, so they pair."""
    from ctsieve.evaluation.roc import roc_auc

    names, rows = np.unique(groups, return_inverse=True)
    chances = np.full(len(names), 1 / len(names))
    draws = np.random.default_rng(0).multinomial(len(names), chances, 1000)
    return np.array([roc_auc(labels, scores, draw[rows]) for draw in draws])


def with_interval(value: float, resampled: np.ndarray, form: str = ".3f") -> str:
    low, high = np.nanpercentile(resampled, (2.5, 97.5))
    return f"{value:{form}} ({low:{form}} to {high:{form}})"


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(map(str, row)), "|")
    print()


def run_from_command_line(experiment: Callable[[Path, Path], None], description: str) -> None:
    import argparse

    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder of real data")
    parser.add_argument("work", type=Path, help="results are kept here; a second run resumes")
    arguments = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    arguments.work.mkdir(parents=True, exist_ok=True)
    experiment(arguments.data, arguments.work)
