"""The recipes that are compared, made small enough for a CPU, and the data that they all get."""

from dataclasses import replace
from pathlib import Path

import numpy as np

import ctsieve
from ctsieve.candidates.classical import detect_candidates
from ctsieve.candidates.regions import search_region
from ctsieve.io.scans import as_scan
from ctsieve.study.folds import design_of

# Training continues a cube in its mirror image. This far in, the air beyond that is out of view,
# so no network can learn that false candidates lie near an edge and nodules in the middle.
MARGIN_MM = 10.0

# The papers' own optimisers learn far less in so few steps.
ROTH = {
    "view_pixels": 20,
    "crop_pixels": 16,
    "scales_mm": [20, 25, 30, 35],
    "shifts": 2,
    "turns": 3,
    "interpolation": "linear",
    "widths": [[32], [32], [32, 16]],
    "hidden_units": 128,
    "ten_crop": False,
    "steps": 2000,
    "batch_size": 32,
    "optimiser": "adam",
    "schedule": "cosine",
    "learning_rate": 0.001,
    "weight_decay": 0,
}
EUN = {
    "view_pixels": 32,
    "widths": [[16], [16], [32]],
    "steps": 800,
    "batch_size": 32,
    "optimiser": "muon",
    "schedule": "cosine",
    "learning_rate": 0.006,
    "autoencoder_widths": [256, 128, 96],
    "code_size": 64,
    "autoencoder_steps": 1000,
    "scout_steps": 600,
    # This gives the lesions about the share that they have in the paper. Each negative then stands
    # for many, so it is shown in many poses too.
    "negative_weight": 50,
    "copy_negatives": True,
    "early_stopping": False,
}
OTHER_STEPS = (200, 2400)
DEFAULT = {
    "scales_mm": [28],
    "shifts": 1,
    "turns": 4,
    "steps": 600,
    "early_stopping": False,
    "cross_fit": False,
    "fuse_tier_one": False,
    "adaptive_views": False,
}
# A quarter of the channels, as in the recipe itself. A cube is dear, so it gets half the views:
# two scales, which training varies over the range of the others' four.
CUBES = {"widths": [[8], [8], [8, 4]], "scales_mm": [22, 32], "scale_jitter": 0.12}


def recipes() -> list[ctsieve.Recipe]:
    def arm(method: str, common: dict, **fields: object) -> ctsieve.Recipe:
        name = method + "".join(f" {key}={value}" for key, value in fields.items())
        return ctsieve.load_recipe("lung-nodule", method, **common | fields, name=name)

    return [
        arm("roth-2d", ROTH),
        arm("roth-2.5d", ROTH),
        arm("roth-3d", ROTH | CUBES),
        *(arm(f"eun-{variant}", EUN) for variant in ("ae", "dae", "r", "a", "s", "hard")),
        *(arm("eun-ae", EUN, experts=count) for count in (3, 7)),
        arm("eun-ae", EUN, balance="even"),
        arm("eun-ae", EUN, split="features"),
        arm("eun-r", EUN, experts=1, hard_share=0.25),
        *(arm(method, EUN, steps=n) for n in OTHER_STEPS for method in ("eun-ae", "eun-r")),
        *(arm("default", DEFAULT, experts=count) for count in (1, 3)),
    ]


def cubes_with_candidates(data: Path, work: Path) -> ctsieve.Dataset:
    """The training side's cubes, each with the classical lung detector's candidates.

    Half of their patients get the split `test`. Those of the real test split are not among them.
    """
    cubes, listed = ctsieve.read_dataset(data / "cubes"), work / "candidates.csv"
    barred = {*cubes.test_patients, *(data / "reserved_patients.txt").read_text().split()}
    cases = tuple(case for case in cubes.cases if case.patient_id not in barred)
    if not listed.exists():
        ctsieve.write_marks(ctsieve.Marks.concatenate(map(_candidates, cases)), listed)
    found, none = ctsieve.read_marks(listed).by_scan(), ctsieve.Marks.empty()
    held = set(design_of(ctsieve.Dataset(cases), 2, seed=0).folds[0].scored)
    sides = (
        replace(
            case, candidates=found.get(case.id, none), split="test" if case in held else "train"
        )
        for case in cases
    )
    return replace(cubes, cases=tuple(sides))


def _candidates(case: ctsieve.Case) -> ctsieve.Marks:
    scan = replace(as_scan(case.source), id=case.id)
    found = detect_candidates(scan, "lung", region=search_region(scan, "lung"))
    low, high = scan.bounds_mm
    depths_mm = np.minimum(found.centres_mm - low, high - found.centres_mm).min(axis=1)
    return found.take(depths_mm >= MARGIN_MM)
