"""Judge lung models out of fold: each scan and cube by the first `--model` that has not seen it.

Sensitivity comes from the cubes' own nodules. False positives come from the fully annotated scans
and from the cubes' healthy tissue, which counts as the scans that its volume makes up. Choose on
the side `training`. Run `test` or `all` only for the recipe that will ship.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

import ctsieve
from benchmarks.accuracy.arguments import data_parser
from benchmarks.accuracy.intervals import with_interval
from benchmarks.accuracy.real_nodules import (
    RESAMPLES,
    groups,
    mean_with_interval,
    nodule_weights,
    reliability,
)
from benchmarks.accuracy.sick_lungs import cancers
from benchmarks.tables import print_table
from ctsieve.datasets.crops import Crop, crops_of
from ctsieve.evaluation.froc import FP_RATES
from ctsieve.evaluation.matching import hits, match
from ctsieve.io.scans import as_scan
from ctsieve.store.arrays import load_marks, save_marks
from ctsieve.store.keys import code_key
from ctsieve.training.blending.scanners import Scanner, imitated
from ctsieve.training.calibration import SCAN_ML
from ctsieve.training.data.cache import inner_ml, is_inner
from ctsieve.training.data.labels import FALSE, label_marks, reference_of, with_diameters

THICK = Scanner(slice_mm=5)
LARGE_MM = 20.0


@dataclass(frozen=True, eq=False)
class Searched:
    """A case's findings, best first. `scans` is what its healthy tissue counts for."""

    case: ctsieve.Case
    model: ctsieve.Model
    found: ctsieve.Marks
    scans: float

    def on(self, centre_mm: np.ndarray, diameter_mm: float) -> tuple[float, float]:
        """The probability and diameter of the best finding that hits a lesion."""
        near = np.linalg.norm(self.found.centres_mm - centre_mm, axis=1) < diameter_mm / 2
        best = self.found.take(near)
        return (best.probabilities[0], best.diameters_mm[0]) if len(best) else (-1.0, np.nan)

    def least(self, rate: float = 1.0) -> float:
        return self.model.threshold(rate).threshold

    @property
    def false_scores(self) -> np.ndarray:
        """By LUNA16's rule. In a cube, a mark on a nodule's rim counts as nothing."""
        recipe = self.model.card.recipe
        if self.case.sub_volume:
            return self.found.probabilities[label_marks(self.found, self.case, recipe) == FALSE]
        return match(self.found, reference_of([self.case], recipe)).false_scores


def searched(
    cases: Sequence[ctsieve.Case],
    models: Sequence[ctsieve.Model],
    work: Path,
    scanner: Scanner | None = None,
) -> Iterator[Searched]:
    """Of the cases that some model has not seen."""
    for case in cases:
        scan = replace(as_scan(case.source), id=case.cut_from or case.id)
        model = next((model for model in models if not model.has_seen(scan)), None)
        if model is None:
            continue
        path = work / code_key() / model.hash[:16] / f"{case.id}{'-thick' * bool(scanner)}.npz"
        if not path.exists():
            found = model.detect(imitated(scan, scanner or Scanner(), np.random.default_rng(0)))
            save_marks(replace(found, columns={}), path)
        found, scans = load_marks(path, case.id), 1.0
        if case.sub_volume:
            found = found.take(is_inner(found.centres_mm, scan.affine, scan.hu.shape))
            scans = inner_ml(scan) / SCAN_ML
        yield Searched(case, model, found, scans)


def thresholds(healthy: Sequence[Searched]) -> np.ndarray:
    """What a lesion has to beat at each of the seven rates; then with the patients drawn again.

    Whole scans and cubes are drawn apart, so that every draw has as many of each.
    """
    rng, draws = np.random.default_rng(0), np.ones((1 + RESAMPLES, len(healthy)))
    for kind in {each.case.sub_volume for each in healthy}:
        rows = [n for n, each in enumerate(healthy) if each.case.sub_volume == kind]
        names, patients = np.unique([healthy[n].case.patient_id for n in rows], return_inverse=True)
        chances = np.full(len(names), 1 / len(names))
        draws[1:, rows] = rng.multinomial(len(names), chances, RESAMPLES)[:, patients]
    scores = [each.false_scores for each in healthy]
    homes, false = np.repeat(np.arange(len(scores)), list(map(len, scores))), np.concatenate(scores)
    order = np.argsort(-false)
    rates = draws[:, homes[order]].cumsum(axis=1) / (draws @ [e.scans for e in healthy])[:, None]
    allowed = (rates[..., None] <= FP_RATES).sum(axis=1)
    return np.append(false[order], -1.0)[allowed]


def print_nodules(
    cubes: Sequence[Searched], crops: Sequence[Crop], whole: Sequence[Searched]
) -> None:
    scores = np.array(
        [e.on(c.centre_mm, c.diameter_mm)[0] for e, c in zip(cubes, crops, strict=True)]
    )
    weights, rows = nodule_weights(crops), []
    for name, healthy in (("Whole scans", whole), ("Scans and cubes", [*whole, *cubes])):
        found, scans = scores > thresholds(healthy)[..., None], sum(e.scans for e in healthy)
        flagged = sum((each.false_scores >= each.least()).sum() for each in healthy)
        at_one, cpm = found[:, FP_RATES.index(1)], found.mean(axis=1)
        figures = [mean_with_interval(values, weights, ".3f") for values in (at_one, cpm)]
        rows.append((name, f"{scans:.1f}", *figures, flagged, f"{flagged / scans:.2f}"))
    header = ("False positives from", "Scans", "Sensitivity at 1", "CPM", "Flagged", "Per scan")
    print_table(header, rows)

    rated = {
        n: np.array([c.rating(n, 5) or 0 for c in crops]) for n in ("malignancy", "spiculation")
    }
    large = np.array([crop.diameter_mm >= 8 for crop in crops])
    kinds = groups(crops) | {
        "Spiculated": rated["spiculation"] >= 3,
        "From 8 mm, malignancy 4 or 5": large & (rated["malignancy"] >= 4),
    }
    flagged = scores >= [each.least() for each in cubes]
    rows = [
        (
            name,
            f"{flagged[chosen].sum()} of {chosen.sum()}",
            mean_with_interval(flagged, weights * chosen, ".0%"),
            mean_with_interval(at_one, weights * chosen, ".0%"),
        )
        for name, chosen in kinds.items()
        if chosen.any()
    ]
    print_table(("Nodules", "Flagged", "Share", "Found at 1 false positive per scan"), rows)
    false = np.concatenate([each.false_scores for each in healthy])
    reliability(scores, false, scans, None)


def print_thick(thin: Sequence[Searched], thick: Sequence[Searched], crops: Sequence[Crop]) -> None:
    sizes_mm, weights, rows = np.array([c.diameter_mm for c in crops]), nodule_weights(crops), []
    for name, cubes in (("As scanned", thin), ("5 mm (imitated)", thick)):
        pairs = [e.on(c.centre_mm, c.diameter_mm) for e, c in zip(cubes, crops, strict=True)]
        scores, errors_mm = np.array(pairs).T - [0 * sizes_mm, sizes_mm]
        flagged = scores >= [each.least() for each in cubes]
        shares = [
            mean_with_interval(flagged, weights * chosen, ".0%")
            for chosen in (sizes_mm < 6, sizes_mm >= 6)
        ]
        bias = [np.median(np.repeat(errors_mm, (row * flagged).astype(int))) for row in weights]
        false = sum((each.false_scores >= each.least()).sum() for each in cubes)
        rows.append((name, *shares, with_interval(bias[0], np.array(bias[1:]), "+.2f"), false))
    print_table(("Slices", "Flagged under 6 mm", "From 6 mm", "Bias, mm", "False flagged"), rows)


def print_scans(whole: Sequence[Searched]) -> None:
    """The last column shows whether a heart or the like passes the loosest threshold."""
    rows = []
    for each in whole:
        lesions, found = each.case.lesions, each.found
        scores = [
            each.on(*one)[0] for one in zip(lesions.centres_mm, lesions.diameters_mm, strict=True)
        ]
        others = found.take(~hits(found, lesions).any(axis=1))
        large = (others.diameters_mm >= LARGE_MM) & (
            others.probabilities >= each.least(FP_RATES[-1])
        )
        rows.append(
            (
                each.case.patient_id,
                ", ".join(f"{max(0, score):.3f}" for score in scores),
                *(sum(score >= each.least(rate) for score in scores) for rate in (1, FP_RATES[0])),
                (others.probabilities >= each.least()).sum(),
                ", ".join(f"{score:.3f}" for score in others.probabilities[large]),
            )
        )
    header = ("Scan", "Lesions", "Flagged", "By the strictest", "Other flags")
    print_table((*header, f"Others from {LARGE_MM:g} mm"), rows)


def main() -> None:
    parser = data_parser(__doc__, work=True)
    parser.add_argument("--model", type=Path, action="append", help="repeat it for each fold")
    parser.add_argument("--side", choices=("training", "test", "all"), default="training")
    arguments = parser.parse_args()
    data, work = arguments.data, arguments.work
    models = [ctsieve.load_model(path) for path in arguments.model or [None]]

    def on_side(folder: str) -> list[ctsieve.Case]:
        cases = ctsieve.read_dataset(data / folder).cases
        cases = [with_diameters(case, models[0].card.recipe) for case in cases]
        wanted = {"training": (False,), "test": (True,), "all": (False, True)}[arguments.side]
        return [case for case in cases if (case.split == "test") in wanted]

    if arguments.side != "test":
        cancers(data, *models)
    whole = list(searched(on_side("scans"), models, work))
    cubes = list(searched(on_side("cubes"), models, work))
    if not (whole and cubes):
        print("The models have seen every other scan or cube of this side.")
        return
    print_scans(whole)
    known = crops_of(data / "cubes")
    crops = [known[each.case.id] for each in cubes]
    print_nodules(cubes, crops, [each for each in whole if each.case.fully_annotated])
    print_thick(cubes, list(searched([each.case for each in cubes], models, work, THICK)), crops)


if __name__ == "__main__":
    main()
