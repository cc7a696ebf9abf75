"""One scan's result, and its files in the working folder.

A result's name is `<scan>-<question>-<content>`: hashes of the scan's id, of all that was asked
(code, model, options, candidates) and of the scan's bytes. A changed question or scan has another
name, so an old result can neither answer it nor be harmed by it.
"""

from __future__ import annotations

import json
import zipfile
import zlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctsieve.core.errors import InputError
from ctsieve.core.findings import Findings, Outline
from ctsieve.core.marks import Marks
from ctsieve.store.atomic import atomic_write
from ctsieve.store.keys import content_key, sha256

RESULT_VERSION = 1


@dataclass(frozen=True, eq=False)
class Result:
    """`findings` are ranked. `scored` has the user's candidates, row for row, after `score`."""

    findings: Findings
    scored: Marks | None = None


@dataclass(frozen=True)
class Failure:
    """Why a scan has no result. `reason` holds no path and may be shared; the rest is private."""

    message: str
    reason: str
    trace: str = ""


def result_name(scan_id: str, question: str, content: str) -> str:
    return f"{content_key(scan_id)}-{question}-{content}"


def content_of(name: str) -> str:
    return name.rpartition("-")[2]


@dataclass(frozen=True)
class Store:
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
            "format_version": RESULT_VERSION,
            "limits": findings.limits,
            "seconds": dict(findings.seconds),
            "outlines": sorted(map(int, findings.outlines)),
            "review": sha256(review_path),
        }
        arrays = {"notes": np.array(json.dumps(notes)), **_arrays("findings", findings)}
        if result.scored is not None:
            arrays |= _arrays("scored", result.scored)
        for row, outline in findings.outlines.items():
            arrays |= {f"mask/{row}": outline.mask, f"affine/{row}": outline.affine}
        with atomic_write(path) as temporary:
            np.savez_compressed(temporary, **arrays)  # type: ignore[arg-type]

    def load(self, name: str, scan_id: str, *, outlines: bool = True) -> Result:
        review_path, path = self.files(name)
        try:
            with path.open("rb") as file, np.load(file, allow_pickle=False) as stored:
                arrays = dict(stored)
            notes = json.loads(arrays["notes"].item())
            if (notes["format_version"], notes["review"]) != (
                RESULT_VERSION,
                sha256(review_path),
            ):
                raise ValueError("its parts do not belong together")
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            raise InputError(
                f"{path}: the stored result of {scan_id} is missing or damaged. "
                "Run the command that made it again."
            ) from error
        rows = notes["outlines"] if outlines else []
        findings = Findings(
            **vars(_marks("findings", arrays, scan_id)),
            limits=tuple(notes["limits"]),
            outlines={row: Outline(arrays[f"mask/{row}"], arrays[f"affine/{row}"]) for row in rows},
            seconds=notes["seconds"],
        )
        scored = _marks("scored", arrays, scan_id) if "scored/centres_mm" in arrays else None
        return Result(findings, scored)

    def drop_superseded(self, current: Collection[str]) -> None:
        """Remove older results of the scans in `current`. Other scans' results stay for reuse."""
        names = set(current)
        scans = {name.partition("-")[0] for name in names}
        for path in list(self.folder.glob("*")):
            name = path.name.partition(".")[0]
            if name not in names and name.partition("-")[0] in scans:
                path.unlink()


def _arrays(part: str, marks: Marks) -> dict[str, NDArray[Any]]:
    arrays = {
        f"{part}/centres_mm": marks.centres_mm,
        f"{part}/diameters_mm": marks.diameters_mm,
        f"{part}/probabilities": marks.probabilities,
    }
    for name, values in marks.columns.items():
        # NumPy would pickle an array of objects.
        arrays[f"{part}/columns/{name}"] = values.astype(str) if values.dtype == object else values
    return arrays


def _marks(part: str, arrays: Mapping[str, NDArray[Any]], scan_id: str) -> Marks:
    prefix = f"{part}/columns/"
    return Marks.of(
        scan_id,
        arrays[f"{part}/centres_mm"],
        diameters_mm=arrays[f"{part}/diameters_mm"],
        probabilities=arrays[f"{part}/probabilities"],
        columns={n.removeprefix(prefix): v for n, v in arrays.items() if n.startswith(prefix)},
    )
