"""Whether findings hold when a scan is cropped or shifted by up to three voxels.

A crop drops voxels from each face. A shift moves the voxels by a fraction as well, by Fourier
interpolation within each slice, which blurs nothing. The scans are those of the training side.
"""

import numpy as np
from scipy import fft

import ctsieve
from benchmarks.accuracy.arguments import data_parser
from benchmarks.tables import print_table
from ctsieve.core.findings import Findings
from ctsieve.core.scan import Floats, Scan
from ctsieve.io.scans import as_scan

MOST_VOXELS = 3
SURE = 0.9
MOST_CHANGE = 0.1  # of the volume


def cropped(scan: Scan, rng: np.random.Generator) -> Scan:
    low, high = rng.integers(MOST_VOXELS + 1, size=(2, 3))
    affine = scan.affine.copy()
    affine[:3, 3] = scan.to_mm(low)
    return Scan.from_array(scan.hu[tuple(map(slice, low, scan.hu.shape - high))], affine)


def shifted(scan: Scan, rng: np.random.Generator) -> Scan:
    """The same anatomy at the same places, on a grid that has moved."""
    down, across = rng.uniform(-0.5, 0.5, 2)
    rows, columns = scan.hu.shape[1:]
    turns = down * fft.fftfreq(rows)[:, None] + across * fft.rfftfreq(columns)
    ramp = np.exp(2j * np.pi * turns).astype(np.complex64)
    hu = fft.irfft2(fft.rfft2(scan.hu.astype(np.float32)) * ramp, (rows, columns))
    affine = scan.affine.copy()
    affine[:3, 3] = scan.to_mm((0, down, across))
    return cropped(Scan.from_array(hu, affine), rng)


def changes(before: Findings, after: Findings) -> Floats:
    """Per finding: whether it is still flagged, and the changes of its volume and its long axis."""
    rows = np.full((len(before), 3), np.nan)
    for row, centre_mm in enumerate(before.centres_mm):
        reach_mm = max(3.0, before.diameters_mm[row] / 2)
        again = np.flatnonzero(np.linalg.norm(after.centres_mm - centre_mm, axis=1) < reach_mm)
        rows[row, 0] = after.flagged[again].any()
        if len(again):
            volume, long = (
                (before.columns[name][row], after.columns[name][again[0]])
                for name in ("volume_mm3", "long_axis_mm")
            )
            rows[row, 1:] = abs(volume[1] / volume[0] - 1), abs(long[1] - long[0])
    return rows


def main() -> None:
    parser = data_parser(__doc__, model=True)
    parser.add_argument("--variants", type=int, default=4, help="of each scan; half are shifts")
    arguments = parser.parse_args()
    model, rng, parts = ctsieve.load_model(arguments.model), np.random.default_rng(0), []
    for case in ctsieve.read_dataset(arguments.data / "scans").cases:
        if case.split == "train":
            scan = as_scan(case.source)
            found = model.detect(scan)
            found = found.take(found.flagged)
            for number in range(arguments.variants):
                after = model.detect((cropped, shifted)[number % 2](scan, rng))
                parts.append(np.c_[found.probabilities, changes(found, after)])
    pairs = np.concatenate(parts)
    rows = []
    for name, least in ((f"Probability of {SURE} or more", SURE), ("All flagged", 0)):
        _, flagged, volumes, longs = pairs[pairs[:, 0] >= least].T
        rows.append(
            (
                name,
                len(flagged),
                int((flagged == 0).sum()),
                f"{np.nanmedian(volumes):.1%}",
                f"{np.nanmax(volumes):.1%}",
                int((volumes > MOST_CHANGE).sum()),
                f"{np.nanmax(longs):.1f}",
            )
        )
    header = ("Findings", "Pairs", "No longer flagged", "Change of volume, median", "Largest")
    print_table((*header, f"Over {MOST_CHANGE:.0%}", "Largest change of long axis, mm"), rows)


if __name__ == "__main__":
    main()
