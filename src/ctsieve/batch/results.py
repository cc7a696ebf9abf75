"""One scan's result, and its files in the working folder.

A result's name is `<scan>-<question>-<content>`: hashes of the scan's id, of all that was asked
(code, model, options, candidates) and of the scan's bytes. A changed question or scan has another
name, so an old result can neither answer it nor be harmed by it.
"""

from __future__ import annotations

import json
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ctsieve.batch.migration import version_1_limit
from ctsieve.core.dataset import ScanSource
from ctsieve.core.errors import InputError
from ctsieve.core.findings import Findings, Outline
from ctsieve.core.limits import Limit, LimitKind
from ctsieve.core.marks import Marks
from ctsieve.io.volumes.read import volume_id
from ctsieve.measure.columns import LungMeasures
from ctsieve.store.arrays import load_arrays, marks_as_arrays, marks_from_arrays, save_arrays
from ctsieve.store.atomic import atomic_write
from ctsieve.store.keys import content_key, sha256
from ctsieve.store.records import RUN


@dataclass(frozen=True, eq=False)
class Result:
    """`findings` are ranked. `scored` has the user's candidates, row for row, after `score`.

    `device` is where the networks ran. `picture` is `picture_key` of the scan. Both are blank in
    the results of the first release. `lungs` is None for other tasks, and before format 3.
    """

    findings: Findings
    scored: Marks | None = None
    device: str = ""
    picture: str = ""
    seen_in_training: bool = False
    lungs: LungMeasures | None = None


_NOTED = ("device", "picture", "seen_in_training")


@dataclass(frozen=True)
class Failure:
    """Why a scan has no result. `reason` holds no path and may be shared; the rest is private."""

    message: str
    reason: str
    trace: str = ""
    path: str = ""


@dataclass(frozen=True, eq=False)
class Answer:
    """`result` is None if the stored result for `content` still holds."""

    content: str
    result: Result | None = None
    review: str = ""


@dataclass(frozen=True, eq=False)
class Finished:
    """A scan with a stored result. To keep large runs small, `result` has no outlines."""

    source: ScanSource
    name: str
    result: Result


Outcomes = dict[str, Finished | Failure]


def result_name(scan_id: str, question: str, content: str) -> str:
    return f"{content_key(scan_id)}-{question}-{content}"


def content_of(name: str) -> str:
    return name.rpartition("-")[2]


def scan_key(source: ScanSource, name: str) -> str:
    """Of the bytes that the result `name` was made from. It tells nothing of them or their path.

    An archive's bytes can hold many scans, so the id counts too, except for a volume file.
    """
    return content_key(content_of(name), "" if volume_id(source.path) else source.id)


@dataclass(frozen=True)
class ResultStore:
    """A folder of results. Each is an `.npz` file, with the page's pictures in a file beside it."""

    folder: Path

    def review_path(self, name: str) -> Path:
        return self.folder / f"{name}.review.json"

    def files(self, name: str) -> list[Path]:
        """In the order of writing: the `.npz` comes last, and so marks a result as finished."""
        return [self.review_path(name), self.folder / f"{name}.npz"]

    def contents_by_prefix(self) -> dict[str, list[str]]:
        """For `result_name(id, question, "")`, the scan contents that have a stored result."""
        known: dict[str, list[str]] = {}
        for path in self.folder.glob("[!.]*.npz"):
            content = content_of(path.stem)
            known.setdefault(path.stem.removesuffix(content), []).append(content)
        return known

    def save(self, name: str, result: Result, review: str) -> None:
        review_path, path = self.files(name)
        with atomic_write(review_path) as temporary:
            temporary.write_text(review, encoding="utf-8")
        findings = result.findings
        notes = {
            "format_version": RUN.version,
            "limits": findings.limits,
            "limit_kinds": [limit.kind for limit in findings.limits],
            "seconds": dict(findings.seconds),
            "outlines": sorted(map(int, findings.outlines)),
            "review": sha256(review_path),
            "lungs": result.lungs and vars(result.lungs),
            **{name: getattr(result, name) for name in _NOTED},
        }
        arrays = {"notes": np.array(json.dumps(notes)), **marks_as_arrays(findings, "findings")}
        if result.scored is not None:
            arrays |= marks_as_arrays(result.scored, "scored")
        for row, outline in findings.outlines.items():
            arrays |= {f"mask/{row}": outline.mask, f"affine/{row}": outline.affine}
        save_arrays(path, arrays, compressed=True)

    def load(self, name: str, scan_id: str, *, outlines: bool = True) -> Result:
        review_path, path = self.files(name)
        try:
            arrays = load_arrays(path)
            notes = json.loads(arrays["notes"].item())
            if not RUN.reads(notes["format_version"]) or notes["review"] != sha256(review_path):
                raise ValueError("its parts do not belong together")
        except (OSError, ValueError, KeyError) as error:
            raise InputError(
                f"{path}: the stored result of {scan_id} is missing or damaged. "
                "Run the command that made it again."
            ) from error
        rows = notes["outlines"] if outlines else []
        findings = Findings(
            **vars(marks_from_arrays(arrays, scan_id, "findings")),
            limits=_stored_limits(notes),
            outlines={row: Outline(arrays[f"mask/{row}"], arrays[f"affine/{row}"]) for row in rows},
            seconds=notes["seconds"],
        )
        is_scored = "scored/centres_mm" in arrays
        scored = marks_from_arrays(arrays, scan_id, "scored") if is_scored else None
        noted = {name: notes[name] for name in _NOTED if name in notes}
        return Result(findings, scored, lungs=LungMeasures.of(notes.get("lungs")), **noted)

    def drop_superseded(self, current: Collection[str]) -> None:
        """Remove older results of the scans in `current`. Other scans' results stay for reuse."""
        names = set(current)
        scans = {name.partition("-")[0] for name in names}
        for path in list(self.folder.glob("*")):
            name = path.name.partition(".")[0]
            if name not in names and name.partition("-")[0] in scans:
                path.unlink()


def _stored_limits(notes: dict[str, Any]) -> tuple[Limit, ...]:
    if "limit_kinds" not in notes:
        return tuple(map(version_1_limit, notes["limits"]))
    return tuple(map(Limit, notes["limits"], map(LimitKind, notes["limit_kinds"])))
