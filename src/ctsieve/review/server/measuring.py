"""Outline and measure the lesions that readers add."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ctsieve.batch.run import Run
from ctsieve.core.errors import InputError
from ctsieve.core.scan import Scan
from ctsieve.measure.columns import FINDING_COLUMNS, MEASURED_NUMBERS, MEASURED_WORDS
from ctsieve.verdicts.outlines import outline_text

if TYPE_CHECKING:
    from ctsieve.model.detector import Model


@dataclass(frozen=True)
class AddedLesionMeasurer:
    """`notice` tells the reader when the model is not the run's own, or when there is none."""

    model: Model | None
    notice: str = ""

    def measured(self, scan: Scan, point_mm: list[float], diameter_mm: float) -> dict[str, Any]:
        """The cells that describe the lesion at a point, and its centre if it has an outline.

        `clicked` are the cells that hold for the point itself, should the outline be another's.
        """
        if self.model is None:
            return {"cells": {}, "clicked": {}, "notice": self.notice}
        (found,) = self.model.measure(scan, [point_mm], diameter_mm)
        cells = {name: getattr(found, name) for name in MEASURED_WORDS}
        clicked = {name: cells[name] for name in ("side", "lobe", "image_number")}
        for name in ("diameter_mm", *MEASURED_NUMBERS):
            if math.isfinite(value := getattr(found, name)):
                cells[name] = f"{value:.{FINDING_COLUMNS.get(name, 2)}f}"
        answer = {"cells": cells, "clicked": clicked, "notice": self.notice}
        if found.outline is None or found.centre_mm is None:
            return answer
        image = float(scan.image_number_at(found.centre_mm))
        cells["image_number"] = "" if math.isnan(image) else f"{image:.0f}"
        cells["outline"] = outline_text(found.outline)
        return answer | {"centre": found.centre_mm.tolist()}


def measurer_for(run: Run, given: Path | None = None) -> AddedLesionMeasurer:
    """With the `given` model, or the one that made the run, or else the bundled one if it fits.

    A run's public files know their model by its hash alone. Its private index has the folder.
    """
    from ctsieve.model.detector import load_model  # ONNX Runtime is not needed to open the page

    task, wanted = run.task, run.model.hash
    if given is not None:
        model = load_model(given, device="cpu")
        if model.card.recipe.task != task:
            raise InputError(
                f"{given}: is a model for {model.card.recipe.task}, and the run's task is {task}. "
                "Give the model that made the run."
            )
        other = f"Added lesions are measured by {given}, which did not make this run."
        return AddedLesionMeasurer(model, "" if model.hash == wanted else other)
    if recorded := run.model_folder:
        with suppress(InputError, OSError):
            if (model := load_model(recorded, device="cpu")).hash == wanted:
                return AddedLesionMeasurer(model)
    bundled = load_model(device="cpu")
    if bundled.hash == wanted:
        return AddedLesionMeasurer(bundled)
    lost = "The model that made this run was not found"
    remedy = "Start `ctsieve review` with --model and that model's folder."
    if bundled.card.recipe.task == task:
        return AddedLesionMeasurer(
            bundled, f"{lost}, so the bundled one measures added lesions. {remedy}"
        )
    return AddedLesionMeasurer(None, f"{lost}, so added lesions are not measured. {remedy}")
