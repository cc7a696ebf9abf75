"""Search stored scans with a proposer: on the workers, or on threads that share a GPU."""

from __future__ import annotations

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from ctsieve.anatomy.lung import lung_region
from ctsieve.anatomy.region import REGION_SPACING_MM
from ctsieve.candidates.classical import detect_candidates
from ctsieve.candidates.proposer import propose
from ctsieve.candidates.selection import is_selected
from ctsieve.core.errors import InputError
from ctsieve.core.marks import Marks
from ctsieve.geometry.resampling import resampled
from ctsieve.model.masses import mass_evidence, with_masses
from ctsieve.model.scoring import EVIDENCE_PEAKS, Evidence
from ctsieve.model.sessions import Graph, open_graph
from ctsieve.recipe import Recipe
from ctsieve.store.file_states import file_states
from ctsieve.training.data.cache import StoredScan
from ctsieve.training.data.labels import FALSE, near_lesions, training_labels
from ctsieve.training.workers import JobRunner
from ctsieve.workers.threads import map_threads, thread_count

HARD_NEGATIVES_PER_SCAN = 60


@dataclass(frozen=True, eq=False)
class Search:
    """`proposer` is a graph's file, which any worker can open, or a network of this process.

    With `given`, the candidates are the case's own list.
    """

    scan: StoredScan
    recipe: Recipe
    proposer: Path | Graph | None
    given: bool = False

    @property
    def name(self) -> str:
        return self.scan.case.id

    @property
    def network(self) -> Graph | None:
        if not isinstance(self.proposer, Path):
            return self.proposer
        return _opened(self.proposer, file_states([self.proposer]), thread_count())


@lru_cache(maxsize=4)
def _opened(graph: Path, states: object, threads: int) -> Graph:
    return open_graph(graph, threads)


def searched(
    function: Callable[[Search], Marks],
    searches: Sequence[Search],
    runner: JobRunner,
    *,
    on_gpu: bool,
) -> Generator[Marks, None, None]:
    """What each search gives, in order."""
    if on_gpu:
        for first in range(0, len(searches), thread_count()):
            yield from map_threads(function, searches[first : first + thread_count()])
    else:
        yield from runner.results(function, searches)


def false_peaks(search: Search) -> Marks:
    """The strongest peaks in healthy tissue."""
    scan, recipe, network = search.scan, search.recipe, search.network
    assert network is not None
    limit = 3 * (HARD_NEGATIVES_PER_SCAN + len(scan.case.lesions))
    marks = proposals_for(scan, network, recipe, limit)
    false = marks.take(training_labels(marks, scan.case, recipe) == FALSE)
    return false.take(slice(HARD_NEGATIVES_PER_SCAN))


def proposals_for(scan: StoredScan, network: Graph, recipe: Recipe, limit: int) -> Marks:
    levels = [scan.level(number) for number in range(len(recipe.proposer_spacings_mm))]
    peaks = propose(levels, scan.region(), network, recipe, limit=limit)
    return peaks.take(scan.is_clear_of_edges(peaks.centres_mm))


def candidates_of(search: Search) -> Marks:
    """The case's own list if it is `given`, or else those that `detect` would score."""
    scan, recipe, network = search.scan, search.recipe, search.network
    case, peaks, lungs = scan.case, Marks.empty(), None
    if recipe.region == "lung" and network is not None and not (scan.copy_of or case.sub_volume):
        lungs = lung_region(resampled(scan.level(0), REGION_SPACING_MM))
    if network is not None:
        peaks = proposals_for(scan, network, recipe, max(EVIDENCE_PEAKS, recipe.max_candidates))
        peaks = with_masses(peaks, case.id, lungs.missing if lungs else None)
    if search.given:
        marks = case.candidates if case.candidates is not None else Marks.empty()
    elif network is not None:
        # Marks on blended lesions would crowd out the false ones that a real scan has room for.
        counts = ~near_lesions(peaks, case.lesions.take(~scan.is_real), recipe)
        chosen = np.cumsum(counts) <= recipe.max_candidates
        chosen[counts] = is_selected(peaks.take(counts), recipe.max_candidates)
        marks = peaks.take(chosen)
    elif recipe.detector is not None:
        marks = detect_candidates(scan.scan(), recipe.detector)
    else:
        raise InputError(
            f"task {recipe.task} names no classical detector, and a learned one needs fully "
            "annotated scans. Add such scans, or a candidates.csv."
        )
    evidence = Evidence.at(marks, peaks)
    columns = {"logit": evidence.logits, "proposed_mm": evidence.diameters_mm}
    if lungs and (
        masses := mass_evidence(scan.scan(), lungs, marks.centres_mm, evidence.diameters_mm)
    ):
        columns |= masses._asdict()
    if "class" in marks.columns:
        columns["class"] = marks.columns["class"].astype(float)
    return replace(marks, columns=columns)
