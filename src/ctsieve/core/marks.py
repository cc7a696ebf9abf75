"""Columns of points: candidates, lesions and findings alike."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ctsieve.core.data_frames import data_frame
from ctsieve.core.errors import InputError

if TYPE_CHECKING:
    import pandas

ROWS_SHOWN = 5
FRAME = "frame"  # a column that says "lps" where the marks' file stated their frame
AGREEMENT = "agreement"  # a column with the number of readers who marked each lesion


@dataclass(frozen=True, eq=False, repr=False)
class Marks:
    """N points in LPS millimetres. Build them with `Marks.of` or `read_marks`.

    An unknown diameter or probability is NaN. `columns` holds any further (N,) arrays by name,
    such as `class` or `flagged`.
    """

    scan_ids: NDArray[np.object_]
    centres_mm: NDArray[np.float64]
    diameters_mm: NDArray[np.float64]
    probabilities: NDArray[np.float64]
    columns: Mapping[str, NDArray[Any]] = field(default_factory=dict)

    @staticmethod
    def of(
        scan_ids: str | ArrayLike,
        centres_mm: ArrayLike,
        *,
        diameters_mm: ArrayLike = np.nan,
        probabilities: ArrayLike = np.nan,
        columns: Mapping[str, ArrayLike] | None = None,
    ) -> Marks:
        """Marks from (N, 3) centres. Every other argument is one value or N values."""
        centres = np.array(centres_mm, np.float64)
        if centres.size == 0:
            centres = centres.reshape(0, 3)
        if centres.ndim != 2 or centres.shape[1] != 3 or not np.isfinite(centres).all():
            raise InputError(f"expected finite centres of shape (N, 3), got shape {centres.shape}.")

        def column(name: str, values: Any, dtype: type | None = None) -> NDArray[Any]:
            array: NDArray[Any] = np.asarray(values, dtype)
            if array.shape not in ((), (len(centres),)):
                raise InputError(f"expected {len(centres)} {name}, got shape {array.shape}.")
            return np.broadcast_to(array, len(centres)).copy()

        return Marks(
            column("scan ids", scan_ids, object),
            centres,
            column("diameters", diameters_mm, np.float64),
            column("probabilities", probabilities, np.float64),
            {name: column(f"values of {name}", values) for name, values in (columns or {}).items()},
        )

    @staticmethod
    def empty() -> Marks:
        return Marks.of("", [])

    @staticmethod
    def concatenate(parts: Iterable[Marks]) -> Marks:
        """All rows of all parts, with the further columns that every non-empty part has."""
        given = list(parts) or [Marks.empty()]
        filled = [part for part in given if len(part)] or given[:1]
        shared = [name for name in filled[0].columns if all(name in p.columns for p in filled)]
        return Marks(
            np.concatenate([part.scan_ids for part in filled]),
            np.concatenate([part.centres_mm for part in filled]),
            np.concatenate([part.diameters_mm for part in filled]),
            np.concatenate([part.probabilities for part in filled]),
            {name: np.concatenate([part.columns[name] for part in filled]) for name in shared},
        )

    def __len__(self) -> int:
        return len(self.centres_mm)

    def __repr__(self) -> str:
        scans = len(set(self.scan_ids.tolist()))
        return "\n".join(
            [f"<Marks: {len(self):,} in {scans:,} scan{'s' * (scans != 1)}>", *self._first_rows()]
        )

    def to_pandas(self) -> pandas.DataFrame:
        """A row for each mark, in the columns of a table of marks. This needs pandas."""
        return data_frame(self._named_columns() | dict(self.columns))

    def _named_columns(self) -> dict[str, NDArray[Any]]:
        position = dict(zip(("coordX", "coordY", "coordZ"), self.centres_mm.T, strict=True))
        sizes = {"diameter_mm": self.diameters_mm, "probability": self.probabilities}
        return {"seriesuid": self.scan_ids, **position, **sizes}

    def _first_rows(self) -> list[str]:
        """A small table of the first marks."""
        numbers = {
            n: v for n, v in list(self._named_columns().items())[1:] if not np.isnan(v).all()
        }
        lines = ["".join(f"{name:>12}" for name in numbers) + "  seriesuid"] * bool(len(self))
        for row in range(min(len(self), ROWS_SHOWN)):
            cells = (f"{v[row]:12.{3 if n == 'probability' else 1}f}" for n, v in numbers.items())
            lines.append(f"{''.join(cells)}  {self.scan_ids[row]}")
        return lines + [f"  and {len(self) - ROWS_SHOWN:,} more"] * (len(self) > ROWS_SHOWN)

    def take(self, rows: Any) -> Self:
        """The rows that a mask, a slice or a list of indices picks."""
        return replace(
            self,
            scan_ids=self.scan_ids[rows],
            centres_mm=self.centres_mm[rows],
            diameters_mm=self.diameters_mm[rows],
            probabilities=self.probabilities[rows],
            columns={name: values[rows] for name, values in self.columns.items()},
        )

    def ranked(self) -> Self:
        """Most probable first. Ties keep their order."""
        return self.take(np.argsort(-self.probabilities, kind="stable"))

    def rows_by_scan(self) -> dict[str, NDArray[np.intp]]:
        """Each scan's row numbers, in order of first appearance."""
        ids, rows = self.scan_ids, defaultdict(list)
        # A scan's rows mostly follow each other, so they are taken run by run.
        edges = [0, *(np.flatnonzero(ids[1:] != ids[:-1]) + 1).tolist(), len(ids)]
        for start, stop in pairwise(edges if len(ids) else ()):
            rows[ids[start]].append(np.arange(start, stop))
        return {scan_id: np.concatenate(runs) for scan_id, runs in rows.items()}

    def by_scan(self) -> dict[str, Marks]:
        return {scan_id: self.take(rows) for scan_id, rows in self.rows_by_scan().items()}
