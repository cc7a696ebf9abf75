"""Sizes and types against the readers' outlines of real nodules in their own tissue.

Each cube is searched as `detect` would search it, so every outline starts from the detector's own
centre and size. Choose on the validation side; run the test side only for a model that will ship.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

import ctsieve
from benchmarks.accuracy.arguments import data_parser
from benchmarks.accuracy.data import cubes_of
from benchmarks.accuracy.intervals import with_interval
from benchmarks.tables import print_table
from ctsieve.core.findings import Findings
from ctsieve.core.scan import Floats
from ctsieve.datasets.crops import Crop
from ctsieve.measure.density import SUBSOLID, TYPES
from ctsieve.model.card import OUTLINER
from ctsieve.training.blending.scanners import Scanner, imitated

RESAMPLES = 1000
SIZES_MM = {"Under 6 mm": (0, 6), "6 to 10 mm": (6, 10), "10 mm and more": (10, np.inf)}
SCANNERS = {
    "3 mm slices": Scanner(slice_mm=3),
    "5 mm slices": Scanner(slice_mm=5),
    "Sharp and noisy": Scanner(sharpness=0.4, noise_hu=50, pixel_mm=0.7),
}


@dataclass(frozen=True)
class Figure:
    """A value over so many nodules, and its values when the patients are drawn again."""

    value: float
    resampled: Floats
    count: int
    form: str

    def __str__(self) -> str:
        return with_interval(self.value, self.resampled, self.form) if self.count else ""


@dataclass(frozen=True)
class Measured:
    """A nodule and its best finding. Without an outline, its size is the detector's estimate."""

    crop: Crop
    diameter_mm: float
    type: str

    @property
    def error_mm(self) -> float:
        return self.diameter_mm - self.crop.diameter_mm

    @property
    def rated(self) -> str:
        """By the readers' median: texture runs from 1 to 5, and calcification 6 is none."""
        if float(self.crop.columns["calcification"]) < 6:
            return "calcified"
        texture = float(self.crop.columns["texture"])
        return "ground-glass" if texture < 2.5 else "part-solid" if texture < 4 else "solid"


def measured_nodules(cubes: Iterable[tuple[Crop, Findings]]) -> list[Measured]:
    """The nodules that a measured finding hits by LUNA16's rule."""
    nodules = []
    for crop, found in cubes:
        on_it = np.linalg.norm(found.centres_mm - crop.centre_mm, axis=1) < crop.diameter_mm / 2
        if rows := [row for row in np.flatnonzero(on_it) if row <= max(found.outlines, default=0)]:
            kind = str(found.columns["type"][rows[0]])
            nodules.append(Measured(crop, float(found.diameters_mm[rows[0]]), kind))
    return nodules


def outline_figures(nodules: Sequence[Measured]) -> dict[str, Figure]:
    """The headline figures, each with a 95% interval over patients."""
    _, patients = np.unique([each.crop.patient_id for each in nodules], return_inverse=True)
    count = patients.max() + 1
    draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), RESAMPLES)

    def figure(values: Iterable[float], average: Callable[[Floats], float], form: str) -> Figure:
        given = np.array(list(values), float)
        known = ~np.isnan(given)
        given, repeats = given[known], draws[:, patients[known]]
        resampled = [average(np.repeat(given, row)) for row in repeats if row.any()]
        return Figure(
            average(given) if known.any() else np.nan, np.array(resampled), len(given), form
        )

    def share(values: Iterable[float]) -> Figure:
        return figure(values, np.mean, ".1%")

    errors = np.array([each.error_mm for each in nodules])
    return {
        "Median error, mm": figure(np.abs(errors), np.median, ".2f"),
        "Bias (median), mm": figure(errors, np.median, "+.2f"),
        "Over 2 mm out": share(np.abs(errors) > 2),
        "Wrong side of 6 mm": share(
            (n.diameter_mm < 6) != (n.crop.diameter_mm < 6) for n in nodules
        ),
        "Solid typed so": share(
            n.type == "solid" if n.rated == "solid" else np.nan for n in nodules
        ),
        "Subsolid typed so": share(
            n.type in SUBSOLID if n.rated in SUBSOLID else np.nan for n in nodules
        ),
    }


def print_figures(groups: dict[str, Sequence[Measured]]) -> None:
    figures = {name: outline_figures(nodules) for name, nodules in groups.items() if nodules}
    rows = [(name, len(groups[name]), *each.values()) for name, each in figures.items()]
    print_table(("Nodules", "Count", *next(iter(figures.values()))), rows)


def print_types(nodules: Sequence[Measured]) -> None:
    pairs = [(each.rated, each.type) for each in nodules]
    rows = [(rated, *(pairs.count((rated, kind)) for kind in (*TYPES, ""))) for rated in TYPES]
    print_table(("Rated as", *(f"Called {kind}" for kind in TYPES), "No outline"), rows)


def main() -> None:
    parser = data_parser(__doc__, model=True)
    parser.add_argument("--side", choices=("validation", "test"), default="validation")
    parser.add_argument("--classical", action="store_true", help="leave the outliner out")
    parser.add_argument("--scanners", action="store_true", help="also imitate other scanners")
    arguments = parser.parse_args()
    model, crops = ctsieve.load_model(arguments.model), cubes_of(arguments.data, arguments.side)
    if arguments.classical:
        files = {name: digest for name, digest in model.card.files.items() if name != OUTLINER}
        model = replace(model, card=model.card.model_copy(update={"files": files}))
    print(f"{len(crops)} nodules of {len({crop.patient_id for crop in crops})} patients\n")

    def nodules_with(scanner: Scanner) -> list[Measured]:
        rng = np.random.default_rng(0)
        scans = (imitated(crop.load()[0], scanner, rng) for crop in crops)
        return measured_nodules(zip(crops, map(model.detect, scans), strict=True))

    nodules = nodules_with(Scanner())
    groups: dict[str, Sequence[Measured]] = {"All": nodules}
    for name, (low, high) in SIZES_MM.items():
        groups[name] = [each for each in nodules if low <= each.crop.diameter_mm < high]
    if arguments.scanners:
        groups |= {name: nodules_with(scanner) for name, scanner in SCANNERS.items()}
    print_figures(groups)
    print_types(nodules)


if __name__ == "__main__":
    main()
