"""The server's routes. A scan goes by its number in the worklist, so no request names a path."""

from __future__ import annotations

import asyncio
import math
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from pydantic import BaseModel, Field, FiniteFloat, ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from ctsieve.batch.run import Run
from ctsieve.core.errors import CtsieveError, InputError
from ctsieve.core.scan import Scan
from ctsieve.measure.columns import MEASURED_NUMBERS
from ctsieve.review.page.scan_data import described_finding
from ctsieve.review.page.stored import read_review
from ctsieve.review.page.template import page_text
from ctsieve.review.server.counterparts import ALIGNED_WITHIN_MM, counterpart_row
from ctsieve.review.server.measuring import measurer_for
from ctsieve.review.server.scan_cache import ScanCache
from ctsieve.review.server.verdict_store import (
    ConflictError,
    VerdictStore,
    checked_reader,
    checked_rows,
)
from ctsieve.review.server.worklist import Worklist
from ctsieve.verdicts.files import FOLDER
from ctsieve.verdicts.outlines import outline_of
from ctsieve.verdicts.rows import SAME_PLACE_MM, Verdict, reader_key

if TYPE_CHECKING:
    from ctsieve.patients.registration import Registration

ASSETS = Path(__file__).parent / "assets"
SCRIPTS = ("keeper", "volume", "adding", "earlier", "renewal", "served")


class _Point(BaseModel):
    point: Annotated[list[FiniteFloat], Field(min_length=3, max_length=3)]
    diameter: Annotated[FiniteFloat, Field(gt=0)] | None = None


class _Outline(BaseModel):
    outline: str


class _Change(BaseModel):
    was: dict[str, str] | None = None
    now: dict[str, str] | None = None


class _Changes(BaseModel):
    changes: list[_Change]


class Review:
    """One run, as it is served. What the user gave is checked here, before anything listens."""

    def __init__(
        self, run: Run, *, reader: str, model: Path | None = None, patients: Path | None = None
    ) -> None:
        self.reader, self.worklist = checked_reader(reader), Worklist(run, patients)
        self.scans, self.store = ScanCache(run), VerdictStore(run.folder / FOLDER)
        self._measurer = lru_cache(1)(lambda _: measurer_for(self.run, model))
        self._pictures = lru_cache(2)(lambda path: read_review(path)["pictures"]["findings"])
        self._opening = asyncio.Lock()
        self._measuring, self._picturing = threading.Lock(), threading.Lock()
        self.store.read()
        self.store.open_to_colleagues()
        self.tidy()
        if model:
            self._measurer(run.model)

    @property
    def run(self) -> Run:
        return self.worklist.run

    def tidy(self) -> None:
        with suppress(CtsieveError, OSError):  # the files are right without it
            self.store.tidy(self.reader)

    def read_ahead(self) -> None:
        """Read the scan that the page is likely to open, while the browser starts."""
        with suppress(CtsieveError, OSError):  # the page will ask, and be told
            by_scan = self.store.read()[1]
            for scan in self.worklist.described["scans"]:
                said = [row for row in _of(self.reader, by_scan.get(scan["id"], [])) if row.verdict]
                if sum(finding["flagged"] for finding in scan["findings"]) > len(said):
                    self.scans.planes(scan["id"])
                    return

    def app(self) -> Starlette:
        scan = "/scans/{scan:int}"
        return Starlette(
            routes=[
                Route("/", self.page),
                Route("/exams", lambda _: JSONResponse(self.worklist.exams.known())),
                Route("/run", self.listing),
                Route("/verdicts", self.verdicts),
                _post("/verdicts", _Changes, self.save),
                Route(scan, self.volume),
                Route(f"{scan}/pictures/{{finding:int}}", self.pictures),
                Route(f"{scan}/outlines", self.outlines),
                Route(f"{scan}/slab/{{axis:int}}/{{first:int}}/{{last:int}}", self.slab),
                _post(f"{scan}/shape", _Outline, self.shape),
                _post(f"{scan}/measure", _Point, self.measure),
                _post(f"{scan}/earlier/{{earlier:int}}", _Point, self.earlier),
                _post(f"{scan}/counterpart/{{earlier:int}}", _Point, self.counterpart),
            ],
            exception_handlers={CtsieveError: _failed, OSError: _failed, MemoryError: _failed},
        )

    def page(self, _: Request) -> Response:
        scripts = [ASSETS / f"{name}.js" for name in SCRIPTS]
        return HTMLResponse(page_text(self._followed() | {"reader": self.reader}, scripts, {}))

    def listing(self, request: Request) -> Response:
        described = self._followed()
        is_known = request.query_params.get("known") == str(described["edition"])
        return Response(status_code=204) if is_known else JSONResponse(described)

    def verdicts(self, request: Request) -> Response:
        """The rows on each scan that has changed since the `known` edition.

        They are one reader's, unless none is named, so that a page can be blind to the others.
        """
        known, reader = (request.query_params.get(name, "") for name in ("known", "reader"))
        edition, by_scan = self.store.read(int(known) if known.isdecimal() else 0)
        scans = [(name, [r.cells() for r in _of(reader, rows)]) for name, rows in by_scan.items()]
        return JSONResponse({"edition": edition, "scans": scans})

    def save(self, _: Request, body: _Changes) -> Response:
        """The answer comes once the file is on the disk."""
        sides = [(change.was, change.now) for change in body.changes]
        try:
            rows = iter(checked_rows([row for pair in sides for row in pair if row is not None]))
        except InputError as error:
            raise HTTPException(422, str(error)) from error
        taken = [None if row is None else next(rows) for pair in sides for row in pair]
        self.store.apply(list(zip(taken[::2], taken[1::2], strict=True)))
        return Response(status_code=204)

    async def volume(self, request: Request) -> Response:
        """A scan that the reader has passed by while it waited its turn is never read."""
        scan_id = self._id(request)
        if (planes := self.scans.held(scan_id)) is None:
            async with self._opening:
                if await request.is_disconnected():
                    return Response(status_code=204)
                planes = await run_in_threadpool(self.scans.planes, scan_id)
        return JSONResponse(planes.described())

    def pictures(self, request: Request) -> Response:
        path = self.run.store.review_path(self.run.result_name(self._id(request)))
        with self._picturing:
            findings, number = self._pictures(path), request.path_params["finding"]
        if number >= len(findings):
            raise HTTPException(404, "The scan has no such finding.")
        return JSONResponse({"cube": findings[number]["cube"]})

    def outlines(self, request: Request) -> Response:
        scan_id = self._id(request)
        planes, found = self.scans.planes(scan_id), self.run.findings(scan_id)
        shapes = [
            planes.shape_of(outline) | {"centre": found.centres_mm[row].tolist()}
            for row, outline in found.outlines.items()
        ]
        return JSONResponse(shapes)

    def slab(self, request: Request) -> Response:
        span = (request.path_params[name] for name in ("axis", "first", "last"))
        hu = self.scans.planes(self._id(request)).slab(*span)
        return Response(hu.astype("<i2").tobytes(), media_type="application/octet-stream")

    def shape(self, request: Request, body: _Outline) -> Response:
        try:
            outline = outline_of(body.outline)
        except ValueError as error:
            raise HTTPException(422, "The outline is damaged.") from error
        return JSONResponse(self.scans.planes(self._id(request)).shape_of(outline))

    def measure(self, request: Request, body: _Point) -> Response:
        scan, size = self.scans.planes(self._id(request)).scan, body.diameter or math.nan
        if not scan.contains(body.point):
            raise HTTPException(422, "That point lies outside the scan.")
        return JSONResponse(self._measured(scan, body.point, size))

    def earlier(self, request: Request, body: _Point) -> Response:
        alignment = self._alignment(request)
        point, trusted = alignment.to_earlier(body.point), alignment.trusted(body.point)
        return JSONResponse({"point": point.tolist(), "trusted": bool(trusted)})

    def counterpart(self, request: Request, body: _Point) -> Response:
        """The earlier exam's finding at a lesion's place. It is measured here if need be."""
        alignment, earlier_id = self._alignment(request), self._id(request, "earlier")
        found, later = self.run.findings(earlier_id), self.run.findings(self._id(request))
        others = np.linalg.norm(later.centres_mm - body.point, axis=1) > SAME_PLACE_MM
        places_mm = alignment.to_earlier([body.point, *later.centres_mm[later.flagged & others]])
        row = counterpart_row(found, places_mm[0], body.diameter or 0, places_mm[1:])
        answer = {"point": places_mm[0].tolist(), "withinMm": ALIGNED_WITHIN_MM}
        if row is None:
            return JSONResponse(answer)
        planes = self.scans.planes(earlier_id)
        finding, outline = described_finding(found, row), found.outlines.get(row)
        if outline is None:
            cells = self._measured(planes.scan, finding["centre"], found.diameters_mm[row])["cells"]
            finding |= {name: float(cells[name]) for name in MEASURED_NUMBERS if name in cells}
            outline = outline_of(cells["outline"]) if "outline" in cells else None
        finding["shape"] = outline and planes.shape_of(outline)
        return JSONResponse(answer | {"finding": finding})

    def _measured(self, scan: Scan, point_mm: list[float], size_mm: float) -> dict[str, Any]:
        with self._measuring:
            return self._measurer(self.run.model).measured(scan, point_mm, size_mm)

    def _alignment(self, request: Request) -> Registration:
        alignment = self.scans.alignment(self._id(request, "earlier"), self._id(request))
        if alignment.refusal:
            raise InputError(f"The exams were not aligned, because {alignment.refusal}")
        return alignment

    def _followed(self) -> dict[str, Any]:
        self.worklist.follow()
        self.scans.run = self.run
        return self.worklist.described

    def _id(self, request: Request, name: str = "scan") -> str:
        if (scan_id := self.worklist.scan_id(request.path_params[name])) is None:
            raise HTTPException(404, "The run has no such scan, or has examined it again.")
        return scan_id


def _of(reader: str, rows: list[Verdict]) -> list[Verdict]:
    return [row for row in rows if reader_key(reader) in ("", reader_key(row.reader))]


def _post(path: str, form: type[BaseModel], handle: Callable[[Request, Any], Response]) -> Route:
    async def endpoint(request: Request) -> Response:
        try:
            body = form.model_validate_json(await request.body())
        except ClientDisconnect:
            return Response(status_code=204)
        except ValidationError as error:
            raise HTTPException(422, error.errors()[0]["msg"]) from error
        return await run_in_threadpool(handle, request, body)

    return Route(path, endpoint, methods=["POST"])


def _failed(_: Request, error: Exception) -> Response:
    """The page gives a change up after 409 and 422, and tries again after anything else."""
    text = "The server ran out of memory." if isinstance(error, MemoryError) else str(error)
    return PlainTextResponse(text, 409 if isinstance(error, ConflictError) else 424)
