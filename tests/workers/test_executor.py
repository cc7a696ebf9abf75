import logging
import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from ctsieve.batch import dispatch
from ctsieve.core.errors import CtsieveError, InputError
from ctsieve.workers import local
from ctsieve.workers.attempts import WorkerLost
from ctsieve.workers.executor import map_jobs, open_workers
from tests.batch import jobs
from tests.batch.builders import statuses, write_chest
from tests.batch.processes import ROOT, dask_cluster, is_gone, wait_until


@pytest.fixture(autouse=True)
def ample_memory(monkeypatch):
    monkeypatch.setattr(local, "memory_bytes", lambda: 2**40)


def test_an_error_or_a_death_costs_only_its_job(caplog):
    given = [2, "die", None, 3, "unportable", 4]
    results = dict(map_jobs(jobs.square_or_trouble, given, workers=2))
    assert [results[n] for n in (2, 3, 4)] == [4, 9, 16]
    assert isinstance(results["die"], WorkerLost)
    assert isinstance(results[None], TypeError)
    assert "square_or_trouble" in results[None].__notes__[0]
    assert str(results["unportable"]) == "this and that"
    assert "working on 3" in caplog.messages


def test_a_job_whose_worker_died_gets_a_second_try(tmp_path):
    ((_, result),) = map_jobs(jobs.die_the_first_time, [tmp_path / "tried"], workers=2)
    assert result == "second try"


@pytest.mark.parametrize(("count", "threads"), [(4, "3"), (1, "6")])
def test_threads_are_shared_among_the_busy_workers(monkeypatch, count, threads):
    monkeypatch.setenv("CTSIEVE_THREADS", "6")
    results = [result for _, result in map_jobs(jobs.threads_and_pid, range(count), workers=2)]
    assert {given for given, _ in results} == {threads}
    assert all(is_gone(pid) for _, pid in results)


def test_no_more_workers_start_than_memory_holds(monkeypatch):
    monkeypatch.setattr(local, "memory_bytes", lambda: 2**31)
    assert len({pid for _, (_, pid) in map_jobs(jobs.threads_and_pid, range(4), workers=4)}) == 1


def test_a_busy_worker_ends_when_its_parent_is_killed(tmp_path):
    script = (
        "import sys, pathlib; from ctsieve.workers.executor import map_jobs; "
        "from tests.batch.jobs import hang_the_first_time as hang; "
        "list(map_jobs(hang, [pathlib.Path(sys.argv[1])], workers=2))"
    )
    note = tmp_path / "pids"
    with subprocess.Popen([sys.executable, "-c", script, note], cwd=ROOT) as parent:
        try:
            wait_until(note.exists)
        finally:
            parent.kill()
    wait_until(lambda: is_gone(int(note.read_text().split()[0])), 30)


def test_a_crash_costs_one_scan_and_threads_change_nothing(nodules, ctsieve, monkeypatch):
    write_chest(Path("scans/c.nii"), 2)
    monkeypatch.setenv("CTSIEVE_THREADS", "1")
    with monkeypatch.context() as patch:
        patch.setattr(dispatch, "examine", jobs.examine_or_die)
        ran = ctsieve("detect scans -o out")
    assert ran.status == 1
    assert len(ran.errors) == 1 and "b.nii: the worker process crashed" in ran.errors[0]
    assert statuses(Path("out")) == {"a": "ok", "b": "failed", "c": "ok"}
    monkeypatch.setenv("CTSIEVE_THREADS", "4")
    assert ctsieve("detect scans/c.nii scans/a.nii -o other --workers 2").status == 0
    assert Path("other/findings.csv").read_bytes() == Path("out/findings.csv").read_bytes()


def test_dask_survives_a_dead_job_and_a_killed_worker(nodules, ctsieve, tmp_path, request, caplog):
    with dask_cluster(tmp_path, 2) as (file, scheduler, dask_workers), ThreadPoolExecutor() as side:

        def in_background(note):
            done = side.submit(list, map_jobs(jobs.hang_the_first_time, [note], scheduler=file))
            wait_until(note.exists)
            return done, *map(int, note.read_text().split())

        results = dict(map_jobs(jobs.square_or_trouble, [2, "die", None, 3], scheduler=file))
        assert (results[2], results[3]) == (4, 9)
        assert isinstance(results["die"], WorkerLost) and isinstance(results[None], TypeError)
        assert [worker.poll() for worker in dask_workers] == [None, None]

        done, child, parent = in_background(tmp_path / "first")
        {worker.pid: worker for worker in dask_workers}[parent].kill()
        assert done.result() == [(tmp_path / "first", "second try")]
        wait_until(lambda: is_gone(child), 30)

        assert ctsieve("detect scans -o on-dask --scheduler", file).status == 0
        request.getfixturevalue("read")
        assert ctsieve("detect scans -o here").status == 0
        assert Path("on-dask/findings.csv").read_bytes() == Path("here/findings.csv").read_bytes()

        done, _, _ = in_background(tmp_path / "second")
        logging.getLogger("distributed").addHandler(caplog.handler)  # it does not propagate
        request.addfinalizer(lambda: logging.getLogger("distributed").removeHandler(caplog.handler))
        scheduler.terminate()
        with pytest.raises(CtsieveError, match="lost the Dask scheduler"):
            done.result()
        assert not [record for record in caplog.records if record.name.startswith("distributed")]


def test_a_scheduler_that_is_not_there_is_named(monkeypatch, tmp_path):
    monkeypatch.setattr("ctsieve.workers.cluster.CONNECT_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        for scheduler in (f"tcp://127.0.0.1:{deaf.getsockname()[1]}", str(tmp_path / "no"), ""):
            with pytest.raises(InputError, match="no Dask scheduler answers"):
                list(map_jobs(os.fspath, ["job"], scheduler=scheduler))


@pytest.mark.parametrize(
    ("gib", "on_gpu", "expected"), [(64, False, 3), (6, False, 2), (4, False, 1), (64, True, 1)]
)
def test_unasked_there_is_a_worker_for_each_core_that_has_room(monkeypatch, gib, on_gpu, expected):
    monkeypatch.setenv("CTSIEVE_THREADS", "3")
    monkeypatch.setattr(local, "memory_bytes", lambda: gib << 30)
    with closing(open_workers(None)) as pool:
        if on_gpu:
            pool.share_device()
        results = {result for _, result in pool.map(jobs.threads_and_pid, range(3))}
    assert [threads for threads, _ in results] == [str(3 // expected)] * expected


def test_the_first_worker_stays_and_takes_all_threads_for_a_single_job(monkeypatch):
    monkeypatch.setenv("CTSIEVE_THREADS", "2")
    with closing(open_workers(None)) as pool:
        _, pid = pool.start(jobs.threads_and_pid, 0)()
        assert list(pool.map(jobs.threads_and_pid, [0])) == [(0, ("2", pid))]


def test_memory_is_known_where_there_is_no_sysconf(monkeypatch):
    monkeypatch.undo()
    monkeypatch.delattr(os, "sysconf", raising=False)
    monkeypatch.setattr(local, "memory_limit_bytes", lambda: None)
    assert local.memory_bytes() == psutil.virtual_memory().total


def test_workers_find_a_scheduler_that_has_come_back(tmp_path):
    with dask_cluster(tmp_path, 1) as (file, _, _):
        pool = open_workers(scheduler=file)
        waiting = pool.start(jobs.hang_the_first_time, tmp_path / "note")
    with closing(pool):
        with pytest.raises(CtsieveError, match="lost the Dask scheduler"):
            waiting()
        Path(file).unlink()
        with dask_cluster(tmp_path, 1):
            assert pool.start(jobs.square_or_trouble, 3)() == 9
