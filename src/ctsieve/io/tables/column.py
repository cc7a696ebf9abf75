"""One column of a table's cells, held so that a long one is cheap to keep and to convert."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

TEXT = np.dtypes.StringDType()


@dataclass(frozen=True, eq=False)
class Column:
    """`values` are text or ASCII bytes. With `lengths`, each stands for a run of so many rows.

    A million candidates name a thousand scans, mostly in runs. So work on the `values`, and give
    the result to `for_each_row`.
    """

    values: NDArray[Any]
    lengths: NDArray[np.intp] | None = None

    @staticmethod
    def concatenate(parts: Sequence[Column]) -> Column:
        is_bytes = all(part.values.dtype.kind == "S" for part in parts)
        values = np.concatenate([p.values if is_bytes else as_text(p.values) for p in parts])
        if all(part.lengths is None for part in parts):
            return Column(values)
        lengths = [np.ones(len(p.values), int) if p.lengths is None else p.lengths for p in parts]
        return Column(values, np.concatenate(lengths))

    def __len__(self) -> int:
        return self.first_row(len(self.values))

    @property
    def cells(self) -> NDArray[Any]:
        """The (N,) text."""
        if self.lengths is None:
            return as_text(self.values)
        # NumPy 2.0 crashes when it repeats text.
        return as_text(self.for_each_row(as_text(self.values).astype(object)))

    def for_each_row(self, per_value: NDArray[Any]) -> NDArray[Any]:
        return per_value if self.lengths is None else np.repeat(per_value, self.lengths)

    def first_row(self, value: int) -> int:
        """Where the value with this index begins."""
        return value if self.lengths is None else int(self.lengths[:value].sum())

    def take(self, rows: Any) -> Column:
        if self.lengths is None:
            return Column(self.values[rows])
        return Column(self.values[self.for_each_row(np.arange(len(self.values)))[rows]])

    def in_runs(self) -> Column:
        """The same column, with equal cells that follow each other held once."""
        if self.lengths is not None or not len(self):
            return self
        starts = np.flatnonzero(np.append(True, self.values[1:] != self.values[:-1]))
        return Column(self.values[starts], np.diff(starts, append=len(self.values)))


def as_text(values: NDArray[Any]) -> NDArray[Any]:
    return values if values.dtype.kind == "T" else values.astype(TEXT)
