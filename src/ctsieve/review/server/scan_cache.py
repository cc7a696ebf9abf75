"""The few scans of a run that are in memory, and the alignments between them."""

from __future__ import annotations

import threading
from collections import OrderedDict
from functools import lru_cache
from typing import TYPE_CHECKING

# pydicom's modules import each other, which is not safe from two threads at once.
import ctsieve.io.dicom.series  # noqa: F401
from ctsieve.batch.run import Run
from ctsieve.core.errors import InputError
from ctsieve.review.server.planes import ViewerPlanes

if TYPE_CHECKING:
    from ctsieve.patients.registration import Registration

SCANS_KEPT = 4  # the open one, its earlier exam, the next one, and one for another tab
ALIGNMENTS_KEPT = 16


class ScanCache:
    """One scan is read at a time, and meanwhile those in memory go on giving slices."""

    def __init__(self, run: Run) -> None:
        self.run = run  # a renewed one may take its place, so scans are kept under their content
        self._scans: OrderedDict[tuple[str, str], ViewerPlanes] = OrderedDict()
        self._listing, self._reading, self._aligning = (threading.Lock() for _ in range(3))
        self._aligned = lru_cache(ALIGNMENTS_KEPT)(self._align)

    def held(self, scan_id: str) -> ViewerPlanes | None:
        with self._listing:
            if (name := self._name(scan_id)) in self._scans:
                self._scans.move_to_end(name)
            return self._scans.get(name)

    def planes(self, scan_id: str) -> ViewerPlanes:
        """The scan as the run saw it. One that has moved or changed since is refused."""
        if planes := self.held(scan_id):
            return planes
        with self._reading:
            if planes := self.held(scan_id):
                return planes
            name, planes = self._name(scan_id), self._read(scan_id)
            with self._listing:
                self._scans[name] = planes
                if len(self._scans) > SCANS_KEPT:
                    self._scans.popitem(last=False)
            return planes

    def alignment(self, earlier_id: str, later_id: str) -> Registration:
        with self._aligning:
            return self._aligned(self._name(earlier_id), self._name(later_id))

    def _name(self, scan_id: str) -> tuple[str, str]:
        return scan_id, self.run.scan_key(scan_id)

    def _align(self, earlier: tuple[str, str], later: tuple[str, str]) -> Registration:
        from ctsieve.patients.registration import register  # SciPy's parts take a second

        return register(self.planes(earlier[0]).scan, self.planes(later[0]).scan)

    def _read(self, scan_id: str) -> ViewerPlanes:
        path = self.run.source(scan_id).path
        try:
            return ViewerPlanes(self.run.read_scan(scan_id))
        except (InputError, OSError) as error:
            if path.exists() and not isinstance(error, FileNotFoundError):
                raise
            raise InputError(
                f"{path}: the scan is no longer there, or some of its files are not. Put it back, "
                f"or run `ctsieve {self.run.command}` on its new place into the same "
                "folder, which keeps your verdicts."
            ) from error
