"""`ctsieve evaluate` on LUNA16's 888 scans, from the start of the process to its end."""

import subprocess
import sys
from pathlib import Path

from benchmarks.row import Row, median_seconds

LUNA16 = Path(__file__).resolve().parents[2] / "shared" / "data" / "luna16"


def run(work: Path) -> list[Row]:
    marks = LUNA16 / "submissions" / "deeplung_dpn26" / "marks.csv.gz"
    command = [sys.executable, "-m", "ctsieve", "evaluate", marks, "--json"]
    command += ["--annotations", LUNA16 / "annotations.csv", "--scans", LUNA16 / "scans.csv"]

    def seconds(*options: str) -> float:
        return median_seconds(
            lambda: subprocess.run([*command, *options], check=True, capture_output=True, cwd=work)
        )

    return [
        Row(
            "`evaluate`: 55,677 marks on 888 scans, with 1,000 resamples",
            f"{seconds():.1f} s",
            f"{seconds('--resamples', '0'):.1f} s without intervals",
        )
    ]
