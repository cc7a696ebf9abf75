"""Tiny scans with bright balls for lesions and dim ones for false candidates."""

import csv
from dataclasses import replace

import numpy as np

from ctsieve import Case, Dataset, Marks, Scan

SIDE, SPACING_MM = 32, 2.0
PLACES_MM = np.array([(x, y, z) for x in (18, 44) for y in (18, 44) for z in (18, 44)], float)
TINY = {
    "view_pixels": 8,
    "scales_mm": [16],
    "shifts": 1,
    "turns": 3,
    "widths": [[4]],
    "kernels": [3],
    "hidden_units": 8,
    "experts": 2,
    "autoencoder_widths": [8],
    "code_size": 4,
    "autoencoder_steps": 10,
    "steps": 60,
    "batch_size": 8,
    "learning_rate": 0.02,
    "cross_fit": False,
}


def ball_case(number, **fields):
    """Two of the eight candidates are lesions. Tier one's scores are pure noise."""
    random, name = np.random.default_rng(number), f"scan-{number}"
    places = PLACES_MM[random.permutation(len(PLACES_MM))] + random.uniform(-2, 2, (8, 3))
    grid_mm = np.moveaxis(np.indices((SIDE,) * 3), 0, -1) * SPACING_MM
    hu = random.normal(-950, 20, (SIDE,) * 3)
    for row, place in enumerate(places):
        hu[np.linalg.norm(grid_mm - place, axis=-1) < 5] = (
            100 if row < 2 else -500 - 200 * (row % 2)
        )
    scan = Scan.from_array(hu.round(), np.diag([SPACING_MM] * 3 + [1]), id=name)
    case = Case(
        name,
        f"patient-{number}",
        scan,
        lesions=Marks.of(name, places[:2], diameters_mm=10),
        candidates=Marks.of(name, places, probabilities=random.random(len(places))),
    )
    return replace(case, **fields)


def ball_dataset(count=6, name="balls"):
    groups = ("chest", "abdomen")
    return Dataset(tuple(ball_case(n, group=groups[n % 2]) for n in range(count)), name)


def rows(folder, name):
    with (folder / f"{name}.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))
