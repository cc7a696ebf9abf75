"""What a model says of one scan."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ctsieve.core.limits import Limit
from ctsieve.core.marks import Marks
from ctsieve.core.scan import to_index

Status = Literal["ok", "limited"]

# Columns of the marks that a user brought: the score that each came with, as log odds; the model's
# probability without that; and the number of the finding that it went into, from 1, or 0 for none.
INCOMING, OWN, FINDING = "input_logit", "model_probability", "finding"


@dataclass(frozen=True, eq=False)
class Outline:
    """A lesion's voxels in a small box. `affine` takes an index into `mask` to LPS millimetres.

    The box is cut from the scan's own grid, with the scan's axis order.
    """

    mask: NDArray[np.bool_]
    affine: NDArray[np.float64]

    def contains(self, points_mm: ArrayLike) -> NDArray[np.bool_]:
        """Which of (..., 3) LPS points lie in one of the lesion's voxels."""
        index = np.rint(to_index(self.affine, points_mm)).astype(int)
        nearest = index.clip(0, np.array(self.mask.shape) - 1)
        return (index == nearest).all(axis=-1) & self.mask[tuple(np.moveaxis(nearest, -1, 0))]


@dataclass(frozen=True, eq=False, repr=False)
class Findings(Marks):
    """One scan's scored marks, and how far they can be trusted.

    `columns` has `flagged`, the spreads and the measurements. `outlines` holds the outline of each
    measured row, by row number. `limits` says, in sentences, why the absence of a finding does not
    mean a clear scan: too little of the organ, or a scan unlike those that the model knows.
    Each is a string that also has a `kind`.
    """

    limits: tuple[Limit, ...] = ()
    outlines: Mapping[int, Outline] = field(default_factory=dict)
    seconds: Mapping[str, float] = field(default_factory=dict)

    @property
    def status(self) -> Status:
        return "limited" if self.limits else "ok"

    @property
    def flagged(self) -> NDArray[np.bool_]:
        return self.columns["flagged"]

    def __repr__(self) -> str:
        flagged = f"{self.flagged.sum():,} flagged of " if "flagged" in self.columns else ""
        title = f"<Findings: {flagged}{len(self):,}, {self.status}>"
        return "\n".join([title, *(f"  {limit}" for limit in self.limits), *self._first_rows()])

    def take(self, rows: Any) -> Self:
        """The rows that a mask, a slice or a list of indices picks, each with its outline."""
        picked = enumerate(np.arange(len(self))[rows].tolist())
        outlines = {new: self.outlines[old] for new, old in picked if old in self.outlines}
        return replace(super().take(rows), outlines=outlines)
