"""Seeded phantoms as annotated cases and as data set folders."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from zlib import crc32

import numpy as np

from ctsieve.core.dataset import Case
from ctsieve.core.errors import InputError
from ctsieve.core.marks import Marks
from ctsieve.datasets.layouts import write_dataset
from ctsieve.phantoms.abdomen import draw_abdomen
from ctsieve.phantoms.canvas import Canvas, PhantomLesion
from ctsieve.phantoms.chest import draw_chest
from ctsieve.phantoms.colon import draw_colon
from ctsieve.phantoms.spine import draw_spine
from ctsieve.recipe import load_recipe

Draw = Callable[[np.random.Generator, int], tuple[Canvas, list[PhantomLesion]]]

HEALTHY_EVERY = 5
LESIONS = (3, 6)
MOST_PHANTOMS = 10_000

# A user's own task gets the phantom of its search region.
KINDS: dict[str, tuple[str, Draw]] = {
    "lung": ("chest", draw_chest),
    "soft-tissue": ("abdomen", draw_abdomen),
    "body": ("abdomen", draw_abdomen),
    "spine": ("spine", draw_spine),
    "colon": ("colon", draw_colon),
}


def make_phantom(task: str | Path = "lung-nodule", seed: int = 0, number: int = 0) -> Case:
    """Phantom `number` of the series `seed`, with its scan in memory as the case's `source`.

    Series share no phantom, id or patient. Every fifth of a series is healthy, and never the first.
    """
    kind, draw = _kind(task, seed)
    if number < 0:
        raise InputError(f"the phantom's number is {number}. Give 0 or more.")
    rng = np.random.default_rng([crc32(kind.encode()), number, seed])
    healthy = (number + 1) % HEALTHY_EVERY == 0
    canvas, lesions = draw(rng, 0 if healthy else int(rng.integers(*LESIONS, endpoint=True)))
    name = f"phantom-{kind}-{seed}-{number:03d}"
    # Like a scanner's, the origin is nowhere in particular, so a mix-up of frames cannot hide.
    shift_mm = np.round(rng.uniform((-30, -60, -300), (30, 60, -100)))
    marks = Marks.of(
        name,
        [np.round(lesion.centre_mm + shift_mm, 2) for lesion in lesions],
        diameters_mm=[round(lesion.diameter_mm, 2) for lesion in lesions],
    )
    return Case(name, f"{name}-patient", canvas.scanned(rng, name, shift_mm), marks)


def write_phantoms(task: str | Path, n: int, seed: int, folder: str | Path) -> None:
    """Write the first `n` phantoms of the series `seed` as a data set folder."""
    _kind(task, seed)
    if not 1 <= n <= MOST_PHANTOMS:
        raise InputError(f"cannot make {n} phantoms. Ask for 1 to {MOST_PHANTOMS:,}.")
    write_dataset(Path(folder), (make_phantom(task, seed, number) for number in range(n)))


def _kind(task: str | Path, seed: int) -> tuple[str, Draw]:
    if not 0 <= seed < 2**64:
        raise InputError(f"the seed is {seed}. Give a whole number from 0 to 2^64 - 1.")
    return KINDS[load_recipe(task).region]
