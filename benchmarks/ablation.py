"""Choose the default tier two on validation data: `python -m benchmarks.ablation DATA WORK`.

Each variant is trained on one half of the training side and scored on the other half's scans and
blended copies. All share the proposers and candidates that `ctsieve train --work WORK` leaves.
"""

import time
from dataclasses import replace
from pathlib import Path

import numpy as np

import ctsieve
from benchmarks.experiments import print_table, run_from_command_line, with_interval
from ctsieve.datasets.crops import read_crops
from ctsieve.datasets.patches import read_patches
from ctsieve.evaluation.froc import FP_RATES, found_shares
from ctsieve.model.aggregate import view_scorer, zooms_for
from ctsieve.model.card import Calibration
from ctsieve.model.sessions import open_graph
from ctsieve.training.calibration import HeldOut, calibrated, fit_calibration
from ctsieve.training.data.labels import with_diameters
from ctsieve.training.device import torch_device
from ctsieve.training.experts.fit import Fitted
from ctsieve.training.experts.stage import fit_round
from ctsieve.training.job import Job, without_patients
from ctsieve.training.proposer.stage import FirstTier
from ctsieve.training.stages import first_tier_of
from ctsieve.training.validation import held_out_matches, tier_one_marks
from ctsieve.views.poses import fixed_poses

VIEWS = (1, 4, 16)
SCANS = 20  # of the held-out half, to bound the time
VARIANTS = {
    "3 experts, autoencoder categories": {"experts": 3, "split": "autoencoder"},
    "3 experts, random split": {"experts": 3, "split": "random"},
    "1 expert": {"experts": 1, "split": "all"},
    "1 expert, no patches": {"experts": 1, "split": "all", "patch_share": 0.0},
}


def training_side(data: Path, work: Path) -> Job:
    dataset, recipe = ctsieve.read_dataset(data / "scans"), ctsieve.load_recipe()
    crops = read_crops(data / "nodules" / "nodules.csv")
    patches = read_patches(data / "patches" / "patches.csv")
    cases = tuple(with_diameters(case, recipe) for case in dataset.cases)
    job = Job(dataset.name, cases, crops, patches, recipe, work, None, 0, torch_device("auto"))
    rows = [line.split(",") for line in (data / "luna16" / "scans.csv").read_text().splitlines()]
    subset_7 = {row[2] for row in rows if row[1] == "7"} - {"LIDC-IDRI-0007"}
    reserved = (data / "reserved_patients.txt").read_text().split()
    return without_patients(job, {*dataset.test_patients, *subset_7, *reserved})


def held_out_by_views(job: Job, first: FirstTier, fitted: Fitted) -> dict[int, list[HeldOut]]:
    experts, poses = open_graph(fitted.graph), fixed_poses(job.recipe)
    pairs = zip(first.scans, first.candidates, strict=True)
    pairs = [(s, m) for s, m in pairs if s.part == job.rounds[0].held and s.case.fully_annotated]
    results = {views: [] for views in VIEWS}
    for scan, marks in pairs[:SCANS]:
        marks = replace(marks, columns={**marks.columns, "weight": np.ones(len(marks))})
        zooms = zooms_for(marks.diameters_mm, job.recipe)
        scorer = view_scorer(scan.scan(), marks.centres_mm, zooms, poses, experts, job.recipe)
        table = scorer(np.arange(len(marks)), slice(max(VIEWS))).astype(float)
        for views in VIEWS:
            means = table[:, :views].mean(axis=(1, 2))
            results[views].append(HeldOut(scan, replace(marks, probabilities=means)))
    return results


def cpms(held_out: list[HeldOut], marks_of, recipe: ctsieve.Recipe) -> np.ndarray:
    """The CPM, then that of 300 resamples of the scans and copies. Every call draws alike."""
    matches = held_out_matches(held_out, marks_of, recipe)
    names = list(matches.reference.patients)
    matches = replace(matches, reference=replace(matches.reference, patients={n: n for n in names}))
    rng, rows = np.random.default_rng(0), matches.reference.patient_rows[matches.lesion_scans]
    draws = [
        np.ones(len(names)),
        *rng.multinomial(len(names), np.full(len(names), 1 / len(names)), 300),
    ]
    return np.array(
        [
            np.average(found_shares(matches, FP_RATES, draws=d).mean(axis=0), weights=d[rows])
            for d in draws
        ]
    )


def ablate(job: Job, first: FirstTier, variants: dict) -> None:
    rows = []
    for name, fields in variants.items():
        variant = replace(job, recipe=job.recipe.changed(**fields))
        fitted = fit_round(variant, first, job.rounds[0], first.folder / "experts", None, None)
        by_views = held_out_by_views(variant, first, fitted)
        held, recipe = by_views[max(VIEWS)], variant.recipe
        fusion = fit_calibration(held, recipe, fuse=True)
        alone = [
            cpms(each, lambda one: calibrated(one, Calibration()), recipe)[0]
            for each in by_views.values()
        ]
        fused = cpms(held, lambda one, fusion=fusion: calibrated(one, fusion), recipe)
        base = cpms(held, tier_one_marks, recipe)
        gain = with_interval(fused[0] - base[0], fused[1:] - base[1:], "+.3f")
        rows.append([name, *(f"{value:.3f}" for value in (*alone, fused[0])), gain])
    lesions = sum(len(one.scan.case.lesions) for one in held)
    print(
        f"{len(held)} scans and copies, {lesions} lesions; tier one alone has CPM {base[0]:.3f}\n"
    )
    header = ["Tier two", *(f"{views} views" for views in VIEWS), "Fused", "Gain over tier one"]
    print_table(header, rows)


def experiment(data: Path, work: Path) -> None:
    job, first, _ = first_tier_of(training_side(data, work), time.monotonic())
    ablate(job, first, VARIANTS)


if __name__ == "__main__":
    run_from_command_line(experiment, __doc__)
