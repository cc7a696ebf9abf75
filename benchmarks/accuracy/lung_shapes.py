"""What the shape network makes of LUNA16's lung masks: as they are, mirrored, and with losses.

The masks have no images, so each is filled with uniform lung in uniform tissue, and no density
helps. The losses are synthetic, and of the kinds that the network was trained on.
"""

from collections import defaultdict
from itertools import pairwise

import numpy as np
from scipy.stats import binomtest

from benchmarks.accuracy.arguments import data_parser
from benchmarks.accuracy.lung_masks import AIRWAY, LUNGS, masks_of
from benchmarks.tables import print_table
from ctsieve import Scan
from ctsieve.anatomy.airless import MissingLung
from ctsieve.anatomy.lung import missing_lung
from ctsieve.geometry.resampling import resampled
from ctsieve.training.lung_shape.examples import damaged
from ctsieve.training.lung_shape.hosts import LEFT, RIGHT, VOXEL_MM, host_of, raised

MIRRORINGS = ("Upside down", "Back to front", "Left to right")
KINDS = ("mass", "mass with collapse", "collapse", "effusion", "cap", "consolidation")
EDGES_ML = (10, 20, 30, 45, 70, 100, 200, 400, np.inf)
AFFINE = np.diag([VOXEL_MM, VOXEL_MM, VOXEL_MM, 1])[:, [2, 1, 0, 3]]
RAISED_MM = (30, 60)


def reading(air: np.ndarray) -> MissingLung:
    scan = Scan(np.where(air, -850, 30).astype(np.int16), AFFINE)
    coarse = resampled(scan, 2.5)
    return missing_lung(coarse.hu < -400, np.zeros(coarse.hu.shape, bool), coarse)


def share(outcomes) -> str:
    count, total = int(np.sum(outcomes)), len(outcomes)
    if not total:
        return ""
    low, high = binomtest(count, total).proportion_ci(method="wilson")
    return f"{count} of {total}, {count / total:.1%} ({low:.0%} to {high:.0%})"


def report_sound(masks: list[Scan]) -> None:
    outcomes = defaultdict(list)
    for mask in masks:
        air = np.isin(mask.hu, LUNGS)
        found = reading(air)
        outcomes["As they are: header doubted"].append(bool(found.shape.mirrored))
        outcomes["As they are: missing lung reported"].append(bool(found.limits()))
        outcomes["As they are: a mass proposed"].append(bool(found.masses))
        if found.shape.mirrored or found.limits() or found.masses:
            masses_ml = [round(mass.volume_ml) for mass in found.masses]
            print(mask.id, found.shape.mirrored, masses_ml, *found.limits())
        for axis, name in enumerate(MIRRORINGS):
            outcomes[f"{name}: caught"].append(
                reading(np.flip(air, axis)).shape.mirrored == (axis,)
            )
    print_table(("Masks", "Share"), [(name, share(each)) for name, each in outcomes.items()])


def report_losses(masks: list[Scan], rounds: int) -> None:
    """A loss is found if a reason or a proposed mass lies on it."""
    rng, losses, outcomes = np.random.default_rng(0), [], defaultdict(list)
    for mask in masks:
        host = host_of(np.isin(mask.hu, LUNGS), mask.hu == AIRWAY, mask.hu == LUNGS[0])
        if host is None:
            continue
        for by_mm in RAISED_MM:
            lungs = np.isin(raised(host, rng.choice((RIGHT, LEFT)), by_mm), (RIGHT, LEFT))
            found = reading(np.pad(lungs, 8))
            alarm = found.limits() or found.masses or found.shape.mirrored
            outcomes[f"Diaphragm raised by {by_mm} mm: any alarm"].append(bool(alarm))
        for kind in ("mass", "mass", *KINDS) * rounds:
            lungs = damaged(host, rng, kind, alone=True)
            found = reading(lungs.air)
            outcomes["With a loss: header doubted"].append(bool(found.shape.mirrored))
            lost_mm = Scan(lungs.host, AFFINE).to_mm(np.argwhere(lungs.missing))
            pieces = (*found.reported, *found.masses)
            is_found = any(piece.outline.contains(lost_mm).any() for piece in pieces)
            losses.append((kind, len(lost_mm) * VOXEL_MM**3 / 1000, is_found, bool(found.masses)))
    print_table(("Changed masks", "Share"), [(n, share(each)) for n, each in outcomes.items()])
    kinds, volumes_ml, are_found, are_masses = map(np.array, zip(*losses, strict=True))
    groups = {"Masses": kinds == "mass", "Other losses": kinds != "mass", "All": kinds != ""}
    rows = []
    for low, high in pairwise(EDGES_ML):
        within = (volumes_ml >= low) & (volumes_ml < high)
        name = f"{low} to {high}" if high < np.inf else f"{low} and more"
        rows.append((name, *(share(are_found[within & group]) for group in groups.values())))
    print_table(("Missing, mL", *(f"{name} found" for name in groups)), rows)
    large = volumes_ml >= 30
    print_table(
        ("Losses of 30 mL or more", "Found", "Proposed as a mass"),
        [
            (k, *(share(each[large & (kinds == k)]) for each in (are_found, are_masses)))
            for k in KINDS
        ],
    )


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--side", choices=("train", "validation", "test"), default="test")
    parser.add_argument("--rounds", type=int, default=2, help="of 8 losses in each mask")
    options = parser.parse_args()
    masks = list(masks_of(options.data, options.side))
    report_sound(masks)
    if options.rounds:
        report_losses(masks, options.rounds)


if __name__ == "__main__":
    main()
