"""Fit the regression for spiculation to the readers' ratings, and judge it on unseen patients.

Each training cube is outlined as it is and as three other scanners might have made it. Folds go by
patient. `--write` replaces the bundled weights, and `--test` scores those on the test cubes.
"""

import json
from dataclasses import dataclass

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold

import ctsieve
from benchmarks.accuracy.arguments import data_parser
from benchmarks.accuracy.intervals import resampled_auc, with_interval
from benchmarks.tables import print_table
from ctsieve.datasets.crops import Crop, read_crops
from ctsieve.measure.learned import learned_lesion
from ctsieve.measure.spiculation import WEIGHTS, Regression, margin_signs, spiculation
from ctsieve.training.blending.scanners import Scanner, imitated

SCANNERS = {
    "As scanned": Scanner(),
    "Sharp and noisy": Scanner(sharpness=0.4, noise_hu=40, pixel_mm=0.7),
    "3 mm slices": Scanner(slice_mm=3, noise_hu=15),
    "5 mm slices": Scanner(slice_mm=5),
}
FOLDS, INVERSE_PENALTY, SPICULATED = 5, 0.1, 3.0
TARGETS = ((1, 2, 3, 4), (0, 0.25, 0.75, 1))  # the ratings below 3 teach something too
LIMITS = (0.02, 0.05, 0.1, 0.2, 0.5)


@dataclass(frozen=True)
class Nodules:
    """A row for each nodule and scanner. `bundled` is the score of the weights that ship."""

    signs: np.ndarray
    names: list[str]
    ratings: np.ndarray
    patients: np.ndarray
    scanners: np.ndarray
    long_axes_mm: np.ndarray
    bundled: np.ndarray


def outlined(crops: list[Crop], scanners: dict[str, Scanner], *, score: bool = False) -> Nodules:
    outliner, rng, rows = ctsieve.load_model().tier_two.outliner, np.random.default_rng(0), []
    for crop in crops:
        cube, rating = crop.load()[0], float(crop.columns["spiculation"])
        for name, scanner in scanners.items():
            scan = imitated(cube, scanner, rng)
            if lesion := learned_lesion(scan, crop.centre_mm, crop.diameter_mm, outliner):
                signs = margin_signs(scan, lesion)
                own = spiculation(scan, lesion) if score else np.nan
                rows.append(
                    ([*signs.values()], rating, crop.patient_id, name, lesion.axes_mm[0], own)
                )
    values, *others = map(np.array, zip(*rows, strict=True))
    return Nodules(values, list(signs), *others)


def fitted(signs: np.ndarray, ratings: np.ndarray) -> Regression:
    """Fit to graded targets, and then rescale to the chance of a rating of 3 or more."""
    low, high = np.percentile(signs, (0.5, 99.5), axis=0)
    signs = signs.clip(low, high)
    mean, spread = signs.mean(axis=0), signs.std(axis=0)
    scaled, targets = (signs - mean) / spread, np.interp(ratings, *TARGETS)
    graded = LogisticRegression(C=INVERSE_PENALTY, max_iter=500).fit(
        np.r_[scaled, scaled], np.repeat([1, 0], len(signs)), np.r_[targets, 1 - targets]
    )
    weights = graded.coef_[0] / spread
    final = LogisticRegression(C=1e4).fit((signs - mean) @ weights[:, None], ratings >= SPICULATED)
    weights = weights * final.coef_[0, 0]
    return Regression(low, high, weights, float(final.intercept_[0] - mean @ weights))


def out_of_fold(nodules: Nodules) -> np.ndarray:
    scores = np.empty(len(nodules.signs))
    for train, held_out in GroupKFold(FOLDS).split(nodules.signs, groups=nodules.patients):
        regression = fitted(nodules.signs[train], nodules.ratings[train])
        scores[held_out] = regression.probability(nodules.signs[held_out])
    return scores


def print_figures(nodules: Nodules, scores: np.ndarray) -> None:
    """The long axis reaches into spicules, so it is a stronger rival than size alone."""
    plain, positive = nodules.scanners == "As scanned", nodules.ratings >= SPICULATED
    groups = {name: nodules.scanners == name for name in dict.fromkeys(nodules.scanners)}
    groups["As scanned, from 8 mm"] = plain & (nodules.long_axes_mm >= 8)
    table = []
    for name, rows in groups.items():
        labels, sizes = positive[rows], nodules.signs[rows, nodules.names.index("size")]
        own, size, axis = (
            (ctsieve.roc_auc(labels, each), resampled_auc(labels, each, nodules.patients[rows]))
            for each in (scores[rows], sizes, nodules.long_axes_mm[rows])
        )
        gains = [(own[0] - rival[0], own[1] - rival[1]) for rival in (size, axis)]
        figures = (with_interval(*pair) for pair in (own, size, gains[0], axis, gains[1]))
        table.append((name, rows.sum(), labels.sum(), *figures))
    aucs = ("AUC", "Of the diameter", "Gain", "Of the long axis", "Gain")
    print_table(("Nodules", "Count", "Spiculated", *aucs), table)
    above = {limit: plain & (scores >= limit) for limit in LIMITS}
    print_table(
        ("Score from", "Nodules", "Spiculated"),
        [(limit, rows.sum(), positive[rows].sum()) for limit, rows in above.items()],
    )


def write_weights(nodules: Nodules) -> None:
    regression = fitted(nodules.signs, nodules.ratings)
    columns = np.c_[regression.low, regression.high, regression.weights].round(4).tolist()
    signs = {
        name: dict(zip(("low", "high", "weight"), values, strict=True))
        for name, values in zip(nodules.names, columns, strict=True)
    }
    stored = {"intercept": round(regression.intercept, 4), "signs": signs}
    WEIGHTS.write_text(json.dumps(stored, indent=1) + "\n", encoding="utf-8")


def main() -> None:
    parser = data_parser(__doc__)
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--write", action="store_true", help="replace the bundled weights")
    mode.add_argument("--test", action="store_true", help="score the test cubes")
    arguments = parser.parse_args()
    split = "test" if arguments.test else "train"
    crops = [c for c in read_crops(arguments.data / "cubes/cubes.csv") if c.split == split]
    if arguments.test:
        nodules = outlined(crops, {"As scanned": Scanner()}, score=True)
        print_figures(nodules, nodules.bundled)
        return
    nodules = outlined(crops, SCANNERS)
    print_figures(nodules, out_of_fold(nodules))
    if arguments.write:
        write_weights(nodules)


if __name__ == "__main__":
    main()
