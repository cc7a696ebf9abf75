import math
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count
from pathlib import Path

import pytest

from ctsieve.batch import dispatch
from ctsieve.core.errors import CtsieveError, InputError
from ctsieve.workers import deadlines
from ctsieve.workers.attempts import WorkerLost
from ctsieve.workers.executor import map_jobs, open_workers
from tests.batch import jobs
from tests.batch.builders import statuses, write_chest
from tests.batch.processes import dask_cluster, is_gone, wait_until

needs_signals = pytest.mark.skipif(not hasattr(signal, "SIGSTOP"), reason="needs SIGSTOP")


@pytest.fixture(autouse=True)
def short_deadline(monkeypatch):
    monkeypatch.setenv(deadlines.VARIABLE, "2")


def seconds_until_missed(monkeypatch, cpu_share, limit, threads=1, patience=60):
    """On a made-up clock, for a worker that gets a share of one core. It gives up after a day."""
    checks = count()
    deadline = deadlines.Deadline(0, threads, patience)
    monkeypatch.setattr(deadlines, "_cpu_seconds", lambda _: round(now * cpu_share, 2))
    deadline.limit_cpu(limit)
    while (now := (next(checks) + 1) * deadline.interval) < 86_400:
        if deadline.missed():
            return now
    return math.inf


@pytest.mark.parametrize(
    ("asked", "expected"),
    [
        ({"cpu_share": 0, "limit": math.inf}, 60),
        ({"cpu_share": 0.001, "limit": math.inf}, math.inf),
        ({"cpu_share": 1, "limit": 300}, 300),
        ({"cpu_share": 8, "limit": 300, "threads": 8}, 300),
        ({"cpu_share": 0.1, "limit": 300}, 3000),
        ({"cpu_share": 0.001, "limit": 300}, 6000),
        ({"cpu_share": 1, "limit": 300, "patience": 180}, 900),
    ],
    ids=["stopped", "training", "spinning", "threads", "loaded", "polling", "patient"],
)
def test_a_deadline_counts_work_and_not_the_clock(monkeypatch, asked, expected):
    assert seconds_until_missed(monkeypatch, **asked) == pytest.approx(expected, abs=40)


@pytest.mark.parametrize("value", ["0", "-1", "soon", "nan", "inf"])
def test_a_deadline_that_is_no_time_is_refused(monkeypatch, value):
    monkeypatch.setenv(deadlines.VARIABLE, value)
    with pytest.raises(InputError, match=deadlines.VARIABLE):
        open_workers()


def test_a_job_may_outlast_the_deadline_while_it_works_but_not_pass_its_limit(caplog):
    slow, endless = (2.5, None), (3600, 0.01)
    with closing(open_workers(1)) as pool:
        results = dict(pool.map(jobs.spin, [slow, endless], str))
    assert results[slow] == "done"
    assert isinstance(results[endless], WorkerLost) and "was not done" in str(results[endless])
    assert [str(endless) in message for message in caplog.messages] == [True]


@needs_signals
def test_a_stopped_worker_costs_no_result_and_a_hang_only_its_scan(nodules, ctsieve, monkeypatch):
    write_chest(Path("scans/c.nii"), 2)
    with monkeypatch.context() as patch:
        patch.setattr(dispatch, "examine", jobs.examine_after_a_stop)
        ran = ctsieve("detect scans -o out --workers 2")
    assert statuses(Path("out")) == {"a": "ok", "b": "failed", "c": "ok"}
    assert sorted(line for line in ran.err.splitlines() if line.startswith("warning")) == [
        f"warning: {name}: the worker process did nothing for 2 s. Trying once more."
        for name in "ab"
    ]
    assert len(ran.errors) == 1 and "b.nii: the worker process did nothing for 6 s" in ran.errors[0]
    assert is_gone(int(Path("stopped").read_text()))
    assert ctsieve("detect scans/a.nii scans/c.nii -o calm --workers 1").status == 0
    assert Path("calm/findings.csv").read_bytes() == Path("out/findings.csv").read_bytes()


@needs_signals
def test_an_idle_worker_that_was_stopped_cannot_block_a_large_request():
    with closing(open_workers(1)) as pool:
        _, pid = pool.start(jobs.threads_and_pid, None)()
        os.kill(pid, signal.SIGSTOP)
        assert pool.start(len, bytes(1 << 22))() == 1 << 22
        assert is_gone(pid)


@needs_signals
def test_on_dask_nothing_that_is_stopped_blocks_for_ever(tmp_path, monkeypatch, caplog):
    with dask_cluster(tmp_path, 2) as (file, scheduler, _), ThreadPoolExecutor() as side:

        def run(function, note):
            ((_, result),) = map_jobs(function, [note], scheduler=file, name=lambda job: job.name)
            return result

        assert run(jobs.stop_the_first_time, tmp_path / "child") == "second try"
        assert "child: the worker process did nothing for 2 s" in caplog.text

        monkeypatch.setattr("ctsieve.workers.cluster.LEAST_PATIENCE", 0)
        monkeypatch.setenv(deadlines.VARIABLE, "5")
        done = side.submit(run, jobs.hang_the_first_time, note := tmp_path / "worker")
        wait_until(note.exists)
        os.kill(int(note.read_text().split()[1]), signal.SIGSTOP)
        assert done.result() == "second try"
        assert "worker: the Dask worker" in caplog.text

        done = side.submit(run, jobs.hang_the_first_time, note := tmp_path / "scheduler")
        wait_until(note.exists)
        scheduler.send_signal(signal.SIGSTOP)
        with pytest.raises(CtsieveError, match="lost the Dask scheduler"):
            done.result()
