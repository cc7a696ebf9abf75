"""The five Eun recipes and roth-2d on LUNA16's own candidates, given as axial patches.

python -m benchmarks.eun_patches ../shared/data WORK
"""

import csv
from collections import defaultdict
from pathlib import Path

import numpy as np

import ctsieve
from benchmarks.experiments import (
    print_table,
    resampled_auc,
    run_from_command_line,
    run_trial,
    with_interval,
)
from ctsieve.datasets.patches import Patch, read_patches
from ctsieve.evaluation.froc import resampled_sensitivity, sensitivity_at
from ctsieve.evaluation.matching import Reference, match
from ctsieve.evaluation.roc import roc_auc

TEST_SUBSETS = ("6", "7")
NEGATIVE_WEIGHT = 81.4  # how many of LUNA16's false candidates each sampled one stands for
FP_RATES = np.array([2, 4, 8])  # below these, one sampled negative moves the curve too far

# The negatives are too few to be shown plain, as the paper does: each would be seen many times.
EUN = {
    "steps": 2400,
    "batch_size": 32,
    "autoencoder_steps": 1200,
    "negative_weight": NEGATIVE_WEIGHT,
    "copy_negatives": True,
}
SETTINGS = {
    "eun-ae": EUN,
    "eun-r": EUN,
    "eun-s": EUN,
    "roth-2d": {"steps": 6000, "shifts": 2, "turns": 2, "ten_crop": False},
    "eun-dae": EUN,
    "eun-a": EUN,
}
PAIRS = (("eun-ae", "eun-r"), ("eun-dae", "eun-r"), ("eun-r", "eun-a"), ("eun-a", "eun-s"))


def rows_of(path: Path) -> list[dict[str, str]]:
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def stacked(patches: list[Patch]) -> ctsieve.Case:
    """One scan's patches as a case. Each fills three slices, and so all three channels."""
    first = patches[0]
    hu = np.repeat(np.concatenate([patch.scan.hu for patch in patches]), 3, axis=0)
    scan = ctsieve.Scan.from_array(hu, first.scan.affine, id=first.scan_id)
    heights_mm = (3 * np.arange(len(patches)) + 1) * scan.spacing_mm[0]
    classes = [int(patch.is_lesion) for patch in patches]
    marks = ctsieve.Marks.of(scan.id, heights_mm[:, None] * (0, 0, 1), columns={"class": classes})
    return ctsieve.Case(scan.id, first.patient_id, scan, candidates=marks)


def experiment(data: Path, work: Path) -> None:
    table, luna = data / "patches/patches.csv", rows_of(data / "luna16/scans.csv")
    listed = (data / "patches/seriesuids.csv").read_text().split()
    tested = {
        row["seriesuid"]: row["patient_id"]
        for row in luna
        if row["subset"] in TEST_SUBSETS and row["seriesuid"] in listed
    }
    barred = {*tested.values(), *(data / "reserved_patients.txt").read_text().split()}
    barred |= ctsieve.read_dataset(data / "scans").test_patients
    patches, rows_by_scan = read_patches(table), defaultdict(list)
    for row, patch in enumerate(patches):
        rows_by_scan[patch.scan_id].append(row)
    cases = [stacked([patches[row] for row in rows]) for rows in rows_by_scan.values()]
    training = ctsieve.Dataset(tuple(c for c in cases if c.patient_id not in barred), "patches")
    test = [case for case in cases if case.id in tested]
    trials = {
        name: run_trial(name, fields, training, test, work) for name, fields in SETTINGS.items()
    }

    rows = [row for case in test for row in rows_by_scan[case.id]]
    places = ctsieve.read_marks(table).take(rows)
    labels = np.array([patches[row].is_lesion for row in rows])
    patients = [patches[row].patient_id for row in rows]
    reference = Reference(
        tested,
        ctsieve.read_marks(data / "luna16/annotations.csv"),
        ctsieve.read_marks(data / "luna16/annotations_excluded.csv"),
    )
    figures, samples, rates = {}, {}, FP_RATES / NEGATIVE_WEIGHT
    for name, trial in trials.items():
        marks = ctsieve.Marks.of(places.scan_ids, places.centres_mm, probabilities=trial.scores())
        matches = match(marks, reference)
        figures[name] = np.append(roc_auc(labels, trial.scores()), sensitivity_at(matches, rates))
        samples[name] = np.column_stack(
            [
                resampled_auc(labels, trial.scores(), patients),
                resampled_sensitivity(matches, rates, 1000, 0),
            ]
        )

    known = np.concatenate([case.candidates.columns["class"] for case in training.cases])
    print(f"Training and validation: {len(known)} candidates, {known.sum()} true.")
    print(
        f"Test: {len(labels)} candidates, {labels.sum()} true, in {len(tested)} scans; they reach "
        f"{matches.reached.sum()} of {len(matches.lesions)} nodules.\n"
    )
    measures = ["AUC", *(f"Sensitivity at {rate}" for rate in FP_RATES)]
    print_table(
        ["Recipe", *measures, "Negatives of each expert", "Steps", "CPU s"],
        (
            [
                f"`{name}`",
                *map(with_interval, figures[name], samples[name].T),
                ", ".join(map(str, trial.card["category_sizes"])),
                round(trial.card["training"]["expert_steps"]),
                round(trial.cpu_seconds),
            ]
            for name, trial in trials.items()
        ),
    )
    print_table(
        ["Difference", *measures],
        (
            [
                f"`{a}` - `{b}`",
                *map(with_interval, figures[a] - figures[b], (samples[a] - samples[b]).T),
            ]
            for a, b in PAIRS
        ),
    )


if __name__ == "__main__":
    run_from_command_line(experiment, __doc__)
