"""Outlines and types against the radiologists' masks of LIDC-IDRI nodules.

python -m benchmarks.outlines ../shared/data [--side train]
"""

import argparse
import csv
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ctsieve.core.scan import transform
from ctsieve.datasets.crops import Crop, read_crops
from ctsieve.measure import measure
from ctsieve.measure.density import TYPES
from ctsieve.recipe import Recipe, load_recipe

HINTS = {"25% off": (0.75, 1.25), "none": (np.nan,)}
SIZES_MM = ((0, 6), (6, 10), (10, 20), (20, 99))
TRAINING_SCAN_IN_SUBSET_7 = "LIDC-IDRI-0007"


@dataclass(frozen=True)
class Result:
    true_diameter_mm: float
    true_type: str
    dice: float
    error_mm: float
    type: str


def crops_of(data: Path, side: str) -> list[Crop]:
    def rows(name: str) -> list[dict[str, str]]:
        return list(csv.DictReader((data / name).read_text().splitlines()))

    test = {row["patient_id"] for row in rows("luna16/scans.csv") if row["subset"] == "7"}
    test.discard(TRAINING_SCAN_IN_SUBSET_7)
    test |= {row["patient_id"] for row in rows("scans/scans.csv") if row["split"] == "test"}
    reserved = set((data / "reserved_patients.txt").read_text().split())
    return [
        crop
        for crop in read_crops(data / "nodules/nodules.csv")
        if crop.patient_id not in reserved and (crop.patient_id in test) == (side == "test")
    ]


def rated_type(crop: Crop) -> str:
    """From LIDC's ratings: texture runs from 1 to 5, and calcification 6 means none."""
    if crop.columns["calcification"] != "6":
        return "calcified"
    texture = int(crop.columns["texture"])
    return "ground-glass" if texture < 3 else "part-solid" if texture == 3 else "solid"


def scored(crop: Crop, factors: tuple[float, ...], seed: int, recipe: Recipe) -> Result:
    """Measure from a centre that is 1 to 2 mm off. A nodule left without an outline scores 0."""
    scan, truth = crop.load()
    rng = np.random.default_rng(seed)
    shift = rng.normal(size=3)
    index = scan.to_index(crop.centre_mm + shift * rng.uniform(1, 2) / np.linalg.norm(shift))
    centre_mm = scan.to_mm(index.clip(-0.49, np.array(truth.shape) - 0.51))
    found = measure(scan, centre_mm, crop.diameter_mm * rng.choice(factors), None, recipe)
    true_mm = float(np.cbrt(6 / np.pi * truth.sum() * abs(np.linalg.det(scan.affine))))
    if found.outline is None:
        return Result(true_mm, rated_type(crop), 0.0, -true_mm, "")
    points_mm = transform(found.outline.affine, np.argwhere(found.outline.mask))
    shared = truth[tuple(np.rint(scan.to_index(points_mm)).astype(int).T)].sum()
    dice = 2 * shared / (truth.sum() + len(points_mm))
    return Result(true_mm, rated_type(crop), dice, found.diameter_mm - true_mm, found.type)


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|")


def print_overlap(name: str, results: list[Result]) -> None:
    if results:
        dice, errors = np.array([(result.dice, result.error_mm) for result in results]).T
        medians = (np.median(dice), np.median(np.abs(errors)), np.median(errors))
        print_row(name, len(results), *(f"{value:.2f}" for value in medians), (dice < 0.5).sum())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?", default=Path("../shared/data"))
    parser.add_argument("--side", choices=("train", "test"), default="test")
    arguments = parser.parse_args()
    crops, recipe = crops_of(arguments.data, arguments.side), load_recipe()
    print(f"{len(crops)} nodules of {len({crop.patient_id for crop in crops})} patients\n")
    results = {
        name: [scored(crop, factors, seed, recipe) for seed, crop in enumerate(crops)]
        for name, factors in HINTS.items()
    }
    hinted = results["25% off"]

    print_row("Nodules", "Count", "Dice", "Diameter error, mm", "Signed, mm", "Dice below 0.5")
    print_row(*["---"] * 6)
    print_overlap("All", hinted)
    print_overlap("All, with no hint", results["none"])
    for low, high in SIZES_MM:
        name = f"{low} to {high} mm" if high < 99 else f"{low} mm and more"
        print_overlap(name, [r for r in hinted if low <= r.true_diameter_mm < high])
    for kind in TYPES:
        print_overlap(kind.capitalize(), [r for r in hinted if r.true_type == kind])

    print()
    print_row("Rated", *(f"Called {kind}" for kind in TYPES), "No outline")
    print_row(*["---"] * 6)
    for kind in TYPES:
        called = [r.type for r in hinted if r.true_type == kind]
        print_row(kind.capitalize(), *(called.count(other) for other in (*TYPES, "")))


if __name__ == "__main__":
    main()
