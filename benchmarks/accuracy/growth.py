"""Matching and growth on simulated pairs of exams.

DATA holds `scans/`, a data set of whole chests, and `cubes/`, real nodules with their masks. Each
chest of the split (`test` unless given) gets a second exam, and both get nodules of that split
which stay, double, halve, appear or vanish. The model detects in both. All results are synthetic.
With `people` for the split, the chests are registered with each other instead.
"""

import csv
import datetime
from collections import Counter
from dataclasses import dataclass
from itertools import permutations

import nibabel
import numpy as np
from scipy import ndimage

import ctsieve
from benchmarks.accuracy.arguments import data_parser
from benchmarks.accuracy.simulation.second_exams import Motion, finished, second_exam, with_nodules
from benchmarks.tables import print_table
from ctsieve.candidates.regions import search_region
from ctsieve.core.scan import Scan, transform
from ctsieve.patients.chest import chest_of
from ctsieve.patients.following import follow
from ctsieve.patients.guidelines import GUIDELINES
from ctsieve.patients.registration import register, register_chests
from ctsieve.patients.visits import Visit
from ctsieve.training.blending.scanners import Scanner

# The factor on the volume in each exam.
FATES = {"unchanged": (1, 1), "doubled": (1, 2), "halved": (2, 1), "new": (0, 1), "gone": (1, 0)}
PER_PAIR = ["unchanged"] * 9 + ["doubled"] * 7 + ["halved"] * 2 + ["new"] * 3 + ["gone"] * 3
DIAMETERS_MM, APART_MM = (4, 20), 38
DATES = datetime.date(2020, 1, 1), datetime.date(2021, 1, 1)
RAS_TO_LPS = np.diag([-1.0, -1, 1, 1])


@dataclass(frozen=True)
class Planted:
    fate: str
    diameter_mm: float  # the smaller of the two
    places_mm: tuple


def read_cubes(data, split):
    with (data / "cubes/cubes.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["split"] == split]
    return [row for row in rows if DIAMETERS_MM[0] <= float(row["diameter_mm"]) <= DIAMETERS_MM[1]]


def donor(data, row):
    """The cube, its mask in percent, and the nodule's centre."""
    image, mask = (nibabel.load(data / "cubes" / row[name]) for name in ("image", "mask"))
    cube, shares = (
        Scan.from_array(scale * each.get_fdata(), RAS_TO_LPS @ each.affine)
        for each, scale in ((image, 1), (mask, 100))
    )
    # The voxels at the rim are partly lung already, so they are copied whole.
    wider = ndimage.maximum_filter(shares.hu, footprint=ndimage.generate_binary_structure(3, 1))
    return cube, wider, cube.to_mm(ndimage.center_of_mass(shares.hu))


def simulated(scan, data, cubes, rng):
    """Two exams with their kernels' names, the motion between them, and the planted nodules."""
    motion = Motion.random(scan, rng, rng.choice([-1, 1]) * rng.uniform(15, 50))
    region = search_region(scan, "lung")
    depths_mm = ndimage.distance_transform_edt(region.mask, sampling=2.5)
    planted, pasted = [], ([], [])
    for fate, row in zip(rng.permutation(PER_PAIR), rng.choice(cubes, len(PER_PAIR)), strict=True):
        diameter_mm = float(row["diameter_mm"])
        sites = transform(region.affine, np.argwhere(depths_mm > 0.5 * diameter_mm))
        for other in planted:
            sites = sites[np.linalg.norm(sites - other.places_mm[0], axis=1) > APART_MM]
        if not len(sites):
            continue
        first_mm = rng.choice(sites) + rng.uniform(-1, 1, 3)
        planted.append(Planted(fate, diameter_mm, (first_mm, motion.to_second(first_mm))))
        nodule = donor(data, row)
        for into, place_mm, factor in zip(pasted, planted[-1].places_mm, FATES[fate], strict=True):
            into += [(*nodule, place_mm, np.cbrt(factor))] * bool(factor)
    own_mm = scan.spacing_mm[0]
    slice_mm = rng.choice([own_mm, rng.choice([1.0, 1.25, 2.0, 2.5, 3.0])])
    sharpness = rng.choice([0, 0, -0.15, 0.3])
    moved = second_exam(scan, motion, rng.uniform(0.65, 0.95), slice_mm)
    scanners = Scanner(noise_hu=15), Scanner(sharpness=sharpness, noise_hu=rng.uniform(15, 45))
    exams = [
        finished(with_nodules(each, nodules), thickness, scanner, rng)
        for each, nodules, thickness, scanner in zip(
            (scan, moved), pasted, (own_mm, slice_mm), scanners, strict=True
        )
    ]
    return exams, ("0.0", str(sharpness + 0.0)), motion, planted


def followed(model, exams, findings, kernels, guideline="lung-rads"):
    def measure(scan, centre_mm, diameter_mm):
        return model.measure(scan, [centre_mm], diameter_mm)[0]

    visits = [
        Visit(date, found, lambda scan=scan: scan, measure, kernel=kernel)
        for date, found, scan, kernel in zip(DATES, findings, exams, kernels, strict=True)
    ]
    return follow(visits, GUIDELINES[guideline].step)


def outcomes(course, planted):
    """For each planted nodule that either exam flags: it, what it was called, and its sightings.

    A nodule whose two ends lie under different ids is `split`. What was not planted is the chest's
    own, a nodule or a false positive, and cannot have changed.
    """
    left = list(course.nodules)
    for nodule in planted:

        def on_it(s, nodule=nodule):
            apart_mm = np.linalg.norm(s.lesion.centre_mm - nodule.places_mm[s.visit])
            return apart_mm < nodule.diameter_mm / 2 + 2

        own = [n for n in left if any(s.counted and on_it(s) for s in n.sightings)]
        left = [each for each in left if each not in own]
        whole = [n for n in own if all(map(on_it, n.sightings))]
        if own:
            best = max(whole or own, key=lambda n: sum(s.seen for s in n.sightings))
            joined = sum(s.seen for s in best.sightings) == 2 or len(own) == 1
            yield nodule, best.sightings[-1].change.kind if whole and joined else "split", best
    for each in left:
        first = each.sightings[0].lesion
        yield (
            Planted("the chest's own", 2 * first.radius_mm, ()),
            each.sightings[-1].change.kind,
            each,
        )


def print_figures(results):
    def matched(called, nodule):
        return called != "split" and sum(s.seen for s in nodule.sightings) == 2

    both = [matched(c, n) for p, c, n in results if p.fate in FATES and all(FATES[p.fate])]
    print(f"Matched: {sum(both)} of {len(both)} ({np.mean(both):.1%}) that either exam flags\n")
    words = [
        "stable",
        "possibly growing",
        "growing",
        "shrinking",
        "new",
        "gone",
        "not comparable",
        "split",
    ]
    rows = []
    for fate in (*FATES, "the chest's own"):
        for large, name in ((True, "6 mm or more"), (False, "under 6 mm")):
            calls = Counter(
                c for p, c, _ in results if (p.fate, p.diameter_mm >= 6) == (fate, large)
            )
            rows.append((f"{fate}, {name}", calls.total(), *(calls[word] for word in words)))
    print_table(("Nodules", "Count", *words), rows)
    for planted, called, nodule in results:
        if called in ("new", "gone", "growing", "shrinking") and planted.fate in (
            "unchanged",
            "the chest's own",
        ):
            sizes = [
                f"{s.lesion.size.diameter_mm:.1f} mm at {s.lesion.centre_mm.round()}"
                for s in nodule.sightings
            ]
            print(f"Called {called}, {planted.fate}: {', '.join(sizes)}")
    same = [n.sightings[-1].change for p, _, n in results if p.fate == "unchanged"]
    ratios = np.array([(1 + c.volume_percent / 100, 1 + c.limit_percent / 100) for c in same])
    ratios = ratios[np.isfinite(ratios[:, 0])]
    within = np.mean(np.abs(np.log(ratios[:, 0])) <= np.log(ratios[:, 1]))
    low, middle, high = 100 * np.percentile(ratios[:, 0], (2.5, 50, 97.5)) - 100
    print(
        f"\nUnchanged nodules' volumes: median {middle:+.0f}%, 95% from {low:+.0f}% to "
        f"{high:+.0f}%; {within:.1%} within the repeat limit"
    )


def experiment(data, split, pairs_per_chest=2):
    model, rng, cubes = ctsieve.load_model(), np.random.default_rng(0), read_cubes(data, split)
    results, errors_mm, agreements, count = {name: [] for name in GUIDELINES}, [], [], 0
    for case in ctsieve.read_dataset(data / "scans").cases:
        scan = ctsieve.read_scan(case.source) if case.split == split else None
        for _ in range(pairs_per_chest if scan else 0):
            exams, kernels, motion, planted = simulated(scan, data, cubes, rng)
            findings = [model.detect(exam) for exam in exams]
            for name, rows in results.items():
                rows += outcomes(followed(model, exams, findings, kernels, name), planted)
            registration, count = register(*exams), count + len(planted)
            points_mm = rng.choice(search_region(scan, "lung").points_mm(), 1000)
            miss_mm = registration.to_later(points_mm) - motion.to_second(points_mm)
            errors_mm += list(np.linalg.norm(miss_mm, axis=1))
            agreements.append(registration.agreement)
    print(f"{len(agreements)} synthetic pairs with {count} planted nodules")
    print(
        "Registration error, median, 95% and 99%:", np.percentile(errors_mm, (50, 95, 99)).round(1)
    )
    print(f"Agreement: {min(agreements):.2f} to {max(agreements):.2f}")
    for name, rows in results.items():
        print(f"\n{name}")
        print_figures(rows)


def people(data):
    cases = ctsieve.read_dataset(data / "scans").cases
    chests = [chest_of(ctsieve.read_scan(case.source)) for case in cases]
    # Each chest with its next two, both ways.
    pairs = [(a, b) for a, b in permutations(range(len(chests)), 2) if abs(a - b) <= 2]
    results = [register_chests(chests[a], chests[b]) for a, b in pairs]
    print(
        f"{sum(bool(each.refusal) for each in results)} of {len(results)} ordered pairs of "
        f"different people refused; highest agreement {max(r.agreement for r in results):.3f}"
    )


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("split", nargs="?", default="test", choices=("train", "test", "people"))
    arguments = parser.parse_args()
    if arguments.split == "people":
        people(arguments.data)
    else:
        experiment(arguments.data, arguments.split)


if __name__ == "__main__":
    main()
