"""Turn a label mask into lesions: each one's centroid, and the diameter of a ball of its volume."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctsieve.core.errors import InputError
from ctsieve.core.marks import Marks
from ctsieve.core.scan import Floats, Scan

# The Decathlon maps values to names; nnU-Net 2 maps names to a value or to a region of several.
Labels = dict[str, int | list[int] | str]

_TUMOUR = re.compile(r"tumou?r|cancer|metasta|carcinom|\bgtv")
_LESION = re.compile(rf"{_TUMOUR.pattern}|lesion|nodule|\bnodes?\b|mass(es)?\b|polyp")
_WITH_ORGAN = re.compile(r"\band\b|[+&]|\b(non|no|without)\b")


@dataclass(frozen=True)
class Meanings:
    """The values that a mask may hold, those of lesions, and those where nobody looked."""

    known: frozenset[int]
    lesion: frozenset[int]
    ignored: frozenset[int]


def meanings(labels: Labels, chosen: list[int] | None, file: Path) -> Meanings:
    """Lesions are the `chosen` values, or the only label, or the labels named like lesions."""
    named: dict[str, set[int]] = {}
    for left, right in labels.items():
        if isinstance(right, str) and left.isdecimal():
            named.setdefault(right.lower(), set()).add(int(left))
        elif isinstance(right, str) and not right.isdecimal():
            raise InputError(f"{file}: the label {left!r} has no number. Give it one.")
        else:
            named[left.lower()] = set(right) if isinstance(right, list) else {int(right)}
    known = frozenset({0}.union(*named.values()))
    ignored = frozenset(named.pop("ignore", ()))
    named = {name.replace("_", " "): values for name, values in named.items() if values != {0}}
    alike = _named_like_lesions(named)
    lesion = set(chosen or ()) or set().union(*(named.values() if len(named) == 1 else alike))
    if not lesion or not lesion <= known - {0}:
        listed = ", ".join(f"{name} {sorted(values)}" for name, values in named.items())
        raise InputError(
            f"{file}: cannot tell which of the labels ({listed or 'none'}) are lesions. Add a "
            'line such as "lesion_labels": [2] to it.'
        )
    return Meanings(known, frozenset(lesion), ignored)


def _named_like_lesions(named: dict[str, set[int]]) -> list[set[int]]:
    """A region round the tumours, such as KiTS23's `masses` with its cysts, adds what is none."""
    alike = {n: v for n, v in named.items() if _LESION.search(n) and not _WITH_ORGAN.search(n)}
    tumours = [values for name, values in alike.items() if _TUMOUR.search(name)]
    return [v for v in alike.values() if v in tumours or not any(tumour < v for tumour in tumours)]


def component_lesions(mask: Scan, meaning: Meanings, case: str, file: Path) -> tuple[Marks, bool]:
    """A lesion per 26-connected component, and whether the whole scan was looked at."""
    from scipy import ndimage

    boxes = _boxes(mask, meaning.known, file, "dataset.json")
    found = [box for value, box in boxes.items() if value in meaning.lesion]
    lesions: list[tuple[Floats, int]] = []
    if found:
        box = tuple(
            slice(min(span.start for span in spans), max(span.stop for span in spans))
            for spans in zip(*found, strict=True)
        )
        inside = np.isin(mask.hu[box], list(meaning.lesion))
        components = ndimage.label(inside, np.ones((3, 3, 3)))[0]
        parts = _parts(components, dict(enumerate(ndimage.find_objects(components), 1)))
        lesions = [(centre + [span.start for span in box], voxels) for centre, voxels in parts]
    return _marks(lesions, mask, case), not boxes.keys() & meaning.ignored


def instance_lesions(mask: Scan, is_lesion: dict[int, bool], case: str, file: Path) -> Marks:
    """A lesion per value, even where two touch or one has several pieces."""
    boxes = _boxes(mask, frozenset(is_lesion), file, "the JSON file beside it")
    chosen = {value: box for value, box in boxes.items() if is_lesion[value]}
    return _marks(list(_parts(mask.hu, chosen)), mask, case)


def _boxes(mask: Scan, known: frozenset[int], file: Path, where: str) -> dict[int, Any]:
    """The bounding box of each value above 0."""
    from scipy.ndimage import find_objects

    boxes = {value: box for value, box in enumerate(find_objects(mask.hu), 1) if box}
    if unknown := sorted(boxes.keys() - known):
        raise InputError(
            f"{file}: holds the value {unknown[0]}, which {where} does not list. Correct one of "
            "the two."
        )
    return boxes


def _parts(values: NDArray[Any], boxes: dict[int, Any]) -> Iterator[tuple[Floats, int]]:
    """Each value's mean index and its number of voxels."""
    for value, box in boxes.items():
        indices = np.argwhere(values[box] == value)
        yield indices.mean(axis=0) + [span.start for span in box], len(indices)


def _marks(parts: list[tuple[Floats, int]], mask: Scan, case: str) -> Marks:
    centres = np.reshape([centre for centre, _ in parts], (-1, 3))
    voxel_mm3 = abs(np.linalg.det(mask.affine[:3, :3]))
    volumes_mm3 = np.array([voxels for _, voxels in parts]) * voxel_mm3
    return Marks.of(case, mask.to_mm(centres), diameters_mm=np.cbrt(6 / np.pi * volumes_mm3))
