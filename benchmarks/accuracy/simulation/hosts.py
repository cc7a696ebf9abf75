"""The real scans that simulated lesions go into, and their split."""

import csv
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from ctsieve import Case, Marks, Scan, read_dataset, read_scan
from ctsieve.datasets.layouts import write_dataset
from ctsieve.phantoms import insert_lesions

COLONOGRAPHY, ABDOMEN = "CTC-0518", "HCC_048"
LESIONS = {"lymph-node": 25, "bone-lesion": 20, "colon-polyp": 15}  # in each scan
# The one colonography is cut across. Above lie parts of the ascending, transverse and descending
# colon; below lie the caecum, the sigmoid and the rectum. Each is about half of what it shows.
COLON_Z_MM = {"train": (-290, -190), "test": (-465, -290)}
COLON_COPIES = {"train": 10, "test": 8}
# Its record gives slices but no positions. These are model-labelled, from slices 400 and 423.
REAL_POLYPS = Marks.of("", [(6, -72, -362.5), (49, -21, -384)], diameters_mm=[19, 12])


@dataclass(frozen=True)
class Hosts:
    """`data` holds scans/ and abdomen/. Decoded copies are kept in `cache`."""

    data: Path
    cache: Path

    def scan(self, name: str) -> Scan:
        if not (self.cache / name / "scans.csv").exists():
            scan = read_scan(next(self.data.glob(f"*/{name}.zip")))
            write_dataset(self.cache / name, [Case(name, name, scan)])
        return replace(read_scan(read_dataset(self.cache / name).cases[0].source.path), id=name)

    def colon(self, side: str) -> Scan:
        scan = self.scan(COLONOGRAPHY)
        first, last = (max(0, round(scan.to_index((0, 0, z))[0])) for z in COLON_Z_MM[side])
        affine = scan.affine.copy()
        affine[:3, 3] = scan.to_mm((first, 0, 0))
        return Scan(scan.hu[first:last], affine, f"{COLONOGRAPHY}-{side}")

    def untouched(self, task: str, side: str) -> Iterator[Scan]:
        """One scan for each of `cases`, in the same order."""
        if task == "colon-polyp":
            yield from [self.colon(side)] * COLON_COPIES[side]
            return
        with (self.data / "scans" / "scans.csv").open(newline="") as file:
            names = [Path(row["path"]).stem for row in csv.DictReader(file) if row["split"] == side]
        yield from map(self.scan, [*names, COLONOGRAPHY if side == "train" else ABDOMEN])

    def cases(self, task: str, side: str) -> Iterator[Case]:
        tests_colon = task == "colon-polyp" and side == "test"
        for seed, scan in enumerate(self.untouched(task, side)):
            known = REAL_POLYPS if tests_colon else None
            case = insert_lesions(scan, task, LESIONS[task], seed=seed, known=known)
            # Intervals resample patients. With one colon, they can only resample its copies.
            yield replace(case, patient_id=case.id) if tests_colon else case
