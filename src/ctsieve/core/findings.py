"""What a model says of one scan."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from ctsieve.core.marks import Marks

Status = Literal["ok", "limited"]


@dataclass(frozen=True, eq=False)
class Outline:
    """A lesion's voxels in a small box. `affine` takes an index into `mask` to LPS millimetres.

    The box is cut from the scan's own grid, with the scan's axis order.
    """

    mask: NDArray[np.bool_]
    affine: NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Findings(Marks):
    """One scan's scored marks, and how far they can be trusted.

    `columns` has `flagged`, the spreads and the measurements. `outlines` holds the outline of each
    measured row, by row number. `limits` says, in sentences, why the absence of a finding does not
    mean a clear scan: too little of the organ, or a scan unlike those that the model knows.
    """

    limits: tuple[str, ...] = ()
    outlines: Mapping[int, Outline] = field(default_factory=dict)
    seconds: Mapping[str, float] = field(default_factory=dict)

    @property
    def status(self) -> Status:
        return "limited" if self.limits else "ok"

    @property
    def flagged(self) -> NDArray[np.bool_]:
        return self.columns["flagged"]
