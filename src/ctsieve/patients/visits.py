"""An exam as it is followed up: its findings, its voxels, and the lesions in it."""

from __future__ import annotations

import datetime
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from ctsieve.core.findings import Findings, Outline
from ctsieve.core.scan import Floats, Scan
from ctsieve.measure.axes import axial_axes_mm
from ctsieve.measure.columns import MEASURED_NUMBERS, MEASURED_WORDS
from ctsieve.measure.density import METAL, solid_part
from ctsieve.measure.lesion import hu_in_box
from ctsieve.measure.measurement import Measurement
from ctsieve.patients.chest import Chest, chest_of
from ctsieve.verdicts.answers import ExamAnswers, NoduleAnswers
from ctsieve.verdicts.findings import nodule_answers

# A scan, an LPS point and a rough diameter give what is measured there.
Measure = Callable[[Scan, Floats, float], Measurement]

UNKNOWN_DIAMETER_MM = 6.0  # only for how far to look around a finding that has no size


@dataclass(frozen=True, eq=False)
class ExamLesion:
    """One nodule in one exam. `row` is its place in the findings, if it has one."""

    centre_mm: Floats
    size: Measurement
    row: int | None = None

    @property
    def is_metal(self) -> bool:
        """A clip or a marker without tissue around it."""
        return self.size.type == METAL

    @property
    def radius_mm(self) -> float:
        return float(np.nan_to_num(self.size.diameter_mm, nan=UNKNOWN_DIAMETER_MM)) / 2


@dataclass(frozen=True, eq=False)
class Visit:
    """`findings.flagged` is what counts. `read` gives the scan, or None if it cannot be read.

    `afresh` is for findings that another outline than `measure` has measured: sizes can be
    compared only if they were all taken in one way.
    """

    date: datetime.date | None
    findings: Findings
    read: Callable[[], Scan | None]
    measure: Measure
    thickness_mm: float = 0.0
    kernel: str = ""
    afresh: bool = False
    exam_answers: ExamAnswers = field(default_factory=ExamAnswers)
    find_chest: Callable[[], Chest | None] | None = None  # for those who have it already
    _lesions: dict[int, ExamLesion] = field(default_factory=dict, repr=False)

    @property
    def scan(self) -> Scan:
        scan = self.read()
        assert scan is not None, "only visits with a chest are compared"
        return scan

    @cached_property
    def chest(self) -> Chest | None:
        return self.find_chest() if self.find_chest else chest_of(self.scan)

    @cached_property
    def slice_mm(self) -> float:
        """Slices may overlap or leave gaps. The coarser of thickness and spacing limits them."""
        return max(self.thickness_mm, float(self.scan.spacing_mm.max()))

    def says(self, column: str, lesion: ExamLesion) -> object:
        """The lesion's value in a column of the findings, or None."""
        known = lesion.row is not None and column in self.findings.columns
        return self.findings.columns[column][lesion.row] if known else None

    def probability(self, lesion: ExamLesion) -> float:
        """NaN where the detector has no finding."""
        return math.nan if lesion.row is None else float(self.findings.probabilities[lesion.row])

    def is_rejected(self, row: int | None) -> bool:
        verdicts = self.findings.columns.get("verdict")
        return row is not None and verdicts is not None and verdicts[row] == "reject"

    def answers(self, lesion: ExamLesion) -> NoduleAnswers:
        return NoduleAnswers() if lesion.row is None else nodule_answers(self.findings, lesion.row)

    def sized_by_reader(self, lesion: ExamLesion) -> bool:
        """A reader gives axes, and so leaves no volume."""
        return bool(self.says("corrected", lesion)) and math.isnan(lesion.size.volume_mm3)

    def solid_long_mm(self, lesion: ExamLesion) -> float:
        """The long axis of a part-solid nodule's solid part. 0 if a reader's sizes stand for it."""
        outline = lesion.size.outline
        is_measured = lesion.size.type == "part-solid" and not self.says("corrected", lesion)
        if outline is None or not is_measured or (scan := self.read()) is None:
            return 0.0
        core = solid_part(hu_in_box(scan, outline), outline)
        return axial_axes_mm(Outline(core, outline.affine))[0]

    def lesion(self, row: int) -> ExamLesion:
        if row not in self._lesions:
            self._lesions[row] = self._measured(row)
        return self._lesions[row]

    def lesion_at(self, centre_mm: Floats, diameter_mm: float) -> ExamLesion:
        return ExamLesion(centre_mm, self.measure(self.scan, centre_mm, diameter_mm))

    def _measured(self, row: int) -> ExamLesion:
        findings = self.findings
        cells = {name: values[row] for name, values in findings.columns.items()}
        values: dict[str, Any] = {n: float(cells.get(n, math.nan)) for n in MEASURED_NUMBERS}
        values |= {name: str(cells.get(name, "")) for name in MEASURED_WORDS}
        size = Measurement(findings.outlines.get(row), float(findings.diameters_mm[row]), **values)
        lesion = ExamLesion(findings.centres_mm[row], size, row)
        wanted = (self.afresh or size.outline is None) and not self.sized_by_reader(lesion)
        if wanted and (scan := self.read()) is not None:
            fresh = self.measure(scan, findings.centres_mm[row], size.diameter_mm)
            if cells.get("corrected"):
                fresh = replace(fresh, type=size.type, solid_mm=size.solid_mm)
            if self.answers(lesion).lobe:
                fresh = replace(fresh, lobe=size.lobe, side=size.side)
            size = fresh if fresh.outline else replace(fresh, diameter_mm=size.diameter_mm)
        if math.isnan(size.mean_axis_mm):
            size = replace(size, mean_axis_mm=(size.long_axis_mm + size.short_axis_mm) / 2)
        return replace(lesion, size=size)
