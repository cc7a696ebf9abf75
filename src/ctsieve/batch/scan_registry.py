"""Which scan each id of a run folder belongs to.

Volume files are often all called `ct.nii`. Were a second patient's to take over the id, the first
one's findings would go, and whatever was noted under that id would seem to be about the second.
"""

from __future__ import annotations

import logging
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from ctsieve.batch.folder import INDEX
from ctsieve.batch.results import Finished, content_of
from ctsieve.core.dataset import ScanSource
from ctsieve.core.errors import InputError
from ctsieve.io.sources.scan_ids import location
from ctsieve.store.records import RUN

log = logging.getLogger(__name__)

ScanOrigin = dict[str, str]  # the scan's `place`, and keys of its `content` and its `picture`


@dataclass(frozen=True)
class ScanRegistry:
    """Every id that `folder` has ever listed, also those that its latest command left out."""

    folder: Path
    by_id: Mapping[str, ScanOrigin]

    @staticmethod
    def of(folder: Path) -> ScanRegistry:
        index = RUN.read(folder / INDEX) or {}
        listed = {
            scan_id: _origin(
                ScanSource(scan_id, Path(entry["path"]), members=tuple(entry["members"])),
                entry["name"],
            )
            for scan_id, entry in index.get("results", {}).items()
        }
        return ScanRegistry(folder, listed | index.get("owners", {}))

    def check(self, scan: Finished) -> None:
        """Refuse another scan from another place. One that was changed in place may take over."""
        scan_id, new = scan.source.id, _origin(scan.source, scan.name, scan.result.picture)
        old = self.by_id.get(scan_id, new)
        if any(old[key] == new[key] != "" for key in ("content", "picture")):
            return
        if os.path.realpath(old["place"]) != os.path.realpath(new["place"]):
            raise InputError(
                f"{new['place']}: its id {scan_id} belongs to another scan in {self.folder}, from "
                f"{old['place']}, whose findings it would replace. The run is unchanged. Write "
                "to another folder, or give both scans to one command, which keeps their ids apart."
            )
        log.warning(
            "warning: %s has changed since the run in %s. Its findings are replaced, and verdicts "
            "on the earlier scan do not apply to it.",
            new["place"],
            self.folder,
        )

    def with_scans(self, scans: Iterable[Finished]) -> dict[str, ScanOrigin]:
        """What to record once these scans are listed."""
        now = {s.source.id: _origin(s.source, s.name, s.result.picture) for s in scans}
        return dict(sorted({**self.by_id, **now}.items()))


EMPTY_REGISTRY = ScanRegistry(Path(), {})


def _origin(source: ScanSource, name: str, picture: str = "") -> ScanOrigin:
    return {"place": str(location(source)), "content": content_of(name), "picture": picture}
