"""How a model measures in one scan: with its own outline, and with the anatomy's names."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ctsieve.anatomy.lobes import lobes_at
from ctsieve.anatomy.region import Region
from ctsieve.candidates.regions import known_region
from ctsieve.core.scan import Floats, Scan
from ctsieve.measure.columns import LungMeasures
from ctsieve.measure.lungs import measure_lungs
from ctsieve.measure.measurement import Measurement, measure
from ctsieve.measure.pleura import pleura_distance_mm
from ctsieve.model.domain import acquisition_of
from ctsieve.model.sessions import Graph
from ctsieve.recipe import Recipe
from ctsieve.workers.threads import map_threads


@dataclass(frozen=True, eq=False)
class Measurer:
    """Without an `outliner`, the outline is the classical one."""

    scan: Scan
    region: Region
    recipe: Recipe
    outliner: Graph | None = None
    threads: int | None = None

    def at(self, point_mm: Floats, hint_mm: float) -> Measurement:
        return measure(
            self.scan, point_mm, hint_mm, self.region, self.recipe, outliner=self.outliner
        )

    def at_each(self, points_mm: Floats, hints_mm: Floats) -> list[Measurement]:
        pairs = zip(points_mm, hints_mm.tolist(), strict=True)
        return map_threads(lambda pair: self.at(*pair), pairs, self.threads)

    def placed(self, found: Sequence[Measurement], points_mm: Floats) -> list[Measurement]:
        """Each with the image number of its row of (N, 3) points, and its place in the lung."""
        images = self.image_numbers(points_mm)
        found = [replace(each, image_number=n) for each, n in zip(found, images, strict=True)]
        if self.recipe.region != "lung" or not found:
            return found
        lobes = lobes_at(self.scan, self.region, points_mm, [each.side for each in found])
        return [
            replace(each, lobe=lobe, pleura_mm=self._pleura_mm(each))
            for each, lobe in zip(found, lobes, strict=True)
        ]

    def _pleura_mm(self, found: Measurement) -> float:
        if found.outline is None:
            return np.nan
        return pleura_distance_mm(self.scan, found.outline, self.region, found.side)

    def image_numbers(self, points_mm: Floats) -> list[str]:
        """As text, which keeps them whole numbers in a column that has blanks."""
        numbers = self.scan.image_number_at(points_mm)
        return ["" if np.isnan(number) else f"{number:.0f}" for number in numbers]


def lung_measures(scan: Scan, *, is_limited: bool) -> LungMeasures | None:
    """None if the scan shows no lungs."""
    lungs = known_region(scan, "lung")
    noise_hu = acquisition_of(scan, lungs).noise_hu
    return measure_lungs(scan, lungs, noise_hu=noise_hu, is_limited=is_limited)
