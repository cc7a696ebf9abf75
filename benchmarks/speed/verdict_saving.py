"""How long the review server takes to save one verdict, beside few and many other rows."""

import statistics
import time
from dataclasses import replace
from pathlib import Path

from benchmarks.speed.row import Row
from ctsieve.review.server.verdict_store import VerdictStore
from ctsieve.verdicts import Verdict
from ctsieve.verdicts.files import write_rows

ROWS_PER_SCAN, SAVES = 10, 15
ROW = Verdict("", None, "accept", 8.0, 0.5, "ann", "2020-01-01T12:00:00.000Z", "0" * 20)


def run(work: Path) -> list[Row]:
    return [measured(work / str(count), count) for count in (400, 1_000, 100_000)]


def measured(folder: Path, count: int) -> Row:
    """A save lasts until the row is on the disk, and the page has been told what changed."""
    rows = [
        replace(ROW, scan_id=f"scan-{n // ROWS_PER_SCAN}", centre_mm=(n % 50 * 5.0, 0.0, 0.0))
        for n in range(count)
    ]
    write_rows(rows, folder / "ann.csv")
    store, start = VerdictStore(folder), time.perf_counter()
    edition = store.read()[0]
    opening, times = time.perf_counter() - start, []
    for row in rows[:: count // SAVES]:
        start = time.perf_counter()
        store.apply([(row, replace(row, verdict="reject"))])
        edition = store.read(edition)[0]
        times.append(time.perf_counter() - start)
    figures = f"{1000 * statistics.median(times):.1f} ms; {opening:.2f} s"
    return Row(f"With {count:,} rows: changing a verdict; reading them at the start", figures)
