"""Find the scans in files, archives and folders, and say what was left out and why."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ctsieve.core.dataset import ScanSource
from ctsieve.io.channels import with_case_ids
from ctsieve.io.search import Failed, Found, Search, Skipped
from ctsieve.io.sources.refusal import ScanError, printable
from ctsieve.io.sources.scan_ids import distinct_ids, location

PathLike = str | os.PathLike[str]

SPARE = "a projection (MIP or MinIP) of slices that are examined"
MAX_LISTED = 20


@dataclass(frozen=True)
class Discovery:
    sources: tuple[ScanSource, ...]
    skipped: tuple[Skipped, ...]
    failed: tuple[Failed, ...]


def find_scans(
    paths: PathLike | Iterable[PathLike], *, series: str | Sequence[str] | None = None
) -> Discovery:
    """Every CT series and volume file at or below `paths`, each with an id of its own.

    `series` keeps those with one of the given UIDs, ids, series numbers or descriptions.
    """
    search = Search()
    given = [Path(paths)] if isinstance(paths, str | os.PathLike) else [Path(p) for p in paths]
    for path in given:
        search.add(path)
    search.fail_patients_without_scans()
    found = distinct(search.found)
    if series and found:
        wanted = chosen(given[0] if len(given) == 1 else "the given paths", found, series)
        kept = {each.source.id for each in wanted}
        others = [each.source for each in found if each.source.id not in kept]
        search.skipped += [Skipped(location(s), f"{s.id} is not a chosen series") for s in others]
        found = wanted
    else:
        search.skipped += [Skipped(location(each.source), SPARE) for each in found if each.is_spare]
        found = [each for each in found if not each.is_spare]
    failed = {each.id: each for each in search.failed}
    return Discovery(
        tuple(each.source for each in found),
        tuple(dict.fromkeys(search.skipped)),
        tuple(failed.values()),
    )


def distinct(found: Sequence[Found]) -> list[Found]:
    by_source = dict(zip(with_case_ids(each.source for each in found), found, strict=True))
    ids = distinct_ids(by_source).items()
    return [replace(by_source[source], source=replace(source, id=id)) for source, id in ids]


def chosen(where: object, found: Sequence[Found], series: str | Sequence[str]) -> list[Found]:
    names = [str(series)] if isinstance(series, str | int) else list(series)
    for name in names:
        if not any(each.matches([name]) for each in found):
            raise ScanError(where, f"has no series {name!r}. Choose another.", listing(found))
    return [each for each in found if each.matches(names)]


def listing(found: Sequence[Found]) -> str:
    more = [f"and {len(found) - MAX_LISTED} more"] if len(found) > MAX_LISTED else []
    return "".join(f"\n  {printable(str(line))}" for line in [*found[:MAX_LISTED], *more])
