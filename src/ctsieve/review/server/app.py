"""The server's routes. A scan goes by its number in the page's list, so no request names a path."""

from __future__ import annotations

import asyncio
import math
import threading
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, Field, FiniteFloat, ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from ctsieve.batch.run import Run
from ctsieve.core.errors import CtsieveError, InputError
from ctsieve.review.page.stored import read_review
from ctsieve.review.page.template import page_text
from ctsieve.review.server.measuring import measurer_for
from ctsieve.review.server.scan_cache import ScanCache
from ctsieve.review.server.verdict_store import (
    ConflictError,
    VerdictStore,
    checked_reader,
    checked_rows,
)
from ctsieve.review.server.worklist import Exams, run_description
from ctsieve.verdicts.files import FOLDER
from ctsieve.verdicts.outlines import outline_of

ASSETS = Path(__file__).parent / "assets"
SCRIPTS = ("keeper", "volume", "adding", "earlier", "served")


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
        self.run, self.scans, self.store = run, ScanCache(run), VerdictStore(run.folder / FOLDER)
        self.measurer = cache(partial(measurer_for, run, model))
        self.exams = Exams(run, patients)
        self.described = run_description(run)
        self.described.update(served=True, reader=checked_reader(reader))
        self._opening, self._measuring = asyncio.Lock(), threading.Lock()
        self.store.read()
        if model:
            self.measurer()

    def read_ahead(self) -> None:
        """Read the scan that the page is likely to open, while the browser starts."""
        rows = [row for rows in self.store.read()[1].values() for row in rows if row.verdict]
        said = Counter(row.scan_id for row in rows if row.reader == self.described["reader"])
        for scan in self.described["scans"]:
            if sum(finding["flagged"] for finding in scan["findings"]) > said[scan["id"]]:
                with suppress(CtsieveError, OSError):  # the page will ask, and be told
                    self.scans.planes(scan["id"])
                return

    def app(self) -> Starlette:
        scan = "/scans/{scan:int}"
        return Starlette(
            routes=[
                Route("/", self.page),
                Route("/exams", lambda _: JSONResponse(self.exams.known())),
                Route("/verdicts", self.verdicts),
                _post("/verdicts", _Changes, self.save),
                Route(scan, self.volume),
                Route(f"{scan}/pictures", self.pictures),
                Route(f"{scan}/outlines", self.outlines),
                Route(f"{scan}/slab/{{axis:int}}/{{first:int}}/{{last:int}}", self.slab),
                _post(f"{scan}/shape", _Outline, self.shape),
                _post(f"{scan}/measure", _Point, self.measure),
                _post(f"{scan}/earlier/{{earlier:int}}", _Point, self.earlier),
            ],
            exception_handlers={CtsieveError: _failed, OSError: _failed, MemoryError: _failed},
        )

    def page(self, _: Request) -> Response:
        scripts = [ASSETS / f"{name}.js" for name in SCRIPTS]
        return HTMLResponse(page_text(self.described, scripts, {}))

    def verdicts(self, request: Request) -> Response:
        """Those of one reader, unless none is named, so that a page can be blind to the others."""
        edition, by_scan = self.store.read()
        rows = [row for rows in by_scan.values() for row in rows if not row.is_withdrawn]
        if request.query_params.get("known") == str(edition):
            return Response(status_code=204)
        reader = request.query_params.get("reader", "").lower()
        shown = [row.cells() for row in rows if reader in ("", row.reader.lower())]
        return JSONResponse({"edition": edition, "rows": shown})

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
        review = read_review(self.run.store.review_path(self.run.result_name(self._id(request))))
        cubes = [{"cube": finding["cube"]} for finding in review["pictures"]["findings"]]
        return JSONResponse({"findings": cubes})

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
        with self._measuring:
            return JSONResponse(self.measurer().measured(scan, body.point, size))

    def earlier(self, request: Request, body: _Point) -> Response:
        alignment = self.scans.alignment(self._id(request, "earlier"), self._id(request))
        if alignment.refusal:
            raise InputError(f"The exams were not aligned, because {alignment.refusal}")
        point, trusted = alignment.to_earlier(body.point), alignment.trusted(body.point)
        return JSONResponse({"point": point.tolist(), "trusted": bool(trusted)})

    def _id(self, request: Request, name: str = "scan") -> str:
        scans, number = self.described["scans"], request.path_params[name]
        if number >= len(scans):
            raise HTTPException(404, "The run has no such scan.")
        return scans[number]["id"]


def _post(path: str, form: type[BaseModel], handle: Callable[[Request, Any], Response]) -> Route:
    async def endpoint(request: Request) -> Response:
        try:
            body = form.model_validate_json(await request.body())
        except ValidationError as error:
            raise HTTPException(422, error.errors()[0]["msg"]) from error
        return await run_in_threadpool(handle, request, body)

    return Route(path, endpoint, methods=["POST"])


def _failed(_: Request, error: Exception) -> Response:
    """The page gives a change up after 409 and 422, and tries again after anything else."""
    text = "The server ran out of memory." if isinstance(error, MemoryError) else str(error)
    return PlainTextResponse(text, 409 if isinstance(error, ConflictError) else 424)
