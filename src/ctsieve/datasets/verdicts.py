"""A reader's verdicts from the review page, as lesions and hard negatives."""

import logging
import os
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from ctsieve.core.dataset import Case, Dataset
from ctsieve.core.errors import InputError
from ctsieve.core.marks import Marks
from ctsieve.io.marks import marks_of
from ctsieve.io.tables import Table, read_table
from ctsieve.io.tables.names import key
from ctsieve.io.tables.numbers import read_numbers
from ctsieve.store.records import VERDICTS

log = logging.getLogger(__name__)

SAME_PLACE_MM = 1.0
UNKNOWN_DIAMETER_MM = 10.0

_WORDS = {
    "": "",
    "accept": "accept",
    "accepted": "accept",
    "reject": "reject",
    "rejected": "reject",
    "unsure": "unsure",
}


def with_verdicts(dataset: Dataset, verdicts: Marks) -> Dataset:
    """Accepted findings become lesions, rejected ones negatives, and unsure ones are excluded."""
    judged = verdicts.by_scan()
    merged = (_judged(c, judged[c.id]) if c.id in judged else c for c in dataset.cases)
    return replace(dataset, cases=tuple(merged))


def read_verdicts(path: str | os.PathLike[str]) -> tuple[Table, Marks]:
    """The rows that have a verdict, each finding once. `columns["verdict"]` holds it."""
    table = read_table(path)
    (versions,) = read_numbers(table, ["format_version"], optional=["format_version"])
    VERDICTS.refuse_newer(np.nanmax(versions, initial=0), path)
    table.column("verdict")
    words = [_WORDS.get(key(word) or word) for word in table.texts("verdict", required=False)]
    if None in words:
        problem = "is not a verdict. Write accept, reject or unsure."
        raise table.error(words.index(None), "verdict", problem)
    verdicts = np.array(words, object)
    table = table.take(verdicts != "")
    if not len(table):
        raise InputError(f"{path}: holds no verdict. Judge some findings and save them again.")
    marks = replace(marks_of(table), columns={"verdict": verdicts[verdicts != ""]})
    kept = _first_mentions(table, marks)
    return table.take(kept), marks.take(kept)


def _first_mentions(table: Table, marks: Marks) -> NDArray[np.bool_]:
    """Files of several sittings get joined. They may repeat each other, but not disagree."""
    kept, verdicts = np.ones(len(marks), bool), marks.columns["verdict"]
    for rows in marks.rows_by_scan().values():
        for pair in sorted(KDTree(marks.centres_mm[rows]).query_pairs(SAME_PLACE_MM)):
            first, second = rows[list(pair)]
            if verdicts[first] != verdicts[second]:
                problem = f"contradicts row {table.row_numbers[first]}. Keep one of the two."
                raise table.error(second, "verdict", problem)
            kept[second] = False
    return kept


def _judged(case: Case, marks: Marks) -> Case:
    """The data set's own annotations stand. A verdict on one of its lesions adds nothing."""
    radii_mm = np.nan_to_num(case.lesions.diameters_mm, nan=UNKNOWN_DIAMETER_MM) / 2
    apart_mm = np.linalg.norm(marks.centres_mm[:, None] - case.lesions.centres_mm, axis=-1)
    annotated, verdicts = (apart_mm < radii_mm).any(axis=1), marks.columns["verdict"]
    if (annotated & (verdicts == "reject")).any():
        log.warning(
            "%s: a rejected finding is a lesion in the annotations, and stays one. Remove it "
            "there if the verdict is right.",
            case.id,
        )

    def joined(given: Marks, verdict: str) -> Marks:
        rows = ~annotated & (verdicts == verdict)
        new = Marks.of(case.id, marks.centres_mm[rows], diameters_mm=marks.diameters_mm[rows])
        return Marks.concatenate([given, new])

    return replace(
        case,
        lesions=joined(case.lesions, "accept"),
        rejected=joined(case.rejected, "reject"),
        excluded=joined(case.excluded, "unsure"),
    )
