"""One row of a verdicts file: what one reader says of one place, or of a whole scan."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any

from ctsieve.io.tables import Table
from ctsieve.io.tables.names import NUMERIC, POSITION, SCAN_ID
from ctsieve.measure.columns import MEASURED_NUMBERS, MEASURED_WORDS
from ctsieve.store.records import VERDICTS
from ctsieve.verdicts.answers import QUESTIONS

SAME_PLACE_MM = 1.0
UNKNOWN_DIAMETER_MM = 10.0
LARGEST_SIZE_MM = 500.0
FULLY_READ = "read"
LAST_BY_OUTLINE = 2  # the last version whose rows went to the finding whose outline holds them
TYPES = ("solid", "part-solid", "ground-glass", "calcified", "metal")

CORRECTED_SIZES = ("corrected_long_mm", "corrected_short_mm", "corrected_solid_mm")
CORRECTED = (*CORRECTED_SIZES, "corrected_type")
SAID = ("verdict", "comment", *CORRECTED, *QUESTIONS)
MEASURED = (*MEASURED_NUMBERS, *MEASURED_WORDS)
TEXTS = ("reader", "time", "scan_key", "comment", "outline")
# The first eight are those of version 1.
COLUMNS = (
    *(SCAN_ID, *NUMERIC, "verdict", "format_version"),
    *("reader", "time", "scan_key", "comment", "added", *CORRECTED, *QUESTIONS),
    *(*MEASURED, "outline"),
)


def reader_key(name: str) -> str:
    """`eve` and `Eve` are one reader."""
    return " ".join(name.lower().split())


def file_stem(reader: str) -> str:
    """Of a reader's own file. Names that differ only in signs share one."""
    stem = re.sub(r"\W+", "-", reader.lower()).strip("-")[:50]
    is_reserved = re.fullmatch(r"con|prn|aux|nul|(com|lpt)\d", stem)  # by Windows
    return "reader" if is_reserved or not stem else stem


@dataclass(frozen=True)
class Verdict:
    """A row without `centre_mm` speaks of the whole scan, and its verdict is `read` or blank.

    `corrected`, `answers` and `measured` hold the filled cells of the columns `CORRECTED`,
    `QUESTIONS` and `MEASURED`, and `other` those of the user's own columns. Only an `added` lesion
    is `measured` and has an `outline`, since a run holds those of its findings.
    """

    scan_id: str
    centre_mm: tuple[float, ...] | None
    verdict: str
    diameter_mm: float = math.nan
    probability: float = math.nan
    reader: str = ""
    time: str = ""
    scan_key: str = ""
    comment: str = ""
    outline: str = ""
    added: bool = False
    corrected: Mapping[str, Any] = field(default_factory=dict)
    answers: Mapping[str, str] = field(default_factory=dict)
    measured: Mapping[str, Any] = field(default_factory=dict)
    other: Mapping[str, str] = field(default_factory=dict)
    version: int = field(default=VERDICTS.version, compare=False)

    @property
    def judgement(self) -> dict[str, Any]:
        """The filled cells that decide something, which a comment does not."""
        verdict = {"verdict": self.verdict} if self.verdict else {}
        return {**verdict, **self.corrected, **self.answers}

    @property
    def is_withdrawn(self) -> bool:
        """A row that says nothing takes back the reader's earlier rows on its place."""
        return not self.judgement and not self.comment

    @property
    def moment(self) -> datetime | None:
        """`time`, if it is one. Without a zone, it is in UTC."""
        try:
            moment = datetime.fromisoformat(self.time)
        except ValueError:
            return None
        return moment if moment.tzinfo else moment.replace(tzinfo=UTC)

    @property
    def latest_moment(self) -> datetime | None:
        """The last moment that `time` can stand for, since spreadsheets drop its seconds."""
        if not (moment := self.moment):
            return None
        clock = re.search(r"[T ]\d\d:\d\d(:\d\d)?", self.time)
        if clock and clock[1]:
            return moment
        return moment + timedelta(minutes=1 if clock else 24 * 60, milliseconds=-1)

    @property
    def goes_by_outline(self) -> bool:
        """Whether it was made under the rule of versions 1 and 2, which had no answers."""
        return self.version <= LAST_BY_OUTLINE and not self.answers

    def apart_mm(self, other: Verdict) -> float:
        if self.centre_mm is None or other.centre_mm is None:
            return 0.0 if self.centre_mm == other.centre_mm else math.inf
        return math.dist(self.centre_mm, other.centre_mm)

    def is_of(self, scan_key: str) -> bool:
        """Whether it may be of the scan with this content. Version 1 recorded none."""
        return not self.scan_key or not scan_key or self.scan_key == scan_key

    def same_subject(self, other: Verdict) -> bool:
        """Whether both are one reader's word on one place."""
        return (
            self.apart_mm(other) <= SAME_PLACE_MM
            and self.scan_id == other.scan_id
            and self.is_of(other.scan_key)
            and reader_key(self.reader) == reader_key(other.reader)
        )

    def cells(self) -> dict[str, str]:
        """The filled cells, by column. An earlier version's row stays one, to keep its meaning."""
        values = {
            SCAN_ID: self.scan_id,
            **dict(zip(POSITION, self.centre_mm or (), strict=False)),
            **{name: getattr(self, name) for name in (*NUMERIC[3:], *TEXTS)},
            "format_version": LAST_BY_OUTLINE if self.goes_by_outline else VERDICTS.version,
            "added": "1" if self.added else "",
            **self.judgement,
            **self.measured,
        }
        texts = {name: _text(value) for name, value in {**self.other, **values}.items()}
        return {name: text for name, text in texts.items() if text}


def table_of(rows: Sequence[Mapping[str, str]], name: str = "verdicts") -> Table:
    """A table of rows that are given as cells by column."""
    header = list(dict.fromkeys([*COLUMNS, *(column for row in rows for column in row)]))
    return Table.of(header, ([row.get(column, "") for column in header] for row in rows), name)


def _text(value: Any) -> str:
    if isinstance(value, float):
        return "" if math.isnan(value) else str(value).removesuffix(".0")
    return str(value)


def place_text(centre_mm: Sequence[float] | None) -> str:
    return f"({', '.join(f'{mm:.1f}' for mm in centre_mm or ())}) mm"
