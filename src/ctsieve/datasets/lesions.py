"""Decide which annotated lesions count. The others become excluded findings."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ctsieve.core.dataset import Case
from ctsieve.core.errors import InputError
from ctsieve.core.marks import AGREEMENT, Marks

CENTRAL = "central"  # a column: the lesion that its sub-volume was cut for
SAME_LESION_MM = 1.0


def excluding(case: Case, rows: NDArray[np.bool_]) -> Case:
    """The case with some of its lesions turned into excluded findings."""
    if not rows.any():
        return case
    excluded = Marks.concatenate([case.excluded, case.lesions.take(rows)])
    return replace(case, lesions=case.lesions.take(~rows), excluded=excluded)


def too_few_readers(lesions: Marks, min_agreement: int) -> NDArray[np.bool_]:
    """Which lesions fewer readers than that took for one."""
    if min_agreement <= 1 or not len(lesions):
        return np.zeros(len(lesions), bool)
    readers = lesions.columns.get(AGREEMENT)
    if readers is None or readers.dtype.kind not in "if" or np.isnan(readers).any():
        raise InputError(
            f"a least agreement needs a column named {AGREEMENT}, with the number of readers who "
            "marked each lesion. Add it to the annotations."
        )
    return np.asarray(readers < min_agreement)


def counted_once(cases: Sequence[Case]) -> list[Case]:
    """The cases, with a lesion that lies in several of them kept in only one.

    That is its whole scan if that is among them, or else the sub-volume that was cut for it.
    """
    central = [c.lesions.columns.get(CENTRAL, np.zeros(len(c.lesions), bool)) for c in cases]
    repeats = [np.zeros(len(case.lesions), bool) for case in cases]
    places = [(n, row) for n, case in enumerate(cases) for row in range(len(case.lesions))]
    kept: dict[str, list[tuple[int, int]]] = defaultdict(list)

    def same(a: tuple[int, int], b: tuple[int, int]) -> bool:
        one, other = cases[a[0]].lesions.take([a[1]]), cases[b[0]].lesions.take([b[1]])
        # Sub-volumes that lost their origin have all their lesions in one place.
        alike = one.diameters_mm == other.diameters_mm or not (
            central[a[0]][a[1]] and central[b[0]][b[1]]
        )
        return bool(alike and np.linalg.norm(one.centres_mm - other.centres_mm) < SAME_LESION_MM)

    for n, row in sorted(places, key=lambda p: (cases[p[0]].sub_volume, not central[p[0]][p[1]])):
        case = cases[n]
        earlier = kept[case.cut_from or (case.patient_id if case.sub_volume else case.id)]
        repeats[n][row] = case.sub_volume and any(same((n, row), other) for other in earlier)
        earlier += [] if repeats[n][row] else [(n, row)]
    return [excluding(case, rows) for case, rows in zip(cases, repeats, strict=True)]
