"""The classical lung detectors on real scans."""

import csv
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from zlib import crc32

import numpy as np

from benchmarks.accuracy.arguments import data_parser
from benchmarks.accuracy.simulation.insertions import KINDS, with_lesions
from ctsieve import Marks, Scan, read_marks, read_scan
from ctsieve.candidates.classical import detect_candidates
from ctsieve.candidates.regions import search_region
from ctsieve.evaluation.matching import hits


@dataclass(frozen=True)
class RealScan:
    scan: Scan
    side: str  # train or test
    fully_annotated: bool
    nodules: Marks


def real_scans(data: Path, copies: Path | None, sides: list[str]) -> Iterator[RealScan]:
    nodules = read_marks(data / "scans" / "annotations.csv").by_scan()
    with (data / "scans" / "scans.csv").open(newline="") as file:
        listed = [
            (data / "scans" / row["path"], row["split"], row["annotated"], row["seriesuid"])
            for row in csv.DictReader(file)
        ]
    for path, side, annotated, uid in listed:
        if side in sides:
            scan = replace(read_scan(copies / f"{path.stem}.nii" if copies else path), id=path.stem)
            yield RealScan(scan, side, annotated == "fully", nodules.get(uid, Marks.empty()))


def ranks(found: Marks, lesions: Marks, hit_radius_mm: float | None = None) -> list[float]:
    """Each lesion's best place among the candidates, from 1; infinity if none hits it."""
    table = hits(found, lesions, hit_radius_mm)
    return [1 + int(column.argmax()) if column.any() else np.inf for column in table.T]


def measure(real: RealScan, name: str, figures: dict[str, list[float]]) -> None:
    start = time.process_time()
    region = search_region(real.scan, "lung")
    found = detect_candidates(real.scan, name, region=region)
    seconds = time.process_time() - start
    line = f"{real.scan.id:17} {real.side:8} {name:14} {len(found):4} candidates {seconds:5.1f} s"
    figures["candidates"].append(len(found))
    figures["CPU seconds"].append(seconds)
    kind = "LIDC nodules" if real.fully_annotated else "index lesions"
    figures[f"real {kind}, {real.side} side"] += (places := ranks(found, real.nodules))
    line += f"; real nodules at ranks {places}"
    rng = np.random.default_rng(crc32(real.scan.id.encode()))
    scan, lesions = with_lesions(real.scan, region, name, rng)
    figures["synthetic lesions"] += ranks(detect_candidates(scan, name), lesions)
    print(line, flush=True)


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("detectors", nargs="*", default=list(KINDS))
    parser.add_argument("--copies", type=Path, help="a folder of NIfTI copies, named as the zips")
    parser.add_argument("--sides", nargs="+", default=["train", "test"])
    options = parser.parse_args()
    figures = {name: defaultdict(list) for name in options.detectors}
    for real in real_scans(options.data, options.copies, options.sides):
        for name in options.detectors:
            measure(real, name, figures[name])
    for name, lists in figures.items():
        print(f"\n{name}")
        for what, values in sorted(lists.items()):
            if what.startswith(("real", "synthetic")):
                reached, early = np.isfinite(values).sum(), np.less_equal(values, 50).sum()
                print(f"  {what}: {reached} of {len(values)} reached, {early} in the best 50")
            else:
                low, middle, high = np.percentile(values, (0, 50, 100))
                print(f"  {what} in {len(values)} scans: {middle:.1f} ({low:.1f} to {high:.1f})")


if __name__ == "__main__":
    main()
