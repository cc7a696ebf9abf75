"""What forty rejections teach a lung model.

The synthetic kinds are pasted into four training scans, where their flagged findings are rejected,
and into the three test scans, where they are counted. The real kinds lie in training cubes, half
of whose patients give the verdicts. Sensitivity is that on the test cubes' nodules.
"""

import logging
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.spatial.distance import cdist

import ctsieve
from benchmarks.accuracy.arguments import data_parser
from benchmarks.accuracy.data import annotated_scans, cube_case, cubes_of
from benchmarks.accuracy.simulation.artefacts import KINDS, paste
from benchmarks.tables import print_table
from ctsieve import Case, Marks, Model
from ctsieve.candidates.regions import search_region
from ctsieve.evaluation.matching import hits
from ctsieve.io.scans import as_scan
from ctsieve.model.aggregate import SeenViews
from ctsieve.model.card import EXPERTS
from ctsieve.model.scoring import Evidence
from ctsieve.training.data.labels import near_lesions

VERDICTS, PER_SCAN, SITE_SCANS = 40, 24, 4
APART_MM, KIND_MM, AERATED_HU = 28.0, 12.0, -600
CALCIFIED_UP_TO, UNCALCIFIED = 3, 6  # LIDC's ratings
REAL_CUBES = 160  # are searched for each real kind


@dataclass(frozen=True, eq=False)
class Searched:
    """A case with the places of one kind as `rejected`. No view of it is computed twice."""

    case: Case
    candidates: Marks
    evidence: Evidence
    seen: SeenViews

    @staticmethod
    def of(case: Case, model: Model) -> "Searched":
        survey = model.survey(case.source)
        marks = model.proposals(case.source, survey)
        places = Marks.concatenate([case.lesions, case.rejected])
        marks = marks.take(hits(marks, places).any(axis=1))
        seen = SeenViews(len(marks), len(model.tier_two.poses))
        return Searched(case, marks, survey.evidence(case.source, marks), seen)

    def best(self, model: Model, places: Marks) -> Marks:
        """The best mark on each place that has one."""
        scored = model.tier_two.score(
            self.case.source, self.candidates, self.evidence, seen=self.seen
        )
        table = hits(scored, places) * (1 + scored.probabilities[:, None])
        return scored.take(table.argmax(axis=0)[table.any(axis=0)] if len(scored) else slice(0))

    def flagged(self, model: Model, places: Marks) -> Marks:
        best = self.best(model, places)
        return replace(best.take(best.columns["flagged"]), columns={})


def with_kind(case: Case, kind: str, points_mm: np.ndarray, rng: np.random.Generator) -> Case:
    scan = replace(case.source, hu=case.source.hu.copy())
    taken = list(Marks.concatenate([case.lesions, case.excluded]).centres_mm)
    known = len(taken)
    for point in points_mm[rng.permutation(len(points_mm))[:2000]]:
        free = not taken or cdist([point], taken).min() > APART_MM
        if free and len(taken) < known + PER_SCAN and scan.sample(point) < AERATED_HU:
            paste(scan, point, kind, rng)
            taken.append(point)
    return replace(
        case, source=scan, rejected=Marks.of(case.id, taken[known:], diameters_mm=KIND_MM)
    )


def synthetic_kinds(cases: Sequence[Case]) -> Iterator[tuple[str, list[Case], list[Case]]]:
    site = sorted((c for c in cases if c.split != "test"), key=lambda c: c.source.hu.size)
    chosen = [*site[:SITE_SCANS], *(case for case in cases if case.split == "test")]
    places = [search_region(case.source, "lung").points_mm() for case in chosen]
    for number, kind in enumerate(KINDS):
        rng = np.random.default_rng(number)
        made = [with_kind(c, kind, points, rng) for c, points in zip(chosen, places, strict=True)]
        yield f"{kind} (synthetic)", made[:SITE_SCANS], made[SITE_SCANS:]


def real_kinds(data: Path, model: Model) -> Iterator[tuple[str, list[Case], list[Case]]]:
    crops = {c.columns["cube"]: c for side in ("train", "validation") for c in cubes_of(data, side)}
    small, calcified = [], []
    for case in (c for c in ctsieve.read_dataset(data / "cubes").cases if c.id in crops):
        crop, excluded = crops[case.id], case.excluded
        sized = Marks.concatenate([case.lesions, excluded.take(excluded.diameters_mm > 0)])
        away = ~near_lesions(excluded, sized, model.card.recipe)
        away &= np.abs(excluded.centres_mm - crop.centre_mm).max(axis=1) < 18
        if away.any():
            small.append(
                replace(
                    case, rejected=Marks.of(case.id, excluded.centres_mm[away][:1], diameters_mm=8)
                )
            )
        if float(crop.columns["calcification"]) <= CALCIFIED_UP_TO:
            own = Marks.of(case.id, [crop.centre_mm], diameters_mm=crop.diameter_mm)
            calcified.append(replace(case, rejected=own))
    for name, cases in (("Micronodules and non-nodules", small), ("Calcified nodules", calcified)):
        cases = [
            replace(
                c,
                source=replace(as_scan(c.source), id=c.id),
                lesions=Marks.empty(),
                excluded=Marks.empty(),
            )
            for c in sorted(cases, key=lambda case: case.patient_id)[:REAL_CUBES]
        ]
        last = cases[len(cases) // 2].patient_id
        site = [case for case in cases if case.patient_id <= last]
        yield f"{name} (real)", site, cases[len(site) :]


def reviewed(site: Iterable[Searched], model: Model) -> list[Case]:
    """With forty flagged findings of the kind rejected, scan by scan, and the lesions accepted."""
    site = list(site)
    flagged = [each.flagged(model, each.case.rejected) for each in site]
    turns = sorted((row, n) for n, marks in enumerate(flagged) for row in range(len(marks)))
    counts = np.bincount([n for _, n in turns[:VERDICTS]], minlength=len(site))
    return [
        replace(each.case, rejected=marks.take(slice(count)), fully_annotated=False, split="")
        for each, marks, count in zip(site, flagged, counts, strict=True)
        if count
    ]


def count(searched: Sequence[Searched], model: Model, what: str) -> int:
    return sum(len(each.flagged(model, getattr(each.case, what))) for each in searched)


def main() -> None:
    parser = data_parser(__doc__, work=True, model=True)
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    model, data = ctsieve.load_model(arguments.model), arguments.data
    crops = cubes_of(data, "test")
    cubes = [Searched.of(cube_case(crop), model) for crop in crops]
    ratings = (float(crop.columns["calcification"]) for crop in crops)
    uncalcified = [
        cube for cube, rating in zip(cubes, ratings, strict=True) if rating == UNCALCIFIED
    ]
    rows, filters = [], []

    def measure(
        name: str,
        parent: Model,
        site: list[Searched],
        others: list[Searched],
        overrule: bool = False,
    ) -> Model:
        cases = reviewed(site, model)
        output = Path(tempfile.mkdtemp(dir=scratch))
        dataset = ctsieve.Dataset(tuple(cases))
        adapted = ctsieve.train(dataset, output=output, start_from=parent, overrule=overrule)
        assert adapted.card.files[EXPERTS] == model.card.files[EXPERTS]  # so the views still hold
        fallen = sum(
            (
                each.best(adapted, lesions).probabilities < each.best(model, lesions).probabilities
            ).sum()
            for each in site
            for lesions in [each.case.lesions]
        )
        counts = [
            " to ".join(str(count(group, each, what)) for each in (model, adapted))
            for group, what in ((others, "rejected"), (cubes, "lesions"), (others, "lesions"))
        ]
        accepted = sum(len(case.lesions) for case in cases)
        rows.append((name, sum(len(c.rejected) for c in cases), *counts, f"{fallen} of {accepted}"))
        return adapted

    with tempfile.TemporaryDirectory() as scratch:
        for kinds in (
            synthetic_kinds(annotated_scans(data, arguments.work)),
            real_kinds(data, model),
        ):
            for name, *sides in kinds:
                site, others = ([Searched.of(case, model) for case in side] for side in sides)
                adapted = measure(name, model, site, others)
                if name.startswith("Calcified"):
                    freed = measure(f"{name}, with `--overrule`", model, site, others, True)
                    before, after = (count(uncalcified, m, "lesions") for m in (model, freed))
                    print(f"Of {len(uncalcified)} uncalcified test nodules: {before} to {after}.")
                if len(filters) == 1:
                    first, earlier = filters[0]
                    twice = measure(f"{name}, after the first kind", first, site, others)
                    left = count(earlier, twice, "rejected")
                    print(f"Of the first kind, {left} are still flagged after the second.")
                filters.append((adapted, others) if not filters else None)
    header = ("Kind", "Rejections", "Flagged in other patients", f"Of {len(cubes)} test nodules")
    print_table((*header, "Nodules in the same scans", "Accepted that fell"), rows)
    print(f"{time.process_time():.0f} CPU seconds")


if __name__ == "__main__":
    main()
