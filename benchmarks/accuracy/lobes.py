"""How often a lobe is given, and how often rightly.

The scans are the whole chests. `lobe_labels.csv` is model-labelled: a language model read
each point's lobe from a sagittal picture, without seeing ctsieve's answer, and left it blank where
the picture did not decide it. Its points are findings, and random places in the test scans' lungs.
"""

import csv
import time
from collections import defaultdict
from pathlib import Path

import numpy as np

from benchmarks.accuracy.arguments import data_parser
from benchmarks.tables import print_table
from ctsieve import read_scan
from ctsieve.anatomy.lobes import lobes_at
from ctsieve.candidates.regions import search_region

LABELS = Path(__file__).with_name("lobe_labels.csv")


def rows_of(table: Path) -> list[dict[str, str]]:
    with table.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def main() -> None:
    parser = data_parser(__doc__)
    folder = parser.parse_args().data / "scans"
    labels, pairs, seconds = rows_of(LABELS), defaultdict(list), []
    for case in rows_of(folder / "scans.csv"):
        scan = read_scan(folder / case["path"])
        region = search_region(scan, "lung")
        region.distance_mm(np.zeros((1, 3)))  # in a run, tier one has paid for this already
        for kind in ("finding", "random"):
            rows = [r for r in labels if (r["patient_id"], r["kind"]) == (case["patient_id"], kind)]
            points_mm = np.array([[float(row[f"coord{axis}"]) for axis in "XYZ"] for row in rows])
            start = time.process_time()
            lobes = lobes_at(scan, region, points_mm)
            if kind == "finding":
                seconds.append(time.process_time() - start)
            pairs[case["split"], kind] += zip(lobes, (row["lobe"] for row in rows), strict=True)
    table = []
    for (split, kind), answers in sorted(pairs.items()):
        given = [(lobe, label) for lobe, label in answers if lobe]
        right = [lobe == label for lobe, label in given if label]
        if answers:
            table.append((split, f"{len(answers)} {kind}", len(given), len(right), sum(right)))
    print_table(("Split", "Points", "Given a lobe", "Of those, labelled", "Right"), table)
    print(f"CPU seconds for a scan's findings: median {np.median(seconds):.3f}")


if __name__ == "__main__":
    main()
