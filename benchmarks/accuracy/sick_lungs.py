"""Masses and airless lung in real chests: the cancer patients, and disease painted into others.

`cancers` and `organs` are real. `airless`, `masses` and `metastases` are synthetic.
"""

from collections import defaultdict
from dataclasses import replace
from functools import partial
from operator import itemgetter

import numpy as np
from scipy.spatial import KDTree

import ctsieve
from benchmarks.accuracy.arguments import data_parser
from benchmarks.tables import print_table
from ctsieve.anatomy.header_checks import header_conflicts
from ctsieve.candidates.regions import search_region
from ctsieve.core.limits import LimitKind
from ctsieve.geometry.resampling import resampled
from ctsieve.io.scans import as_scan
from ctsieve.io.tables import read_table
from tests import lung_disease as disease

LUNG_KINDS = (LimitKind.MISSING_LUNG, LimitKind.DENSE_LUNG)
ORGAN_MM = 30.0  # no nodule of the fully annotated scans is as large
AIRLESS = {
    "Effusion, 5% of a lung": partial(disease.effusion, share=0.05),
    "Effusion, 20% of a lung": partial(disease.effusion, share=0.2),
    "Collapsed upper lobe": partial(disease.collapse, lobe="upper"),
    "Collapsed lower lobe with an effusion": partial(disease.collapse, lobe="lower"),
    "Consolidation in patches of 10 mm": partial(disease.consolidation, patch_mm=10),
    "Consolidation in patches of 30 mm": partial(disease.consolidation, patch_mm=30),
    "Diaphragm raised by 30 mm": partial(disease.raised_diaphragm, by_mm=30),
    "Diaphragm raised by 60 mm": partial(disease.raised_diaphragm, by_mm=60),
}
MASSES = (("hilum", 50), ("mediastinum", 50), ("apex", 50), ("diaphragm", 50), ("bilobed", 67))


def chests(data, *, trained: bool = True):
    """The whole scans. The shape network has seen the fully annotated ones of the training side."""
    for case in ctsieve.read_dataset(data / "scans").cases:
        if trained or not (case.fully_annotated and case.split == "train"):
            yield case, replace(as_scan(case.source), id=case.patient_id)


def lung_reasons(limits) -> list[str]:
    return [limit for limit in limits if limit.kind in LUNG_KINDS]


def cancers(data, *models) -> None:
    """A lesion's finding is the best whose outline holds its rough centre, or that lies in it.

    Each scan is searched by the first model that has not seen it, or else by the first.
    """
    index, table = (read_table(data / "cancers" / name) for name in ("index.csv", "lesions.csv"))
    columns = [table.texts(name) for name in ("coordX", "coordY", "coordZ", "diameter_mm")]
    lesions = dict(zip(table.texts("patient_id"), np.array(columns, float).T, strict=True))
    rows = []
    for patient, path in zip(index.texts("patient_id"), index.texts("path"), strict=True):
        scan = ctsieve.read_scan(data / "cancers" / path)
        seen, model = min(((model.has_seen(scan), model) for model in models), key=itemgetter(0))
        found = model.detect(scan)
        *centre_mm, diameter_mm = lesions.get(patient, [np.nan] * 4)
        hits = np.linalg.norm(found.centres_mm - centre_mm, axis=1) < diameter_mm / 2
        for row, outline in found.outlines.items() if patient in lesions else ():
            hits[row] |= outline.contains(centre_mm)
        best = found.take(hits).take(slice(1))
        cells = [f"{best.probabilities[0]:.3f}", f"{best.diameters_mm[0]:.0f}"] if len(best) else []
        passes = (best.probabilities >= model.tier_two.strictest).any()
        reasons = " ".join(lung_reasons(found.limits))
        cells = [*(cells or ["", ""]), best.flagged.any(), passes, found.flagged.sum(), reasons]
        rows.append((patient, seen, f"{diameter_mm:.0f}", *cells))
    header = ("Patient", "Trained on", "Rough size", "Probability", "Measured", "Flagged")
    print_table((*header, "Passes the strictest", "All flagged", "Reasons"), rows)


def organs(data, model) -> None:
    """The best large finding that is no annotated lesion, in each fully annotated scan."""
    rows = []
    for case, scan in chests(data):
        if case.fully_annotated:
            found = model.detect(scan)
            apart_mm = KDTree(case.lesions.centres_mm).query(found.centres_mm)[0]
            large = found.take((found.diameters_mm >= ORGAN_MM) & (apart_mm > ORGAN_MM / 2))
            best = large.probabilities.max(initial=0)
            reasons = " ".join(lung_reasons(found.limits))
            rows.append((scan.id, f"{best:.5f}", best >= model.tier_two.lowest, reasons))
    print_table(("Scan", "Highest probability", "Passes the loosest", "Reasons"), rows)


def airless(data, model) -> None:
    rng, outcomes = np.random.default_rng(0), defaultdict(list)
    for _, scan in chests(data, trained=False):
        coarse = resampled(scan, 2.5)
        before = search_region(coarse, "lung")
        for side in (disease.Side(coarse, name) for name in ("right", "left")):
            for name, paint in AIRLESS.items():
                sick = paint(side, rng=rng)[0]
                region = search_region(sick, "lung")
                reasons = lung_reasons(region.limits)
                named = any(f"{side.name} lung" in reason for reason in reasons)
                proposed = len(region.missing.masses) > len(before.missing.masses)
                doubted = any(c.kind is LimitKind.HEADER for c in header_conflicts(sick, region))
                outcomes[name].append((named, proposed, doubted))
    rows = [(name, len(each), *np.sum(each, axis=0)) for name, each in outcomes.items()]
    header = ("Painted", "Lungs", "Limited, naming the side", "Mass proposed", "Header doubted")
    print_table(header, rows)


def masses(data, model) -> None:
    rng, outcomes = np.random.default_rng(0), defaultdict(list)
    for number, (_, scan) in enumerate(chests(data, trained=False)):
        side = disease.Side(resampled(scan, 1.25), ("right", "left")[number % 2])
        for site, diameter_mm in MASSES:
            sick, points_mm = disease.mass(side, site, diameter_mm, rng)
            found = model.detect(sick)
            held = np.zeros(len(found))
            for row, outline in found.outlines.items():
                held[row] = outline.contains(points_mm).mean() * found.flagged[row]
            passes = found.probabilities[held.argmax()] >= model.tier_two.strictest and held.any()
            noticed = held.any() or bool(lung_reasons(found.limits))
            outcomes[f"{site}, {diameter_mm} mm"].append(
                (passes, noticed, (held > 0.01).sum() == 1, held.max())
            )
    rows = [
        (name, len(each), *np.sum(each, 0)[:3].astype(int), f"{np.median(each, 0)[3]:.0%}")
        for name, each in outcomes.items()
    ]
    header = ("Mass", "Count", "Passes the strictest", "Flagged or limited", "One finding")
    print_table((*header, "Share outlined, median"), rows)


def metastases(data, model) -> None:
    """Up to 300 balls of 5 to 22 mm that lie 14 mm apart, the largest in the deepest lung."""
    rng, rows = np.random.default_rng(0), []
    for _, scan in list(chests(data, trained=False))[:3]:
        sick, centres_mm = disease.metastases(scan, 300, rng)
        found = model.detect(sick)
        hit = KDTree(found.centres_mm[found.flagged]).query(centres_mm)[0] < 4
        rows.append((scan.id, len(hit), hit.sum(), hit[:6].sum(), found.status))
    print_table(("Scan", "Balls", "Flagged", "Of the 6 largest", "Status"), rows)


PARTS = {part.__name__: part for part in (cancers, organs, airless, masses, metastases)}


def main() -> None:
    parser = data_parser(__doc__, model=True)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    options = parser.parse_args()
    for name in options.only:
        PARTS[name](options.data, ctsieve.load_model(options.model))


if __name__ == "__main__":
    main()
