"""Scans with what is known about them."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from ctsieve.core.data_frames import data_frame
from ctsieve.core.marks import Marks
from ctsieve.core.scan import Scan

if TYPE_CHECKING:
    import pandas


@dataclass(frozen=True)
class ScanSource:
    """Where one scan lies. It is small, so it is what travels to workers.

    `path` is a volume file, a zip or a folder. For DICOM, `series_uid` picks one series there, and
    `members` lists its files relative to `path`, if they are known. A `sub_volume` was cut out of
    a scan and need hold no air, so its units are tested in another way. `trust_header` is
    that of `read_scan`.
    """

    id: str
    path: Path
    series_uid: str | None = None
    members: tuple[str, ...] = ()
    sub_volume: bool = False
    trust_header: bool = False


@dataclass(frozen=True, eq=False, repr=False)
class Case:
    """One scan and its annotations.

    Marks on `excluded` findings count as nothing. `rejected` are places known to hold no lesion.
    Only in a `fully_annotated` case is everything else healthy too. `candidates` come from the
    user's own tier one, with a `class` column if the list had one.

    A `sub_volume` is a small part of the scan `cut_from`, where that is known. One lesion may lie
    in several of them, and they say nothing of false positives per scan.

    All marks are in LPS. `frame` is the one that their tables were read in, or blank where the
    layout allows no choice.
    """

    id: str
    patient_id: str
    source: ScanSource | Scan
    lesions: Marks = field(default_factory=Marks.empty)
    excluded: Marks = field(default_factory=Marks.empty)
    rejected: Marks = field(default_factory=Marks.empty)
    candidates: Marks | None = None
    fully_annotated: bool = True
    split: str = ""
    fold: str = ""
    group: str = ""
    sub_volume: bool = False
    cut_from: str = ""
    frame: str = "lps"

    def __repr__(self) -> str:
        split = f", split {self.split}" if self.split else ""
        return f"<Case {self.id}: patient {self.patient_id}, lesions {len(self.lesions)}{split}>"

    @property
    def has_lesion(self) -> bool:
        """Whether one is annotated, or a candidate has the class 1."""
        classes = self.candidates.columns.get("class") if self.candidates is not None else None
        return bool(len(self.lesions) or (classes is not None and (classes == 1).any()))


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Cases with distinct ids."""

    cases: tuple[Case, ...]
    name: str = "data set"

    def __repr__(self) -> str:
        patients, lesions = (
            {c.patient_id for c in self.cases},
            sum(len(c.lesions) for c in self.cases),
        )
        counts = f"cases {len(self.cases):,}, patients {len(patients):,}, lesions {lesions:,}"
        return f"<Dataset {self.name}: {counts}>"

    def to_pandas(self) -> pandas.DataFrame:
        """A row for each case, with its number of lesions. This needs pandas."""
        names = ("patient_id", "split", "fold", "group", "cut_from")
        return data_frame(
            {"seriesuid": [case.id for case in self.cases]}
            | {name: [getattr(case, name) for case in self.cases] for name in names}
            | {"annotated": ["fully" if c.fully_annotated else "partly" for c in self.cases]}
            | {"lesions": [len(case.lesions) for case in self.cases]}
        )

    def trusting_headers(self) -> Dataset:
        """The same, with no header checked against the anatomy."""
        cases = (replace(c, source=replace(c.source, trust_header=True)) for c in self.cases)
        return replace(self, cases=tuple(cases))

    @property
    def test_patients(self) -> frozenset[str]:
        """The patients who may not be trained on in any form."""
        return frozenset(case.patient_id for case in self.cases if case.split == "test")

    @property
    def has_candidates(self) -> bool:
        return any(case.candidates is not None for case in self.cases)
