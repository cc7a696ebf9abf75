"""What the experiments on the papers' recipes share: resumable runs, and Markdown tables."""

import json
import logging
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import ctsieve
from ctsieve.io.scans import as_scan
from ctsieve.store.arrays import load_arrays, save_arrays
from ctsieve.store.keys import content_key


@dataclass(frozen=True, eq=False)
class Trial:
    """A trained recipe's (candidates, views, experts) probabilities on the test cases."""

    probabilities: np.ndarray
    card: dict[str, Any]
    cpu_seconds: float

    def scores(self, views: int | None = None) -> np.ndarray:
        return self.probabilities[:, :views].mean(axis=(1, 2), dtype=np.float64)


def run_trial(
    recipe: str,
    settings: Mapping[str, Any],
    training: ctsieve.Dataset,
    test: Sequence[ctsieve.Case],
    work: Path,
) -> Trial:
    """Train and score, unless `work` holds the result of the same recipe and settings."""
    cases = [(case.id, case.candidates.centres_mm.tolist()) for case in (*training.cases, *test)]
    folder = work / f"{recipe}-{content_key(dict(settings), cases)}"
    result, card = folder.with_name(f"{folder.name}.npz"), folder / "card.json"
    if not result.exists():
        began = time.process_time()
        if not card.exists():
            ctsieve.train(
                training, output=folder, recipe=recipe, settings=settings, work=work / "training"
            )
        model = ctsieve.load_model(folder)
        parts = [model.view_probabilities(as_scan(c.source), c.candidates) for c in test]
        seconds = time.process_time() - began
        save_arrays(result, {"probabilities": np.concatenate(parts), "cpu_seconds": seconds})
    stored, described = load_arrays(result), json.loads(card.read_text(encoding="utf-8"))
    return Trial(stored["probabilities"], described, float(stored["cpu_seconds"]))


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
