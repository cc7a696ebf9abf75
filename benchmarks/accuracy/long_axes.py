"""Long axes against the readers', and how much of the gap lies in the readers' own outlines.

LIDC's contours run through the first pixels outside a nodule, and its long axis joins two points of
a contour on any slice. The cubes' masks hold what lies inside. So a perfect outline would still
fall short of the readers' axis by what their own mask does.
"""

import numpy as np

import ctsieve
from benchmarks.accuracy.arguments import data_parser
from benchmarks.accuracy.data import cubes_of
from benchmarks.tables import print_table
from ctsieve.measure.axes import ANGLES
from ctsieve.measure.shares import edge_share
from ctsieve.measure.surface import surface_points

SMALLEST_MM, LARGE_MM, SPICULATED = 8.0, 15.0, 3.0


def mask_axes_mm(shares: np.ndarray, affine: np.ndarray) -> tuple[float, float]:
    """The longest width of the largest slice, and that of any slice."""
    level, along = edge_share(shares), np.stack([np.cos(ANGLES), np.sin(ANGLES)])
    widths_mm = {
        k: np.ptp(surface_points(shares[k : k + 1], level, affine)[:, :2] @ along, axis=0).max()
        for k in np.flatnonzero(shares.max(axis=(1, 2)) >= level)
    }
    return widths_mm[shares.sum(axis=(1, 2)).argmax()], max(widths_mm.values())


def main() -> None:
    parser = data_parser(__doc__, model=True)
    parser.add_argument("--test", action="store_true", help="take the test cubes")
    arguments = parser.parse_args()
    model, groups = ctsieve.load_model(arguments.model), {}
    sides = ["test"] if arguments.test else ["train", "validation"]
    for crop in (crop for side in sides for crop in cubes_of(arguments.data, side)):
        if crop.diameter_mm >= SMALLEST_MM:
            scan, shares = crop.load_shares()
            (found,) = model.measure(scan, [crop.centre_mm], crop.diameter_mm)
            size = "From 15 mm" if crop.diameter_mm >= LARGE_MM else "8 to 15 mm"
            margin = "spiculated" if float(crop.columns["spiculation"]) >= SPICULATED else "others"
            axes_mm = np.array([*mask_axes_mm(shares, scan.affine), found.long_axis_mm])
            errors = groups.setdefault(f"{size}, {margin}", [])
            errors.append(axes_mm - float(crop.columns["long_axis_mm"]))
    print("Median mm beyond the readers' long axis:\n")
    print_table(
        ("Nodules", "Count", "Their mask, largest slice", "Their mask, any slice", "ctsieve"),
        [
            (name, len(errors), *(f"{each:+.1f}" for each in np.nanmedian(errors, axis=0)))
            for name, errors in sorted(groups.items())
        ],
    )


if __name__ == "__main__":
    main()
