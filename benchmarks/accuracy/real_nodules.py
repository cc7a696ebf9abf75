"""Score a lung model on real nodules.

Sensitivity comes from the test cubes' own nodules, and false positives from the fully annotated
test scans. Cubes are smoother than scans, so the false positives are counted a second time on the
scans resampled as the cubes were, and the worse CPM counts. Run it only for a model that will ship.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np

import ctsieve
from benchmarks.accuracy.arguments import data_parser
from benchmarks.accuracy.data import cube_case, cubes_of
from benchmarks.accuracy.intervals import with_interval
from benchmarks.accuracy.outlines import SIZES_MM, measured_nodules, print_figures, print_types
from benchmarks.tables import print_table
from ctsieve.candidates.merge import merged
from ctsieve.candidates.regions import is_sub_volume
from ctsieve.datasets.crops import Crop
from ctsieve.evaluation.froc import FP_RATES, found_shares
from ctsieve.evaluation.matching import Matches, hits, match
from ctsieve.evaluation.plots import new_figure, save_figure
from ctsieve.geometry.resampling import regridded
from ctsieve.io.scans import as_scan
from ctsieve.training.data.labels import reference_of

RESAMPLES = 1000
CUBE_STEP_HU = 16
LESIONS_PER_SCAN = 1186 / 888  # in LUNA16
PROBABILITY_BINS = (0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.97, 0.995, 1.0)
TIERS = ("Tier one", "Both tiers")


def smoothed(scan: ctsieve.Scan) -> ctsieve.Scan:
    """Linear resampling to 1 mm, and rounding, as in the cubes."""
    affine = scan.affine @ np.diag([*(1 / scan.spacing_mm), 1])
    shape = tuple(((np.array(scan.hu.shape) - 1) * scan.spacing_mm).astype(int) + 1)
    hu = regridded(scan.hu, scan.affine, affine, shape, dtype=np.int16)
    return replace(scan, hu=(hu + CUBE_STEP_HU // 2) // CUBE_STEP_HU * CUBE_STEP_HU, affine=affine)


def both_tiers(model: ctsieve.Model, scan: ctsieve.Scan) -> tuple[ctsieve.Marks, ctsieve.Findings]:
    """Tier one's marks, and the findings. In a cube, no false mark may hide a true one."""
    first = model.candidates(scan)
    return first if is_sub_volume(scan) else merged(first, limit=100), model.detect(scan)


def groups(crops: Sequence[Crop]) -> dict[str, np.ndarray]:
    sizes = np.array([crop.diameter_mm for crop in crops])
    textures = np.array([float(crop.columns["texture"]) for crop in crops])
    found = {"All": sizes > 0}
    found |= {name: (sizes >= low) & (sizes < high) for name, (low, high) in SIZES_MM.items()}
    return found | {"Over 20 mm": sizes > 20, "Solid": textures >= 4, "Subsolid": textures < 4}


def resampled_shares(matches: Matches) -> np.ndarray:
    """Each lesion's mean share over the seven rates; first as it is, then with the scans' patients
    drawn again. Every call draws alike, so that differences are paired.
    """
    reference, rng = matches.reference, np.random.default_rng(0)
    patients = np.unique(reference.patient_rows[reference.fully_annotated])
    rows = [found_shares(matches, FP_RATES).mean(axis=0)]
    for _ in range(RESAMPLES):
        draws = np.bincount(rng.choice(patients, len(patients)), minlength=reference.patient_count)
        rows.append(found_shares(matches, FP_RATES, draws=draws.astype(float)).mean(axis=0))
    return np.array(rows)


def nodule_weights(crops: Sequence[Crop]) -> np.ndarray:
    """How often each nodule counts: once, and then with the cubes' patients drawn again."""
    names, patients = np.unique([crop.patient_id for crop in crops], return_inverse=True)
    draws = np.random.default_rng(1).multinomial(
        len(names), [1 / len(names)] * len(names), RESAMPLES
    )
    return np.vstack([np.ones(len(crops)), draws[:, patients]])


def mean_with_interval(values: np.ndarray, weights: np.ndarray, form: str) -> str:
    with np.errstate(invalid="ignore"):
        means = (values * weights).sum(axis=1) / weights.sum(axis=1)
    return with_interval(means[0], means[1:], form)


def reliability(lesions: np.ndarray, false: np.ndarray, scans: float, path: Path | None) -> None:
    """The share of findings that are nodules, had each scan as many nodules as in LUNA16."""
    weight, true = LESIONS_PER_SCAN * scans / len(lesions), lesions[lesions >= 0]
    scores = np.concatenate([true, false])
    weights = np.concatenate([np.full(len(true), weight), np.ones(len(false))])
    nodules, others = (np.histogram(part, PROBABILITY_BINS)[0] for part in (true, false))
    total = np.histogram(scores, PROBABILITY_BINS, weights=weights)[0]
    with np.errstate(invalid="ignore"):
        stated = np.histogram(scores, PROBABILITY_BINS, weights=weights * scores)[0] / total
        observed = nodules * weight / total
    bins = [f"{a:g} to {b:g}" for a, b in pairwise(PROBABILITY_BINS)]
    rows = zip(bins, nodules, others, stated.round(3), observed.round(3), strict=True)
    print_table(("Probability", "Nodules", "False", "Mean stated", "Share of nodules"), rows)
    if path:
        figure = new_figure(4, 4)
        axes = figure.add_subplot(xlabel="Stated probability", ylabel="Share that are nodules")
        axes.plot((0, 1), (0, 1), color="0.7", linestyle="--")
        axes.plot(stated[total > 0], observed[total > 0], marker="o")
        save_figure(figure, path)


def main() -> None:
    parser = data_parser(__doc__, model=True)
    parser.add_argument("--plot", type=Path, help="where to write the reliability plot")
    arguments = parser.parse_args()
    model, crops = ctsieve.load_model(arguments.model), cubes_of(arguments.data, "test")
    threshold, cubes = model.threshold().threshold, [cube_case(crop) for crop in crops]
    on_cubes = [both_tiers(model, cube.source) for cube in cubes]

    whole, on_scans, rows = [], {"as scanned": [], "smoothed": []}, []
    for case in ctsieve.read_dataset(arguments.data / "scans").cases:
        if case.split != "test":
            continue
        scan = replace(as_scan(case.source), id=case.id)
        first, found = both_tiers(model, scan)
        own = match(found, reference_of([case], model.card.recipe))
        flagged = hits(found.take(found.flagged), own.lesions).any(axis=0).sum()
        false = (own.false_scores >= threshold).sum() if case.fully_annotated else "unknown"
        scores = ", ".join(f"{score:.3f}" for score in own.lesion_scores)
        rows.append(
            (
                case.patient_id,
                scores,
                f"{flagged} of {len(own.lesions)}",
                false,
                found.flagged.sum(),
            )
        )
        if case.fully_annotated:
            # Their nodules are among the cubes, and must not count twice.
            excluded = ctsieve.Marks.concatenate([case.excluded, case.lesions])
            whole.append(replace(case, lesions=ctsieve.Marks.empty(), excluded=excluded))
            on_scans["as scanned"].append((first, found))
            on_scans["smoothed"].append(both_tiers(model, smoothed(scan)))
    print_table(("Scan", "Probability", "Flagged", "False", "All flagged"), rows)

    reference, matches, rows = reference_of([*cubes, *whole], model.card.recipe), {}, []
    for form, results in on_scans.items():
        for tier, marks in zip(TIERS, zip(*on_cubes, *results, strict=True), strict=True):
            one = matches[tier, form] = match(ctsieve.Marks.concatenate(marks), reference)
            found = found_shares(one, FP_RATES).mean(axis=1)
            false = (
                (one.false_scores >= threshold).sum() / len(whole) if tier == TIERS[1] else np.nan
            )
            rows.append((tier, form, *found.round(3), f"{found.mean():.3f}", f"{false:.1f}"))
    print_table(("Tier", "Scans", *FP_RATES, "CPM", "False flagged per scan"), rows)

    first, both = (
        min((resampled_shares(matches[tier, form]) for form in on_scans), key=lambda s: s[0].mean())
        for tier in TIERS
    )
    weights, plain = nodule_weights(crops), matches[TIERS[1], "as scanned"]
    rows = [
        (
            name,
            chosen.sum(),
            mean_with_interval(first, weights * chosen, ".2f"),
            mean_with_interval(both, weights * chosen, ".2f"),
            mean_with_interval(both - first, weights * chosen, "+.3f"),
            mean_with_interval(plain.lesion_scores >= threshold, weights * chosen, ".0%"),
        )
        for name, chosen in groups(crops).items()
    ]
    print_table(("Nodules", "Count", "CPM, tier one", "CPM, both", "Difference", "Flagged"), rows)
    reliability(plain.lesion_scores, plain.false_scores, len(whole), arguments.plot)
    nodules = measured_nodules(
        (crop, found) for crop, (_, found) in zip(crops, on_cubes, strict=True)
    )
    print_figures({"All": nodules})
    print_types(nodules)


if __name__ == "__main__":
    main()
