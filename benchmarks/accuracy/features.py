"""On the whole chests: how many flagged findings get a lobe, and what describing them costs.

The cost is the CPU time of everything beyond outlines, axes of the largest section and lobes, as a
share of reading and examining the scan. Run it with one thread, and on uncompressed scans.
"""

import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from pkgutil import resolve_name
from unittest.mock import patch

import ctsieve
from benchmarks.accuracy.arguments import data_parser
from benchmarks.tables import print_table
from ctsieve.model import measuring

FEATURES = {
    "measure.measurement": (
        *("spiculation", "cavity_width_mm", "core_mean_hu", "longest_axis_mm", "metal_at"),
    ),
    "measure.learned": ("long_axis_to_tips_mm", "surface_points"),
    "model.measuring": ("pleura_distance_mm", "lung_measures"),
}


def main() -> None:
    folder = data_parser(__doc__).parse_args().data / "scans"
    model, seconds, rows = ctsieve.load_model(), Counter(), []

    def clocked(name: str, function: Callable) -> Callable:
        def timed(*arguments, **options):
            start = time.process_time()
            result = function(*arguments, **options)
            seconds[name] += time.process_time() - start
            return result

        return timed

    def examine(case: ctsieve.Case) -> None:
        scan = ctsieve.read_scan(case.source)
        found = model.detect(scan)
        lungs = measuring.lung_measures(scan, is_limited=bool(found.limits))
        lobes = found.columns["lobe"][found.flagged]
        rows.append((case.patient_id, len(lobes), (lobes != "").sum(), *vars(lungs).values()))

    with ExitStack() as patches:
        for path in (f"ctsieve.{module}.{n}" for module, names in FEATURES.items() for n in names):
            patches.enter_context(patch(path, clocked(path.rpartition(".")[2], resolve_name(path))))
        for case in ctsieve.read_dataset(folder).cases:
            clocked("whole", examine)(case)
    lungs = ("Right mL", "Left mL", "Right % below -950", "Left % below -950", "Note")
    print_table(("Scan", "Flagged", "With a lobe", *lungs), rows)
    print(f"{sum(row[2] for row in rows)} of {sum(row[1] for row in rows)} have a lobe.\n")
    whole = seconds.pop("whole")
    seconds["all of these"] = seconds.total()
    print_table(
        ("Part", "CPU ms a scan", "Share of the rest"),
        [
            (
                name,
                f"{1000 * value / len(rows):.0f}",
                f"{value / (whole - seconds['all of these']):.1%}",
            )
            for name, value in seconds.items()
        ],
    )


if __name__ == "__main__":
    main()
