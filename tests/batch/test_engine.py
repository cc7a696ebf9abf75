import os
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from ctsieve import CtsieveError, Engine, InputError, load_model, report
from ctsieve.batch.detect import propose, run_scans
from ctsieve.batch.model_cache import cached_model
from tests.batch import jobs
from tests.batch.processes import is_gone, wait_until


def test_threads_share_one_warm_worker_for_scans_runs_and_reports(nodules, model, caplog):
    def whole(name):
        summary = run_scans([Path(f"scans/{name}.nii")], Path(f"run-{name}"), engine=engine)
        return summary, report(f"run-{name}", f"report-{name}", engine=engine)

    with Engine(model, device="cpu", workers=1) as engine, ThreadPoolExecutor(4) as threads:
        engine.warm_up()
        pid, _ = engine.workers.start(jobs.loaded_models, None)()
        runs = threads.map(whole, "ab")
        singles = threads.map(engine.examine, ["scans/a.nii", "scans/b.nii"])
        for name, findings, (summary, reported) in zip("ab", singles, runs, strict=True):
            expected = load_model(model).detect(f"scans/{name}.nii")
            assert len(expected) and np.array_equal(findings.centres_mm, expected.centres_mm)
            assert findings.outlines.keys() == expected.outlines.keys()
            assert findings.seconds.keys() == {"read", *expected.seconds}
            in_run = summary.outcomes[name].result.findings
            assert np.array_equal(in_run.probabilities, expected.probabilities)
            assert [row["seriesuid"] for row in reported.exams] == [name] and not reported.problems
        assert propose([Path("scans")], Path("marks.csv"), engine=engine).keys() == {"a", "b"}
        Path("scans/b.nii").write_bytes(b"no scan")
        with pytest.raises(CtsieveError, match=r"b\.nii"):
            engine.examine("scans/b.nii")
        assert engine.workers.start(jobs.loaded_models, None)() == (pid, 1)

        os.kill(pid, signal.SIGTERM)
        wait_until(lambda: is_gone(pid))
        assert len(engine.examine("scans/a.nii"))


def test_closing_ends_the_workers_and_tells_all_who_wait(tmp_path):
    with Engine(workers=1) as engine, ThreadPoolExecutor() as threads:
        notes = [tmp_path / name for name in "abc"]
        running = threads.submit(list, engine.workers.map(jobs.hang_the_first_time, notes))
        wait_until(notes[0].exists)
        queued = engine.workers.start(len, "job")
        engine.close()
        for wait in (running.result, queued, engine.warm_up):
            with pytest.raises(CtsieveError, match="closed"):
                wait()
        assert is_gone(int(notes[0].read_text().split()[0]))


def test_a_long_run_leaves_room_for_others_and_can_be_dropped(tmp_path):
    folders = [tmp_path / str(n) for n in range(20)]
    with Engine(workers=1) as engine:
        with closing(engine.workers.map(os.mkdir, folders)) as run:
            next(run)
            assert len(engine.workers.start(os.listdir, tmp_path)()) == 3
        assert len(engine.workers.start(os.listdir, tmp_path)()) == 3


def test_a_model_stays_loaded_until_its_files_change(model, tmp_path):
    folder = shutil.copytree(model, tmp_path / "model")
    first = cached_model(folder, "cpu")
    assert cached_model(folder, "cpu") is first
    (folder / "experts.onnx").write_bytes(b"damaged")
    with pytest.raises(InputError):
        cached_model(folder, "cpu")
