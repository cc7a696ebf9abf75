"""The file of one model's scores on one scan, and many such files as marks."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ctsieve.core.dataset import Case
from ctsieve.core.marks import Marks
from ctsieve.core.scan import Floats, Scan
from ctsieve.store.arrays import Arrays, load_arrays, save_arrays
from ctsieve.study.evaluator import without_edges

# The parts of a scan's scores: each tier's marks, all of them and as they are reported.
CANDIDATES, TIER_ONE, SCORED, REPORTED = "candidates", "tier_one", "scored", "reported"
_VIEW_COUNTS = (1, 2, 5, 10, 20, 50, 100, 200, 500, 1000)


def view_counts(total: int) -> list[int]:
    """The points of the curve over N."""
    return [*(count for count in _VIEW_COUNTS if count < total), total]


def views_part(count: int) -> str:
    return f"views_{count}"


def save_scores(path: Path, scan: Scan, parts: Mapping[str, Marks], by_expert: Floats) -> None:
    """A part is one table, since a file's cost lies in its number of arrays."""
    tables = {
        name: np.column_stack([marks.centres_mm, marks.diameters_mm, marks.probabilities])
        for name, marks in parts.items()
    }
    save_arrays(
        path, tables | {"experts": by_expert, "affine": scan.affine, "shape": scan.hu.shape}
    )


@dataclass(frozen=True, eq=False)
class ArmScores:
    """One arm's stored scores on some cases, which are as they are to be judged."""

    cases: Sequence[Case]
    by_scan: Mapping[str, Arrays]

    @staticmethod
    def load(files: Mapping[Case, Path]) -> ArmScores:
        cases = sorted(files, key=lambda case: case.id)
        stored = {case.id: load_arrays(files[case]) for case in cases}
        judged = [without_edges(c, stored[c.id]["affine"], stored[c.id]["shape"]) for c in cases]
        return ArmScores(judged, stored)

    def of(self, cases: Sequence[Case]) -> ArmScores:
        ids = {case.id for case in cases}
        return ArmScores([case for case in self.cases if case.id in ids], self.by_scan)

    def marks(self, part: str) -> Marks:
        tables = [self.by_scan[case.id][part] for case in self.cases]
        # As objects, a scan's many rows share one string.
        ids = np.array([case.id for case in self.cases], object).repeat(list(map(len, tables)))
        table = np.concatenate([np.empty((0, 5)), *tables])
        return Marks.of(ids, table[:, :3], diameters_mm=table[:, 3], probabilities=table[:, 4])

    def by_expert(self) -> Floats:
        """For the cases of one model, (candidates, experts) means over all views, uncalibrated."""
        return np.concatenate([self.by_scan[case.id]["experts"] for case in self.cases])
