"""Poses: the scale, shift and turn of each view of a candidate (Roth et al., II-C)."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctsieve.core.errors import InputError
from ctsieve.core.scan import Floats
from ctsieve.recipe.tier_two import TierTwoFields, ViewFields

FLAT_LAYOUTS = ("axial", "three-slice")  # these shift in the axial plane and turn about z
SQUARE_SYMMETRIES = 8
COPY_SHIFTS = 7
UPRIGHT_TILT = 0.2  # radians, about each axis


@dataclass(frozen=True, eq=False)
class Poses:
    """V poses. A grid point `g` lies at `centre + shift + scale * turn @ g`, all in LPS.

    `scales_mm` is (V,), `shifts_mm` is (V, 3) and `turns` is (V, 3, 3); a turn may mirror.
    """

    scales_mm: Floats
    shifts_mm: Floats
    turns: Floats

    def __len__(self) -> int:
        return len(self.scales_mm)

    def __getitem__(self, rows: Any) -> Poses:
        """The poses that a number, a slice or a list of numbers picks."""
        picked = np.atleast_1d(np.arange(len(self))[rows])
        return Poses(self.scales_mm[picked], self.shifts_mm[picked], self.turns[picked])

    def zoomed(self, zooms: Floats) -> Poses:
        """Each pose with its scale and shift multiplied by one of (V,) factors."""
        return Poses(self.scales_mm * zooms, self.shifts_mm * zooms[:, None], self.turns)

    def flattened(self) -> Poses:
        """Poses that stay in the axial plane. Uniform turns give uniform turns about z."""
        turns = _about_z(np.arctan2(self.turns[:, 1, 0], self.turns[:, 0, 0]))
        turns[np.linalg.det(self.turns) < 0, :, 1] *= -1
        return Poses(self.scales_mm, self.shifts_mm * (1, 1, 0), turns)

    def as_lists(self) -> dict[str, Any]:
        return {name: values.tolist() for name, values in vars(self).items()}

    @staticmethod
    def from_lists(lists: Mapping[str, Any]) -> Poses:
        """The inverse of `as_lists`."""
        shapes = {"scales_mm": (), "shifts_mm": (3,), "turns": (3, 3)}
        try:
            count = len(lists["scales_mm"])
            arrays = [np.reshape(lists[name], (count, *shapes[name])) for name in shapes]
            sound = count > 0 and all(np.isfinite(array).all() for array in arrays)
        except (KeyError, TypeError, ValueError):
            sound = False
        if not sound:
            raise InputError("the model's poses are damaged. Copy or train the model again.")
        return Poses(*(array.astype(np.float64) for array in arrays))


def centre_pose(recipe: ViewFields) -> Poses:
    """The view that is neither shifted nor turned, at the first scale."""
    return Poses(np.array(recipe.scales_mm[:1]), np.zeros((1, 3)), np.eye(3)[None])


def fixed_poses(recipe: ViewFields) -> Poses:
    """A model's scales x shifts x turns test-time poses.

    The centre view is first, and every prefix is a fair mix. At each scale the first shift is
    none, and at each shift the first turn is none.
    """
    rng = np.random.default_rng(0)
    flat = recipe.layout in FLAT_LAYOUTS
    counts = (len(recipe.scales_mm), recipe.shifts, recipe.turns)
    shifts = _shifts(counts[0] * counts[1], recipe.max_shift_mm, flat, rng).reshape(*counts[:2], 3)
    turns = _turns(recipe.view_count, recipe, rng).reshape(*counts, 3, 3)
    shifts[:, 0], turns[:, :, 0] = 0.0, np.eye(3)
    scale, shift, turn = _fair_order(counts)
    return Poses(np.array(recipe.scales_mm)[scale], shifts[scale, shift], turns[scale, shift, turn])


def random_poses(recipe: TierTwoFields, count: int, rng: np.random.Generator) -> Poses:
    """Training poses: drawn as the fixed ones are, then mirrored and jittered in scale."""
    flat = recipe.layout in FLAT_LAYOUTS
    shifts, turns = _shifts(count, recipe.max_shift_mm, flat, rng), _turns(count, recipe, rng)
    shifts[rng.integers(recipe.shifts, size=count) == 0] = 0.0
    turns[rng.integers(recipe.turns, size=count) == 0] = np.eye(3)
    if recipe.mirror:
        turns[rng.random(count) < 0.5, :, 0] *= -1
    jitter = (1 + recipe.scale_jitter) ** rng.uniform(-1, 1, count)
    return Poses(rng.choice(recipe.scales_mm, count) * jitter, shifts, turns)


def copy_poses(recipe: TierTwoFields) -> Poses:
    """The `lesion_copies` shifted, turned and flipped copies of Eun et al. (5); the first is plain.

    Quarter turns need no interpolation, whose blur would tell a copied lesion from a negative.
    """
    number = np.arange(recipe.lesion_copies)
    symmetry, place = number % SQUARE_SYMMETRIES, number % COPY_SHIFTS
    turns = np.rint(_about_z(symmetry % 4 * np.pi / 2))
    turns[symmetry >= 4, :, 0] *= -1
    # Copies past the 56 pairs of symmetry and place take the directions in between.
    lap = number // (SQUARE_SYMMETRIES * COPY_SHIFTS)
    directions = _about_z(2 * np.pi * place / (COPY_SHIFTS - 1) + lap)[:, :, 0]
    shifts = directions * recipe.max_shift_mm * (place > 0)[:, None]
    return Poses(np.full(len(number), recipe.scales_mm[0]), shifts, turns)


def _shifts(count: int, longest_mm: float, flat: bool, rng: np.random.Generator) -> Floats:
    directions = rng.standard_normal((count, 3)) * (1, 1, not flat)
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    return directions * rng.uniform(0, longest_mm, (count, 1))


def _turns(count: int, recipe: ViewFields, rng: np.random.Generator) -> Floats:
    if recipe.layout in FLAT_LAYOUTS:
        return _about_z(rng.uniform(0, 2 * np.pi, count))
    matrices = rng.standard_normal((count, 3, 3))
    if recipe.upright_share:
        # A scan is blurred along z, and an upright view lets a network learn that.
        upright = rng.random(count) < recipe.upright_share
        standing = _about_z(rng.uniform(0, 2 * np.pi, count)) * rng.choice([-1, 1], (count, 1, 3))
        matrices[upright] = (standing + UPRIGHT_TILT * matrices)[upright]
    # With these signs, Q of a normal matrix is uniform over the orthogonal matrices.
    q, r = np.linalg.qr(matrices)
    q = q * np.sign(np.diagonal(r, axis1=1, axis2=2))[:, None]
    return q * np.sign(np.linalg.det(q))[:, None, None]


def _about_z(angles: Floats) -> Floats:
    turns = np.tile(np.eye(3), (len(angles), 1, 1))
    turns[:, 0, 0] = turns[:, 1, 1] = np.cos(angles)
    turns[:, 1, 0], turns[:, 0, 1] = np.sin(angles), -np.sin(angles)
    return turns


def _fair_order(counts: tuple[int, int, int]) -> NDArray[np.intp]:
    """All (scale, shift, turn) numbers as (3, V), each time the one whose parts are least used."""
    triples = np.indices(counts).reshape(3, -1)
    use = np.zeros(triples.shape[1])
    order = []
    for _ in range(len(use)):
        order.append(int(use.argmin()))
        use += np.array(counts) @ (triples == triples[:, order[-1:]])
        use[order[-1]] = np.inf
    return triples[:, order]
