"""How often `check` catches lesions in the wrong frame, and how often it refuses sound ones."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np

from benchmarks.accuracy.arguments import data_parser
from benchmarks.tables import print_table
from ctsieve import Case, Marks, Scan, read_dataset
from ctsieve.datasets.checks.cases import case_problems
from ctsieve.datasets.checks.frames import FrameFit, fit_of, judge
from ctsieve.datasets.checks.standing_out import OUTSIDE
from ctsieve.geometry.frames import frame_named
from ctsieve.io.scans import as_scan

# The frame that a table is written in, and the one that it is read in.
CONFUSIONS = [
    *((name, "lps") for name in ("lps", "ras", "rps", "las", "lpi", "pls", "voxel", "voxel+in-mm")),
    ("voxel", "voxel"),
    *(
        (f"voxel+{word}", "voxel")
        for word in ("image-number", "z-flipped", "row-first", "slice-first", "y-flipped", "from-1")
    ),
]
SIZES = (1, 3, 6)  # scans in a data set, beside all of them


def misread(case: Case, scan: Scan, written: str, read: str) -> Case:
    points = frame_named(written).written(case.lesions.centres_mm, scan)
    if written.startswith("voxel") and "in-mm" not in written:
        points = points.round()
    lesions = replace(case.lesions, centres_mm=frame_named(read).to_lps(points, scan))
    return replace(case, lesions=lesions, frame=read)


def unseen_lesions(case: Case, scan: Scan, rng: np.random.Generator) -> Case:
    """Sound marks on lesions that do not show, the worst case: chance points in soft tissue."""
    points_mm = scan.to_mm(rng.uniform(0.15, 0.85, (500, 3)) * scan.hu.shape)
    soft = points_mm[np.abs(scan.sample(points_mm) - 40) < 60][:2]
    return replace(case, lesions=Marks.of(case.id, soft, diameters_mm=15.0))


def groups(fits: Sequence[FrameFit], size: int) -> Iterator[Sequence[FrameFit]]:
    every = list(combinations(fits, size))
    return (every[n] for n in np.random.default_rng(0).permutation(len(every))[:100])


def outcome(fits: Iterable[Sequence[FrameFit]], written: str) -> str:
    """Refused is by the verdict or by a point outside its scan. Named is the very frame."""
    counts: Counter[str] = Counter()
    for group in fits:
        verdict = judge(group)
        outside = any((fit.evidence[0] == OUTSIDE).any() for fit in group)
        counts["all"] += 1
        counts["refused"] += outside or bool(verdict and verdict.problem.is_error)
        counts["named"] += bool(verdict and verdict.frame.name == written)
    return f"{counts['refused']} ({counts['named']}) of {counts['all']}"


def table(cases: Iterable[Case]) -> dict[str, list[str]]:
    fits: dict[tuple[str, str], list[FrameFit]] = {pair: [] for pair in CONFUSIONS}
    unseen, complaints, rng = [], 0, np.random.default_rng(0)
    for case in cases:
        scan = as_scan(case.source)
        for pair, found in fits.items():
            found.append(fit_of(misread(case, scan, *pair), scan))
        complaints += any(case_problems(case, scan))
        unseen.append(fit_of(unseen_lesions(case, scan, rng), scan))
    named = {f"{w} read as {r}": (found, w) for (w, r), found in fits.items()}
    named["lps read as lps, on lesions that do not show"] = unseen, "lps"
    return {
        name: [outcome(groups(found, size), written) for size in (*SIZES, len(found))]
        for name, (found, written) in named.items()
    } | {"Sound scans with a warning or an error of their own": [f"{complaints} of {len(unseen)}"]}


def sound_cubes(data: Path) -> str:
    """Real nodules of hundreds of patients, in data sets of five and one by one."""
    cases = [case for case in read_dataset(data / "cubes").cases if case.split != "test"][:400]
    fits, alone = [], 0
    for case in cases:
        scan = as_scan(case.source)
        fits.append(fit_of(case, scan))
        alone += any(case_problems(replace(case, sub_volume=False), scan))
    sets = outcome((fits[n : n + 5] for n in range(0, len(fits), 5)), "lps")
    return f"{sets} sets refused; {alone} of {len(cases)} cubes with a warning or an error"


def main() -> None:
    data = data_parser(__doc__).parse_args().data
    cases = [case for case in read_dataset(data / "scans").cases if len(case.lesions)]
    header = ("Refused (frame named)", *(f"Sets of {size}" for size in SIZES), "All scans")
    print_table(header, ((name, *cells) for name, cells in table(cases).items()))
    print("Sound cubes:", sound_cubes(data))


if __name__ == "__main__":
    main()
