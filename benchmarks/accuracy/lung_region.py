"""How much of the visible lung is searched.

DATA holds `slices/`, single slices with LUNA16's lung masks, and `scans/`, a data set of whole
chests. A slice is repeated into a column 100 mm tall, so that a method for volumes applies to it.
The awkward forms of slices and scans are synthetic.
"""

import csv
import time
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage

from benchmarks.accuracy.arguments import data_parser
from benchmarks.tables import print_table
from ctsieve import Scan, read_scan
from ctsieve.candidates.regions import search_region
from ctsieve.core.scan import Mask
from ctsieve.geometry.resampling import resampled

STEP_MM = 2.5
COLUMN_SLICES = 40
LUNG_LABELS = (3, 4)

Case = tuple[Scan, Mask]  # a 2.5 mm scan and its visible lung


def middle_of(lung: Mask) -> list[int]:
    return [round(float(axis.mean())) for axis in np.nonzero(lung)]


def with_hu(scan: Scan, hu: np.ndarray) -> Scan:
    return replace(scan, hu=np.rint(hu).clip(-1024).astype(np.int16))


def field(
    scan: Scan, lung: Mask, width_mm: float, *, pad_hu: int | None = -1024, off_mm: float = 0
) -> Case:
    """A round field of view with partial volume at its rim or, without padding, a square one."""
    _, j, i = middle_of(lung)
    y, x = np.indices(scan.hu.shape[1:])
    y, x = (y - j) * STEP_MM, (x - i) * STEP_MM - off_mm
    radius_mm = np.maximum(abs(x), abs(y)) if pad_hu is None else np.hypot(x, y)
    share = ((width_mm / 2 - radius_mm) / STEP_MM + 0.5).clip(0, 1)
    if pad_hu is not None:
        scan = with_hu(scan, scan.hu * share + pad_hu * (1 - share))
    box = (slice(None), *ndimage.find_objects((share > 0).view(np.uint8))[0])
    return replace(scan, hu=scan.hu[box].copy()), (lung & (share == 1))[box]


def left_side_only(scan: Scan, lung: Mask) -> Case:
    box = np.s_[:, :, middle_of(lung)[2] + 6 :]
    return replace(scan, hu=scan.hu[box].copy()), lung[box]


def dense_left_lung(scan: Scan, lung: Mask) -> Case:
    dense = lung & (scan.hu < 0)
    dense[:, :, : middle_of(lung)[2] + 6] = False
    return with_hu(scan, np.where(dense, 0.38 * scan.hu, scan.hu)), lung


def emphysema(scan: Scan, lung: Mask) -> Case:
    thinned = 0.15 * (scan.hu + 1000) - 1000
    return with_hu(scan, np.where(lung & (scan.hu < -600), thinned, scan.hu)), lung


def tracheostomy(scan: Scan, lung: Mask) -> Case:
    """A channel 15 mm wide from the room to the air between the apices."""
    k = np.flatnonzero(lung.any(axis=(1, 2)))[-1] - 8
    j, i = np.nonzero(lung[k])
    between = scan.hu[k, : j.max(), round(i.mean()) - 6 : round(i.mean()) + 7] < -900
    labels, count = ndimage.label(between)
    rows, columns = np.nonzero(labels == count)
    hu, column = scan.hu.copy(), round(i.mean() - 6 + columns.mean())
    hu[k - 3 : k + 3, : round(rows.mean()), column - 3 : column + 3] = -1000
    return replace(scan, hu=hu), lung


def upside_down(scan: Scan, lung: Mask) -> Case:
    """The table in front, and the denser lung too, as in a prone patient."""
    return replace(scan, hu=scan.hu[:, ::-1].copy()), lung[:, ::-1]


FORMS: dict[str, Callable[[Scan, Mask], Case]] = {
    "As scanned": lambda scan, lung: (scan, lung),
    "Round field of 240 mm": partial(field, width_mm=240),
    "Left lung near -330 HU": dense_left_lung,
    "Round field of 270 mm, padded with 0 HU": partial(field, width_mm=270, pad_hu=0),
    "Square field of 235 mm": partial(field, width_mm=235, pad_hu=None),
    "Round field of 160 mm": partial(field, width_mm=160),
    "Round field of 180 mm, 70 mm to the right": partial(field, width_mm=180, off_mm=-70),
    "Left side only": left_side_only,
    "Emphysema": emphysema,
    "Tracheostomy": tracheostomy,
    "Front and back exchanged": upside_down,
}
SLICE_FORMS = list(FORMS)[:3]


def rows_of(table: Path, split: str) -> list[dict[str, str]]:
    with table.open(newline="", encoding="utf-8") as file:
        return [row for row in csv.DictReader(file) if split in (row["split"], "all")]


def slices(folder: Path, split: str) -> Iterator[Case]:
    with zipfile.ZipFile(folder / "slices.zip") as archive:
        for row in rows_of(folder / "slices.csv", split):
            image, labels = (Image.open(archive.open(row[name])) for name in ("image", "lungs"))
            size = [round(edge * float(row["pixel_spacing_mm"]) / STEP_MM) for edge in image.size]
            hu = (
                np.asarray(image.convert("F").resize(size, Image.Resampling.BOX)) / 255 * 1400
                - 1000
            )
            lung = np.isin(labels.resize(size, Image.Resampling.NEAREST), LUNG_LABELS)
            if lung.any():
                affine = np.diag([STEP_MM, STEP_MM, STEP_MM, 1])[:, [2, 1, 0, 3]]
                column = (COLUMN_SLICES, 1, 1)
                yield Scan.from_array(np.tile(hu, column), affine), np.tile(lung, column)


def scans(folder: Path, split: str) -> Iterator[Case]:
    """No masks come with these, so the reference is the region of the unaltered scan."""
    for row in rows_of(folder / "scans.csv", split):
        coarse = resampled(read_scan(folder / row["path"]), STEP_MM)
        yield coarse, search_region(coarse, "lung", coarse=coarse).mask


def figures(scan: Scan, lung: Mask, *, one_slice: bool) -> tuple[float, float, bool, float]:
    """The share of the lung that is searched, the excess as a share, `limited`, and CPU seconds."""
    start = time.process_time()
    region = search_region(scan, "lung", coarse=scan)
    seconds = time.process_time() - start
    part = COLUMN_SLICES // 2 if one_slice else slice(None)
    mask, lung, steps = region.mask[part], lung[part], round(region.margin_mm / STEP_MM)
    searched = ndimage.binary_dilation(mask, iterations=steps)[lung].mean()
    excess = (mask & ~ndimage.binary_dilation(lung, iterations=steps)).sum() / lung.sum()
    return float(searched), float(excess), bool(region.limits), seconds


def report(title: str, cases: Iterator[Case], forms: list[str], *, one_slice: bool) -> None:
    results = defaultdict(list)
    for case in cases:
        for name in forms:
            results[name].append(figures(*FORMS[name](*case), one_slice=one_slice))
    table = []
    for name, rows in results.items():
        searched, excess, limited, seconds = np.transpose(rows)
        shares = (f"{share:.1%}" for share in (searched.mean(), searched.min(), excess.mean()))
        low = f"{(searched < 0.95).sum()} of {len(rows)}"
        table.append(
            (name, *shares, low, "" if one_slice else int(limited.sum()), f"{seconds.mean():.3f}")
        )
    print_table(
        (title, "Searched, mean", "Least", "Excess", "Under 95%", "Limited", "CPU s"), table
    )


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--split", choices=("train", "test", "all"), default="test")
    options = parser.parse_args()
    report("Slices", slices(options.data / "slices", options.split), SLICE_FORMS, one_slice=True)
    report("Scans", scans(options.data / "scans", options.split), list(FORMS), one_slice=False)


if __name__ == "__main__":
    main()
