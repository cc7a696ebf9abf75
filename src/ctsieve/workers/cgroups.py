"""The limits that a container or a cluster's job sets on this process, by cgroup v1 or v2."""

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path


@cache
def core_limit(root: Path = Path("/")) -> int | None:
    """The quota of CPU time as whole cores, rounded up."""
    shares = []
    for folder in _groups(root, "cpu"):
        with suppress(OSError, ValueError):  # absent, or the word "max"
            quota, period = map(int, (folder / "cpu.max").read_bytes().split())
            shares.append(quota / period)
        with suppress(OSError, ValueError):
            quota = int((folder / "cpu.cfs_quota_us").read_bytes())
            shares.append(quota / int((folder / "cpu.cfs_period_us").read_bytes()))
    return min((math.ceil(share) for share in shares if share > 0), default=None)  # -1 is none


def memory_limit_bytes(root: Path = Path("/")) -> int | None:
    limits = []
    for folder in _groups(root, "memory"):
        for name in ("memory.max", "memory.limit_in_bytes"):
            with suppress(OSError, ValueError):
                limits.append(int((folder / name).read_bytes()))
    return min(limits, default=None)


def _groups(root: Path, controller: str) -> Iterator[Path]:
    """The process's groups and all above them, any of which may hold the limit.

    In a container, the group's path can be the host's while the group itself is mounted at the top.
    """
    lines = []
    with suppress(OSError):
        lines = (root / "proc/self/cgroup").read_text("utf-8", "surrogateescape").splitlines()
    for line in lines:
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):  # v2 names none
            mount, group = root / "sys/fs/cgroup", Path(path.lstrip("/"))
            top = mount / controller if controllers else mount
            yield from (top / level for level in (group, *group.parents))
