"""Score a lung model on blended nodules.

The test side's crops are blended into the fully annotated test scans at seeded places.
Run it only for a model that is meant to ship.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

import ctsieve
from benchmarks.accuracy.arguments import data_parser
from benchmarks.accuracy.intervals import with_interval
from benchmarks.tables import print_table
from ctsieve.candidates.merge import merged
from ctsieve.candidates.regions import search_region
from ctsieve.core.marks import Marks
from ctsieve.datasets.crops import read_crops
from ctsieve.evaluation.froc import FP_RATES, found_shares
from ctsieve.evaluation.matching import Matches, hits, match
from ctsieve.io.scans import as_scan
from ctsieve.training.blending.copies import Sites
from ctsieve.training.blending.donors import Donor, lift
from ctsieve.training.blending.scanners import Scanner
from ctsieve.training.blending.transplant import blended_case, pick_masses
from ctsieve.training.data.labels import reference_of

TEST_SUBSET, TRAINING_PATIENT = "7", "LIDC-IDRI-0007"
RESAMPLES = 1000
SIZES = {"under 6 mm": (0, 6), "6 to 10 mm": (6, 10), "10 to 30 mm": (10, 33)}
TEXTURES = {"ground glass": (1, 2), "part-solid": (3, 4), "solid": (5, 5)}


@dataclass(frozen=True)
class Arm:
    """Every crop goes into `placements` of the scans, `per_copy` at a time."""

    name: str
    scanner: Scanner = Scanner()  # noqa: RUF009 (it is frozen)
    placements: int = 1
    per_copy: int = 32
    masses: int = 0


MAIN = Arm("as scanned", placements=3, per_copy=12)
ARMS = (
    MAIN,
    Arm("5 mm slices", Scanner(slice_mm=5)),
    Arm("1.2 mm pixels", Scanner(pixel_mm=1.2)),
    Arm("soft kernel", Scanner(sharpness=-0.25)),
    Arm("sharp kernel", Scanner(sharpness=0.5, noise_hu=15)),
    Arm("low dose, 70 HU more noise", Scanner(noise_hu=70)),
    Arm("masses of 30 to 90 mm", masses=3),
)


@dataclass(frozen=True, eq=False)
class Host:
    case: ctsieve.Case
    scan: ctsieve.Scan
    sites: Sites


def blended(arm: Arm, hosts: Sequence[Host], donors: Sequence[Donor]) -> Iterator[ctsieve.Case]:
    """Cases whose lesions are the blended ones alone, with their donor's patient and texture."""
    rng = np.random.default_rng(ARMS.index(arm))
    copies = 4 * len(hosts) if arm.masses else len(donors) // arm.per_copy
    for turn in range(arm.placements):
        order = rng.permutation(len(donors))
        for number, rows in enumerate(np.array_split(order, copies)):
            host = hosts[(number + turn) % len(hosts)]
            some = [] if arm.masses else [donors[row] for row in rows]
            case = blended_case(
                host.case,
                host.scan,
                host.sites,
                some,
                name=f"{turn}-{number}",
                rng=rng,
                masses=pick_masses(donors, arm.masses, rng),
                scanner=arm.scanner,
                vary=False,
            )
            own = case.lesions.columns["site"] == "own"
            added = case.lesions.take(~own)
            crops = [some[row].crop if some else None for row in added.columns["donor"]]
            columns = {
                "site": added.columns["site"],
                "patient": np.array([crop.patient_id if crop else case.id for crop in crops]),
                "texture": np.array(
                    [int(crop.columns["texture"]) if crop else 5 for crop in crops]
                ),
            }
            excluded = Marks.concatenate([case.excluded, case.lesions.take(own)])
            yield replace(case, lesions=replace(added, columns=columns), excluded=excluded)


def matched(cases: Sequence[ctsieve.Case], marks: Sequence[Marks]) -> Matches:
    lesions = Marks.concatenate(case.lesions for case in cases)  # with their columns
    reference = replace(reference_of(cases, ctsieve.load_recipe()), lesions=lesions)
    return match(Marks.concatenate(marks), reference)


def cpms(matches: Matches, chosen: np.ndarray) -> np.ndarray:
    """The CPM of the chosen lesions, then that of each resample of both the host patients (for
    the false positives) and the donor patients (for the lesions). Every call draws alike.
    """
    rng, hosts = np.random.default_rng(0), matches.reference.patient_count
    names, donors = np.unique(matches.lesions.columns["patient"][chosen], return_inverse=True)
    values = [found_shares(matches, FP_RATES)[:, chosen].mean()]
    for _ in range(RESAMPLES):
        draws = np.bincount(rng.integers(hosts, size=hosts), minlength=hosts).astype(float)
        weights = np.bincount(rng.integers(len(names), size=len(names)), minlength=len(names))
        shares = found_shares(matches, FP_RATES, draws=draws)[:, chosen].mean(axis=0)
        values.append(np.average(shares, weights=weights[donors]))
    return np.array(values)


def compared(
    name: str, first: Matches, both: Matches, chosen: np.ndarray, threshold: float
) -> list:
    one, two = cpms(first, chosen), cpms(both, chosen)
    return [
        name,
        chosen.sum(),
        f"{first.reached[chosen].mean():.3f}",
        with_interval(one[0], one[1:], ".2f"),
        with_interval(two[0], two[1:], ".2f"),
        with_interval(two[0] - one[0], two[1:] - one[1:], "+.3f"),
        f"{(both.lesion_scores[chosen] >= threshold).mean():.2f}",
        f"{(both.false_scores >= threshold).sum() / len(both.reference.patients):.1f}",
    ]


def groups(lesions: Marks) -> dict[str, np.ndarray]:
    sizes, textures = lesions.diameters_mm, lesions.columns["texture"]
    found = {name: (sizes >= low) & (sizes < high) for name, (low, high) in SIZES.items()}
    found |= {name: (textures >= a) & (textures <= b) for name, (a, b) in TEXTURES.items()}
    return found | {f"site: {s}": lesions.columns["site"] == s for s in ("open", "vessel", "wall")}


def blended_tables(model: ctsieve.Model, hosts: Sequence[Host], donors: Sequence[Donor]) -> None:
    rows, threshold = [], model.threshold().threshold
    for arm in ARMS:
        cases, firsts, findings, plain, views = [], [], [], [], []
        for case in blended(arm, hosts, donors):
            scan = as_scan(case.source)
            survey, tier_two = model.survey(scan), model.tier_two
            candidates = model.proposals(scan, survey)
            evidence = survey.evidence(scan, candidates)
            scored = tier_two.score(scan, candidates, evidence)
            firsts.append(merged(candidates, limit=100))
            findings.append(tier_two.rank(scan, scored, survey.region))
            views.extend(scored.columns["views"])
            if arm is MAIN:
                scored = tier_two.score(scan, candidates, evidence, views=len(tier_two.poses))
                plain.append(tier_two.rank(scan, scored, survey.region))
            cases.append(replace(case, source=None))
        first, both = matched(cases, firsts), matched(cases, findings)
        everything = np.ones(len(both.lesions), bool)
        rows.append(compared(arm.name, first, both, everything, threshold))
        if arm is MAIN:
            parts = groups(both.lesions).items()
            rows += [compared(f"- {name}", first, both, part, threshold) for name, part in parts]
            print(
                f"{len(cases)} copies. CPM {cpms(both, everything)[0]:.4f} with adaptive views "
                f"({np.mean(views):.1f} a candidate), "
                f"{cpms(matched(cases, plain), everything)[0]:.4f} with all. Sensitivity at "
                f"{FP_RATES}: {found_shares(both, FP_RATES).mean(axis=1).round(3)}\n"
            )
        if arm.masses:
            marks_on = [
                hits(found.take(found.flagged), case.lesions).sum(axis=0)
                for found, case in zip(findings, cases, strict=True)
            ]
            print(
                "masses with 0, 1, 2... flagged findings:", np.bincount(np.hstack(marks_on)), "\n"
            )
    header = ["Blended", "Lesions", "Reached", "CPM, tier one", "CPM, both", "Difference"]
    print_table([*header, "Flagged", "False per scan"], rows)


def main() -> None:
    parser = data_parser(__doc__, model=True)
    arguments = parser.parse_args()
    model = ctsieve.load_model(arguments.model)
    dataset = ctsieve.read_dataset(arguments.data / "scans")
    cases = [case for case in dataset.cases if case.split == "test" and case.fully_annotated]
    scans = {case.id: replace(as_scan(case.source), id=case.id) for case in cases}
    hosts = [
        Host(case, scans[case.id], Sites.of(scans[case.id], search_region(scans[case.id], "lung")))
        for case in cases
    ]
    donors = [
        lift(crop)
        for crop in read_crops(arguments.data / "nodules" / "nodules.csv")
        if crop.patient_id in dataset.test_patients
        or (crop.columns["subset"] == TEST_SUBSET and crop.patient_id != TRAINING_PATIENT)
    ]
    print(f"{len(donors)} crops of {len({donor.crop.patient_id for donor in donors})} patients")
    blended_tables(model, hosts, donors)


if __name__ == "__main__":
    main()
