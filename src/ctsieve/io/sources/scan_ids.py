"""Give every scan an id of its own, without putting its path into the id."""

import logging
import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from ctsieve.core.dataset import ScanSource
from ctsieve.io.sources.refusal import printable
from ctsieve.store.keys import name_tag

log = logging.getLogger(__name__)


def location(source: ScanSource) -> Path:
    """The file that holds a scan, or the folder of its files. It may lie inside an archive."""
    return source.path / (os.path.commonpath(source.members) if source.members else "")


def failure_id(path: Path) -> str:
    """For an input that gave no scan."""
    return f"unreadable-{name_tag(os.path.realpath(path))}"


def distinct_ids(sources: Iterable[ScanSource]) -> dict[ScanSource, str]:
    """Each scan once, with its id.

    Where different scans share an id, all of them get a suffix: were one to keep the id, marks
    meant for another would land on it. The suffix depends only on where they lie relative to each
    other, so it is the same on every machine and in any order.
    """
    by_id: dict[str, dict[str, ScanSource]] = defaultdict(dict)
    given = list(sources)
    # A series can be found in part and as a whole, when both a folder and its parent are given.
    for source in sorted(given, key=lambda source: -len(source.members)):
        first = source.path / min(source.members, default="")
        by_id[source.id].setdefault(os.path.realpath(first), source)
    ids = {}
    for shared_id, namesakes in by_id.items():
        if len(namesakes) == 1:
            ids[next(iter(namesakes.values()))] = shared_id
            continue
        common = os.path.commonpath(list(namesakes))
        for place, source in namesakes.items():
            ids[source] = f"{shared_id}-{name_tag(os.path.relpath(place, common))}"
            where = printable(str(location(source)))
            log.warning("%s: another scan has the same id, so this one is %s", where, ids[source])
    return {source: ids[source] for source in given if source in ids}


def with_distinct_ids(sources: Iterable[ScanSource]) -> tuple[ScanSource, ...]:
    """The sources without repeats, renamed where different scans share an id."""
    return tuple(replace(source, id=id) for source, id in distinct_ids(sources).items())
