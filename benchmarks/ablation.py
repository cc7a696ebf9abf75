"""Choose the default tier two on validation data: `python -m benchmarks.ablation DATA WORK`.

Each variant is trained on one half of the training side and scored on the other half's scans and
blended copies. All share the proposers and candidates that `ctsieve train --work WORK` leaves.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np

import ctsieve
from benchmarks.experiments import print_table, run_from_command_line, with_interval
from ctsieve.datasets.crops import read_crops
from ctsieve.datasets.patches import read_patches
from ctsieve.evaluation.froc import FP_RATES, found_shares
from ctsieve.model.card import Calibration
from ctsieve.model.scoring import TierTwo
from ctsieve.model.sessions import open_graph
from ctsieve.training.budget import Budget
from ctsieve.training.calibration import fit_calibration
from ctsieve.training.data.labels import with_diameters
from ctsieve.training.experts.fit import Fitted
from ctsieve.training.held_out import FirstPass, HeldOut, held_out_matches
from ctsieve.training.job import TrainingJob, without_patients
from ctsieve.training.loop import torch_device
from ctsieve.training.tier_one import FirstTier, first_tier_of
from ctsieve.training.tier_two import fit_round
from ctsieve.views.poses import fixed_poses

VIEWS = (1, 4, 16)
SCANS = 20  # of the held-out half, to bound the time
VARIANTS = {
    "3 experts, autoencoder categories": {"experts": 3, "split": "autoencoder"},
    "3 experts, random split": {"experts": 3, "split": "random"},
    "1 expert": {"experts": 1, "split": "all"},
    "1 expert, no patches": {"experts": 1, "split": "all", "patch_share": 0.0},
}


def training_side(data: Path, work: Path) -> TrainingJob:
    dataset, recipe = ctsieve.read_dataset(data / "scans"), ctsieve.load_recipe()
    crops = read_crops(data / "nodules" / "nodules.csv")
    patches = read_patches(data / "patches" / "patches.csv")
    cases = tuple(with_diameters(case, recipe) for case in dataset.cases)
    job = TrainingJob(
        dataset.name, cases, crops, patches, recipe, work, Budget(), 0, torch_device("auto")
    )
    rows = [line.split(",") for line in (data / "luna16" / "scans.csv").read_text().splitlines()]
    subset_7 = {row[2] for row in rows if row[1] == "7"} - {"LIDC-IDRI-0007"}
    reserved = (data / "reserved_patients.txt").read_text().split()
    return without_patients(job, {*dataset.test_patients, *subset_7, *reserved})


def held_out_by_views(
    job: TrainingJob, first: FirstTier, fitted: Fitted
) -> dict[int, list[HeldOut]]:
    tier_two = TierTwo(job.recipe, fixed_poses(job.recipe), open_graph(fitted.graph, threads=1))
    pairs = zip(first.scans, first.candidates, strict=True)
    pairs = [(s, m) for s, m in pairs if s.part == job.rounds[0].held and s.case.fully_annotated]
    results = {views: [] for views in VIEWS}
    for scan, marks in pairs[:SCANS]:
        marks = replace(marks, columns={**marks.columns, "weight": np.ones(len(marks))})
        for views in VIEWS:
            results[views].append(
                FirstPass.of(
                    scan, marks, tier_two, views=views, flops_per_view=fitted.flops_per_view
                )
            )
    return results


def cpms(held_out: list[HeldOut], recipe: ctsieve.Recipe) -> np.ndarray:
    """The CPM, then that of 300 resamples of the scans and copies. Every call draws alike."""
    matches = held_out_matches(held_out, recipe)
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


def ablate(job: TrainingJob, first: FirstTier, variants: dict) -> None:
    rows = []
    for name, fields in variants.items():
        variant = replace(job, recipe=job.recipe.changed(**fields))
        fitted = fit_round(variant, first, job.rounds[0], first.folder / "experts", Budget(), None)
        by_views = held_out_by_views(variant, first, fitted)
        held, recipe = by_views[max(VIEWS)], variant.recipe
        fusion = fit_calibration(held, recipe, fuse=True)
        alone = [
            cpms([one.calibrated(Calibration()) for one in each], recipe)[0]
            for each in by_views.values()
        ]
        fused = cpms([one.calibrated(fusion) for one in held], recipe)
        base = cpms([one.by_tier_one() for one in held], recipe)
        gain = with_interval(fused[0] - base[0], fused[1:] - base[1:], "+.3f")
        rows.append([name, *(f"{value:.3f}" for value in (*alone, fused[0])), gain])
    lesions = sum(len(one.scan.case.lesions) for one in held)
    print(
        f"{len(held)} scans and copies, {lesions} lesions; tier one alone has CPM {base[0]:.3f}\n"
    )
    header = ["Tier two", *(f"{views} views" for views in VIEWS), "Fused", "Gain over tier one"]
    print_table(header, rows)


def experiment(data: Path, work: Path) -> None:
    job, first, _ = first_tier_of(training_side(data, work))
    ablate(job, first, VARIANTS)


if __name__ == "__main__":
    run_from_command_line(experiment, __doc__)
