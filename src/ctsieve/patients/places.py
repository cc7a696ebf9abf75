"""Look at a lesion's place in another exam, in the voxels themselves and without the detector."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import linalg, ndimage

from ctsieve.core.scan import Floats, Mask, Scan
from ctsieve.geometry.kernel import render
from ctsieve.patients.blocks import products
from ctsieve.patients.visits import ExamLesion, Visit

CONTEXT_MM, RIM_MM = 12.0, 2.0  # around the lesion: what is aligned, and what is left out of that
REACH = 4  # samples by which the surroundings may move the registration's answer
SAMPLES_ACROSS = 16  # a large lesion is sampled more coarsely than at 1 mm
DENSE_HU = 50  # ribs and calcium count as soft tissue
LUNG_BELOW_HU = -500
PADDING_HU = -1000  # what lies outside a round field of view is this or less, and without noise
FAINTEST = 0.045  # of the way from lung to solid; a fainter lesion cannot be told from its absence
BLUR_MM = 0.5  # hides the difference between kernels
SOLID_FROM = 0.6  # of the way from lung to solid
PULL = 0.004  # correlation given up per squared sample of shift


@dataclass(frozen=True, eq=False)
class PlaceComparison:
    """A lesion of `own` beside the same place in `other`. `mapped` leads from one to the other."""

    lesion: ExamLesion
    own: Visit
    other: Visit
    mapped: Callable[[Floats], Floats]

    def aligned(self) -> tuple[Floats, float]:
        """The lesion's place in the other exam by its surroundings alone, and their correlation.

        The lesion takes no part, or a vessel beside its empty place would be taken for it.
        """
        guess_mm = self.mapped(self.lesion.centre_mm)
        around = (~self._near).astype(np.float32)
        own = (self._own - np.average(self._own, weights=around)) * around
        other = self._sampled(self.other, self.own, guess_mm, self._strain, REACH)
        other -= other.mean()
        shared, sums, squares = map(products, (other, other, other**2), (own, around, around))
        spread = np.maximum(squares - sums**2 / around.sum(), around.sum())
        scores = shared / np.sqrt(spread * max((own**2).sum(), 1))
        shifts = _offsets(REACH)
        best = np.unravel_index((scores - PULL * (shifts**2).sum(axis=-1)).argmax(), scores.shape)
        return guess_mm + self._strain @ shifts[best] * self._step_mm, float(scores[best])

    def covered(self, place_mm: Floats) -> bool:
        """Whether the other scan holds all of a lesion of this size there."""
        scan = self.other.scan
        points_mm = place_mm + _offsets(1).reshape(-1, 3) * self.lesion.radius_mm * 0.7
        if not scan.contains(points_mm).all():
            return False
        hu = scan.sample(points_mm[:, None] + np.array([(0, 0, 0), (1, 0, 0), (0, 1, 0)]))
        return bool(((hu.max(axis=1) <= PADDING_HU) & (np.ptp(hu, axis=1) < 1e-3)).mean() < 0.2)

    def remaining(self, place_mm: Floats) -> tuple[float, float]:
        """The share of the lesion's density that the other exam has too, and their likeness.

        The share is near 1 for an unchanged lesion and near 0 for clear lung. The likeness is a
        correlation, which is low where the place is dense for another reason. Both are NaN if the
        lesion does not stand out in its own exam.
        """
        own, others = self._tissue(place_mm)
        inside = own[self._body].clip(0)
        if inside.mean() < FAINTEST:
            return np.nan, np.nan
        shares = np.minimum(others[:, self._body], inside).sum(axis=1) / inside.sum()
        a, b = own[self._near], others[shares.argmax()][self._near]
        a, b = a - a.mean(), b - b.mean()
        return float(shares.max()), float(a @ b / np.sqrt(max((a @ a) * (b @ b), 1e-9)))

    def surplus(self, places_mm: Sequence[Floats]) -> float:
        """The share of the lesion's tissue that the other exam lacks, at the best of some places.

        It is near 0 for an unchanged lesion and near a half for one that has doubled. No outline
        of the other exam is used, and blur moves tissue without changing how much there is.
        """
        sampled = [self._tissue(place_mm) for place_mm in places_mm]
        own, others = sampled[0][0], np.concatenate([others for _, others in sampled])
        best = ((others - own)[:, self._near] ** 2).sum(axis=1).argmin()
        counted = ndimage.binary_dilation(self._body)
        total = max(own[self._body].sum(), FAINTEST * self._body.sum())
        return float((own - others[best])[counted].sum() / total)

    def core_gain(self, places_mm: Sequence[Floats]) -> float:
        """How much denser the lesion's solid part is than the same place in the other exam.

        It is a share of the way from lung to solid, at the place and shift where it is least.
        """
        sampled = [self._tissue(place_mm) for place_mm in places_mm]
        own, others = sampled[0][0], np.concatenate([others for _, others in sampled])
        core = self._body & (own >= min(SOLID_FROM, 0.8 * own[self._body].max()))
        return float((own - others)[:, core].mean(axis=1).min()) if core.any() else 0.0

    def _tissue(self, place_mm: Floats) -> tuple[NDArray[Any], NDArray[Any]]:
        """The lesion's cube, and the other exam's at 27 shifts, from 0 for lung to 1 for solid."""
        turn = linalg.polar(self._strain)[0]  # the lung stretches with the breath, a nodule not
        own, other = map(
            _solidity, (self._own, self._sampled(self.other, self.own, place_mm, turn, 1))
        )
        return own, sliding_window_view(other, own.shape).reshape(-1, *own.shape)

    @cached_property
    def _near(self) -> Mask:
        return ndimage.binary_dilation(self._body, iterations=int(np.ceil(RIM_MM / self._step_mm)))

    @cached_property
    def _step_mm(self) -> float:
        return max(1.0, 2 * self.lesion.radius_mm / SAMPLES_ACROSS)

    @cached_property
    def _half(self) -> int:
        return int(np.ceil((self.lesion.radius_mm + CONTEXT_MM) / self._step_mm))

    @cached_property
    def _strain(self) -> Floats:
        """The map near the lesion, as a (3, 3) matrix."""
        steps_mm, centre_mm = CONTEXT_MM * np.eye(3), self.lesion.centre_mm
        ahead, behind = self.mapped(centre_mm + steps_mm), self.mapped(centre_mm - steps_mm)
        return (ahead - behind).T / (2 * CONTEXT_MM)

    @cached_property
    def _own(self) -> NDArray[Any]:
        return self._sampled(self.own, self.other, self.lesion.centre_mm, np.eye(3), 0)

    @cached_property
    def _body(self) -> Mask:
        offsets_mm, outline = _offsets(self._half) * self._step_mm, self.lesion.size.outline
        if outline and (inside := outline.contains(self.lesion.centre_mm + offsets_mm)).any():
            return inside
        return np.linalg.norm(offsets_mm, axis=-1) <= self.lesion.radius_mm

    def _sampled(
        self, visit: Visit, partner: Visit, centre_mm: Floats, axes: Floats, more: int
    ) -> NDArray[Any]:
        """A cube of HU as (x, y, z), blurred by the partner's slices so that both look alike."""
        scan: Scan = visit.scan
        pose = np.linalg.inv(scan.affine)[:3] @ np.r_[np.c_[axes, centre_mm], [(0, 0, 0, 1)]]
        offsets_mm = _offsets(self._half + more) * self._step_mm
        hu = render(scan.hu, pose[None], offsets_mm, fill=DENSE_HU)[0]
        blur_mm = np.array([BLUR_MM, BLUR_MM, partner.slice_mm / np.sqrt(12)])
        return ndimage.gaussian_filter(np.minimum(hu, DENSE_HU), blur_mm / self._step_mm)


def _offsets(half: int) -> NDArray[Any]:
    return np.moveaxis(np.indices((2 * half + 1,) * 3), 0, -1) - half


def _solidity(hu: NDArray[Any]) -> NDArray[Any]:
    aerated = hu[hu < LUNG_BELOW_HU]
    lung_hu = float(np.median(aerated)) if len(aerated) else LUNG_BELOW_HU
    return (hu - lung_hu) / (DENSE_HU - lung_hu)
