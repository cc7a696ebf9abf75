"""What `score` makes of other detectors' marks.

Each list is scored as it is, and by models that `train` fitted on the other folds of the patients,
all with default settings. WORK keeps the decoded scans, the classical marks and those models.
"""

import logging
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from scipy.special import logit
from scipy.stats import rankdata

import ctsieve
from benchmarks.accuracy.arguments import data_parser
from benchmarks.accuracy.data import annotated_scans, cube_case, cubes_of
from benchmarks.accuracy.intervals import with_interval
from benchmarks.tables import print_table
from ctsieve import Case, Marks
from ctsieve.candidates.classical import detect_candidates
from ctsieve.evaluation.matching import match
from ctsieve.evaluation.summary import summarise
from ctsieve.io.scan_lists import read_scan_list
from ctsieve.model.card import PROPOSER
from ctsieve.model.detector import Model, Proposals
from ctsieve.model.incoming import read_incoming
from ctsieve.store.keys import code_key
from ctsieve.training.data.labels import reference_of

TEAMS = {"DeepLung": "deeplung_dpn26", "xairc": "xairc_res18_focal"}
FOLDS = 3
HEADER = ("Marks", "Scans", "Nodules", "CPM before", "CPM after", "Change", "In findings.csv")
FLAGS = ("Nodules flagged", "False flags per scan")


@dataclass(frozen=True, eq=False)
class Surveyed(Model):
    """A model that runs tier one only once on each scan."""

    known: dict[tuple[str, str], Proposals] = field(default_factory=dict)

    def survey(self, scan: ctsieve.Scan) -> Proposals:
        key = scan.id, self.card.files[PROPOSER]
        if key not in self.known:
            self.known[key] = super().survey(scan)
        return self.known[key]

    def like(self, other: Model) -> "Surveyed":
        return Surveyed(other.path, other.card, other.hash, known=self.known)


def with_list(cases: Sequence[Case], marks: Marks, searched: Sequence[str] = ()) -> list[Case]:
    by_scan = marks.by_scan()
    listed = [case for case in cases if case.id in by_scan or case.id in searched]
    return [replace(case, candidates=by_scan.get(case.id, Marks.empty())) for case in listed]


def lists(cases: Sequence[Case], data: Path, work: Path) -> Iterator[tuple[str, list[Case]]]:
    for name, team in TEAMS.items():
        folder = data / "luna16/submissions" / team
        searched = list(read_scan_list(folder / "seriesuids.csv"))
        yield name, with_list(cases, ctsieve.read_marks(folder / "marks.csv.gz"), searched)
    path = work / "classical.csv"
    if not path.exists():
        found = (detect_candidates(case.source, "lung") for case in cases)
        ctsieve.write_marks(Marks.concatenate(replace(each, columns={}) for each in found), path)
    yield "Classical", with_list(cases, ctsieve.read_marks(path))


def other_scales(cases: Sequence[Case]) -> Iterator[tuple[str, list[Case]]]:
    marks = Marks.concatenate(case.candidates for case in cases)
    given, rng = marks.probabilities, np.random.default_rng(0)
    forms = {
        "as logits": logit(given),
        "as ranks": rankdata(given),
        "rounded to 0.1": given.round(1),
        "constant": np.ones(len(given)),
        "inverted": 1 - given,
        "random": rng.random(len(given)),
    }
    for name, scores in forms.items():
        yield f"DeepLung, {name}", with_list(cases, replace(marks, probabilities=scores))


def scored(model: Model, cases: Sequence[Case]) -> list[tuple[Marks, Marks]]:
    """Each scan's findings and scored marks, with the scale read from the whole list."""
    marks = Marks.concatenate(case.candidates for case in cases)
    by_scan = replace(marks, probabilities=read_incoming(marks)[1]).by_scan()
    parts = [by_scan.get(case.id, Marks.empty()) for case in cases]
    return [
        model.sift(case.source, model.score(case.source, part, input_scores="logit"))
        for case, part in zip(cases, parts, strict=True)
    ]


def scored_by_folds(model: Surveyed, cases: Sequence[Case], work: Path, name: str) -> list:
    results, folds = [], min(FOLDS, len(cases))
    for fold in range(folds):
        output = work / f"{model.hash[:8]}-{code_key()[:8]}" / f"{name}-{fold}"
        if not (output / "card.json").exists():
            others = (replace(c, split="") for n, c in enumerate(cases) if n % folds != fold)
            dataset = ctsieve.Dataset(tuple(others))
            ctsieve.train(dataset, output=output, start_from=model, work=work / "training")
        trained = model.like(ctsieve.load_model(output))
        print(f"{name}, fold {fold + 1}: {trained.card.fusion}. {trained.card.notes[-1]}")
        results += scored(trained, cases[fold::folds])
    return results


def row(name: str, cases: Sequence[Case], results: list, model: Model) -> tuple:
    reference = reference_of(cases, model.card.recipe)
    given = Marks.concatenate(case.candidates for case in cases)
    findings, rows = map(Marks.concatenate, zip(*results, strict=True))
    before, after, found = (summarise(match(each, reference)) for each in (given, rows, findings))
    flagged = match(findings.take(findings.columns["flagged"]), reference)
    scans = reference.fully_annotated.sum()
    return (
        *(name, scans, len(flagged.lesions), f"{before.cpm:.3f}", f"{after.cpm:.3f}"),
        with_interval(after.cpm - before.cpm, after.resampled_cpm - before.resampled_cpm, "+.3f"),
        *(f"{found.cpm:.3f}", flagged.reached.sum(), f"{len(flagged.false_scores) / scans:.1f}"),
    )


def unseen_patients(cases: Sequence[Case], data: Path) -> list[Case]:
    """DeepLung's marks on the test cubes' nodules, and its false ones in the test scans."""
    path = data / "luna16/submissions" / TEAMS["DeepLung"] / "marks.csv.gz"
    by_scan, result = ctsieve.read_marks(path).by_scan(), []
    for crop in cubes_of(data, "test"):
        cube, marks = cube_case(crop), by_scan[crop.scan_id]
        marks = marks.take(cube.source.contains(marks.centres_mm))
        result.append(
            replace(cube, candidates=replace(marks, scan_ids=np.full(len(marks), cube.id, object)))
        )
    for case in (case for case in cases if case.split == "test"):
        excluded = Marks.concatenate([case.excluded, case.lesions])  # they are among the cubes
        result.append(replace(case, lesions=Marks.empty(), excluded=excluded))
    return result


def main() -> None:
    parser = data_parser(__doc__, work=True, model=True)
    parser.add_argument("--plain", nargs="*", metavar="MARKS", help="only these, without training")
    parser.add_argument("--trained", nargs="*", metavar="MARKS", help="only these, with training")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    loaded = ctsieve.load_model(arguments.model)
    model = Surveyed(loaded.path, loaded.card, loaded.hash)
    cases = annotated_scans(arguments.data, arguments.work)
    seen = sum(model.has_seen(case.source) for case in cases)
    print(f"The model has learned from {seen} of the {len(cases)} scans.\n")

    given = dict(lists(cases, arguments.data, arguments.work))
    plain = given | dict(other_scales(given["DeepLung"]))
    plain["DeepLung, unseen patients"] = unseen_patients(given["DeepLung"], arguments.data)
    plain["Classical, unseen patients"] = [c for c in given["Classical"] if c.split == "test"]
    names = plain if arguments.plain is None else arguments.plain
    rows = (row(name, plain[name], scored(model, plain[name]), model) for name in names)
    print_table((*HEADER, *FLAGS), rows)
    names = (*given, "DeepLung, inverted") if arguments.trained is None else arguments.trained
    rows = (
        row(name, plain[name], scored_by_folds(model, plain[name], arguments.work, name), model)
        for name in names
    )
    print_table((*HEADER, *FLAGS), rows)
    print(f"{time.process_time():.0f} CPU seconds")


if __name__ == "__main__":
    main()
