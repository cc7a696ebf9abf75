"""The Roth recipes and the curve over N views, on real scans with nodules blended in.

python -m benchmarks.roth_blended ../shared/data WORK
"""

from dataclasses import replace
from pathlib import Path

import numpy as np

import ctsieve
from benchmarks.experiments import print_table, run_from_command_line, run_trial
from ctsieve.candidates.classical import detect_candidates
from ctsieve.datasets.crops import read_crops
from ctsieve.evaluation.froc import sensitivity_at
from ctsieve.evaluation.matching import Reference, hits, match
from ctsieve.evaluation.roc import marks_auc
from ctsieve.io.scans import as_scan
from ctsieve.training.blending.transplant import write_blended

LESIONS_PER_SCAN = {"train": 100, "test": 50}
KEPT_SHARE = 0.25  # of the false candidates; false-positive rates are scaled back up
FP_RATES = np.array([3, 8])
VIEW_COUNTS = (1, 2, 4, 8, 16, 32, 100)

# For so short a schedule: a quarter of the batch sizes, and twice the learning rate.
SHORT = {
    "steps": 8000,
    "learning_rate": 0.002,
    "stages": [[700, 16, 1], [300, 16, 1], [100, 8, 0.1], [100, 4, 0.01]],
    "ten_crop": False,
}
SETTINGS = {
    "roth-2.5d": SHORT,
    "roth-2d": SHORT,
    "roth-3d": SHORT | {"shifts": 2, "turns": 2},
}


def blended_cases(data: Path, work: Path, side: str) -> tuple[ctsieve.Case, ...]:
    """One copy of each scan of a side, with the classical lung detector's candidates."""
    folder = work / side
    if not (folder / "scans.csv").exists():
        reserved = (data / "reserved_patients.txt").read_text().split()
        crops = [
            c for c in read_crops(data / "nodules/nodules.csv") if c.patient_id not in reserved
        ]
        count = LESIONS_PER_SCAN[side]
        write_blended(data / "scans", crops, folder, copies=1, lesions_per_copy=count, side=side)
    cases = []
    for case in ctsieve.read_dataset(folder).cases:
        listed = work / f"candidates-{case.id}.csv"
        if not listed.exists():
            found = detect_candidates(replace(as_scan(case.source), id=case.id), "lung")
            kept = np.random.default_rng(0).random(len(found)) < KEPT_SHARE
            ctsieve.write_marks(found.take(kept | hits(found, case.lesions).any(axis=1)), listed)
        cases.append(replace(case, candidates=ctsieve.read_marks(listed)))
    return tuple(cases)


def experiment(data: Path, work: Path) -> None:
    training = ctsieve.Dataset(blended_cases(data, work, "train"), "blended scans")
    test = blended_cases(data, work, "test")
    trials = {
        name: run_trial(name, fields, training, test, work) for name, fields in SETTINGS.items()
    }
    candidates = ctsieve.Marks.concatenate(case.candidates for case in test)
    reference = Reference(
        {case.id: case.patient_id for case in test},
        ctsieve.Marks.concatenate(case.lesions for case in test),
        ctsieve.Marks.concatenate(case.excluded for case in test),
    )

    def figures(scores: np.ndarray) -> list[str]:
        matches = match(replace(candidates, probabilities=scores), reference, max_marks=None)
        values = (marks_auc(matches), *sensitivity_at(matches, FP_RATES * KEPT_SHARE))
        return [f"{value:.3f}" for value in values]

    first = match(candidates, reference, max_marks=None)
    print(f"Training and validation: {sum(len(case.lesions) for case in training.cases)} nodules.")
    print(
        f"Test: {len(test)} scans; the candidates reach {first.reached.sum()} of "
        f"{len(first.lesions)} nodules, and {len(first.false_scores)} kept ones are false.\n"
    )
    print_table(
        ["Recipe", "N", "AUC", *(f"Sensitivity at {rate}" for rate in FP_RATES), "CPU s"],
        [
            ["tier one alone", "", *figures(candidates.probabilities), ""],
            *(
                [f"`{name}`", t.probabilities.shape[1], *figures(t.scores()), round(t.cpu_seconds)]
                for name, t in trials.items()
            ),
        ],
    )
    print_table(
        ["AUC / sensitivity at 3", *(f"N = {count}" for count in VIEW_COUNTS)],
        (
            [
                f"`{name}`",
                *(
                    " / ".join(figures(trial.scores(count))[:2])
                    if count <= trial.probabilities.shape[1]
                    else ""
                    for count in VIEW_COUNTS
                ),
            ]
            for name, trial in trials.items()
            if trial.probabilities.shape[1] > 1
        ),
    )


if __name__ == "__main__":
    run_from_command_line(experiment, __doc__)
