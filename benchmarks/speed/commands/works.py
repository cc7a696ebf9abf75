"""What is timed: each command's words, its Python call, its input and its baseline."""

import json
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import httpx

from benchmarks.speed.commands import inputs, sizes


class Input(NamedTuple):
    """The small one has `count` of `unit`. With `run`, ctsieve first scores its candidates."""

    make: Callable[[Path, int], None]
    count: int
    unit: str
    run: bool = False


class Baseline(NamedTuple):
    function: str  # in the package `baselines`
    meaning: str


@dataclass(frozen=True)
class Work:
    """In `words`, DATA is the input's folder, RUN its run and OUT a new path.

    `call` is a function of the module `calls`. `use` is what a client does with a server.
    """

    name: str
    words: str
    call: str | None
    input: Input
    baseline: Baseline
    use: Callable[["subprocess.Popen[bytes]", int], None] | None = None


def look_at_all(server: "subprocess.Popen[bytes]", scans: int) -> None:
    """Ask for the page, and then for what it needs to show each scan's first whole slice."""
    base, _, token = server.stdout.readline().decode().strip().partition("?token=")
    with httpx.Client(base_url=base, params={"token": token}, trust_env=False) as client:
        parts = ("/pictures/0", "", "/outlines", "/slab/2/60/60")
        for path in ("", *(f"scans/{n}{part}" for n in range(scans) for part in parts)):
            client.get(path, timeout=120).raise_for_status()


CHESTS = Input(inputs.chests, 1, "scan")
RUN = CHESTS._replace(run=True)
PAIRS = Input(inputs.pairs, 2, "scan", run=True)
MARKS = Input(inputs.tables, sizes.TABLE_SCANS * sizes.MARKS, "mark")
CANDIDATES = Input(inputs.tables, sizes.TABLE_SCANS * sizes.CANDIDATES, "candidate")
VOLUMES = Input(inputs.volumes, sizes.VOLUMES, "small scan")
LISTED = VOLUMES._replace(make=inputs.volumes_with_candidates)

READING = Baseline("reading:work", "SimpleITK reads the scans")
TABLES = Baseline("tables:work", "pandas reads the tables")
SCORING = Baseline("scoring:work", "plain scoring in pandas and NumPy")
PAIRED = SCORING._replace(function="scoring:paired")
STEPS = Baseline("steps:work", "as many bare PyTorch steps")
SEG = Baseline("segmentation:work", "highdicom writes the SEGs")
MASKS = Baseline("masks:work", "SimpleITK writes the masks")

SCORE = "score DATA/scans --candidates DATA/points.csv -o"
_TRUTH = "--annotations DATA/annotations.csv --scans DATA/scans.csv"
_BRIEFLY = "--task lung-nodule -o OUT " + " ".join(
    f"--set {name}={json.dumps(value).strip(chr(34))}" for name, value in sizes.SETTINGS.items()
)

WORKS = (
    Work("detect", "detect DATA/scans -o OUT", "detect", CHESTS, READING),
    Work("score", f"{SCORE} OUT", "score", CHESTS, READING),
    Work("check", "check DATA -o OUT", "read_scans", CHESTS, READING),
    Work("check --tables-only", "check DATA --tables-only", "read_tables", CANDIDATES, TABLES),
    Work("evaluate", f"evaluate DATA/a.csv {_TRUTH}", "evaluate", MARKS, SCORING),
    Work("compare", f"compare DATA/a.csv DATA/b.csv {_TRUTH}", "compare", MARKS, PAIRED),
    Work("train", f"train DATA {_BRIEFLY}", "train", VOLUMES, STEPS),
    Work("study", f"study DATA --folds 2 {_BRIEFLY}", "study", LISTED, STEPS),
    Work("report", "report RUN -o OUT", "report", PAIRS, READING),
    Work("review", "review RUN --no-browser --port 0", None, RUN, READING, look_at_all),
    Work("export --to dicom-seg", "export RUN --to dicom-seg -o OUT", "export_seg", RUN, SEG),
    Work("export --to mask", "export RUN --to mask -o OUT", "export_mask", RUN, MASKS),
)
