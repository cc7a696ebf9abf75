"""Limits, read from copies of the files that the kernel shows."""

import pytest

from ctsieve.workers import threads
from ctsieve.workers.cgroups import core_limit, memory_limit_bytes

V1 = "5:memory:/docker/a1\n4:cpuset:/other\n3:cpu,cpuacct:/docker/a1\n0::/\n"
V2 = "0::/jobs/job7/step\n"
PERIOD = {"cpu/cpu.cfs_period_us": "100000\n"}


def machine(root, groups, files):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": groups}).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


@pytest.mark.parametrize(
    ("groups", "files", "cores"),
    [
        ("0::/\n", {"cpu.max": "200000 100000\n"}, 2),
        ("0::/\n", {"cpu.max": "20000 100000\n"}, 1),
        (V2, {"jobs/job7/step/cpu.max": "max 100000\n", "jobs/cpu.max": "125000 50000\n"}, 3),
        (V2, {"jobs/job7/cpu.max": "800000 100000\n", "jobs/cpu.max": "400000 100000\n"}, 4),
        (V2, {"jobs/cpu.max": "max 100000\n", "elsewhere/cpu.max": "1000 100000\n"}, None),
        (V1, {"cpu/cpu.cfs_quota_us": "150000\n", **PERIOD}, 2),
        (V1, {"cpu/cpu.cfs_quota_us": "-1\n", **PERIOD}, None),
        (V1, {f"cpu/docker/a1/cpu.cfs_{name}_us": "50000\n" for name in ("quota", "period")}, 1),
    ],
)
def test_the_tightest_quota_counts(groups, files, cores, tmp_path):
    assert core_limit(machine(tmp_path, groups, files)) == cores


def test_memory_is_limited_in_either_version(tmp_path):
    old = machine(tmp_path / "1", V1, {"memory/memory.limit_in_bytes": "4096\n"})
    new = machine(tmp_path / "2", "0::/a\n", {"a/memory.max": "max\n", "memory.max": "8192\n"})
    assert (memory_limit_bytes(old), memory_limit_bytes(new)) == (4096, 8192)


def test_a_system_without_cgroups_has_no_limit(tmp_path):
    assert (core_limit(tmp_path), memory_limit_bytes(tmp_path)) == (None, None)


@pytest.mark.parametrize(("quota", "asked", "count"), [(3, "", 3), (99, "", 64), (3, "5", 5)])
def test_threads_keep_to_the_quota_unless_told(quota, asked, count, monkeypatch):
    monkeypatch.setattr(threads.os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(threads, "core_limit", lambda: quota)
    monkeypatch.setenv(threads.VARIABLE, asked)
    assert threads.thread_count() == count
