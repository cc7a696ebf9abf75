"""Hundreds of scans: workers, faulty scans, what a resume reads, mining and more steps."""

import os
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

import ctsieve
from ctsieve import Dataset, InputError, load_recipe
from ctsieve.datasets.layouts import write_dataset
from ctsieve.store.arrays import load_arrays
from ctsieve.training import workers
from ctsieve.training.data import keys, preparation
from ctsieve.training.data.cache import open_stored, store_scan
from ctsieve.training.data.preparation import Preparation, ScanStore, prepare_all
from ctsieve.training.extending import folder_for
from ctsieve.training.proposer.batches import CropSampler
from ctsieve.training.proposer.mining import ROUNDS_PER_TURN, rows_to_mine
from ctsieve.training.workers import JobRunner
from tests.batch.processes import dask_cluster
from tests.training.lesion_sets import QUICK, ball_case, ball_crop

BRIEF = QUICK | {"cross_fit": False, "proposer_steps": 6, "steps": 4}
RECIPE = load_recipe(**BRIEF)


@pytest.fixture(autouse=True)
def candidates_at_once(monkeypatch):
    monkeypatch.setattr("ctsieve.networks.proposer.RARE_LOGIT", -2)


def written(folder, count):
    write_dataset(folder, [ball_case(n) for n in range(count)])
    return ctsieve.read_dataset(folder).cases


def prepared(cases, folder):
    jobs = [Preparation(case, ScanStore(folder), RECIPE, False) for case in cases]
    return prepare_all(jobs, JobRunner())


def weights(model):
    return [load_arrays(model.path / f"{name}.npz") for name in ("proposer", "experts")]


def test_workers_and_dask_give_the_model_of_one_process(tmp_path, monkeypatch):
    monkeypatch.setattr("ctsieve.training.proposer.fit.FEW_SCANS", 0)
    monkeypatch.setenv("CTSIEVE_THREADS", "1")
    monkeypatch.chdir(tmp_path)
    written(tmp_path / "data", 4)
    crops, done = [ball_crop(tmp_path, "donor")], []
    results = JobRunner.results

    def noting(runner, function, jobs):
        done.append((function.__name__, runner._pool is not None))
        return results(runner, function, jobs)

    def train(name, **where):
        settings = BRIEF | {"blended_copies": 2, "lesions_per_copy": 2, "mass_share": 0}
        return ctsieve.train("data", output=name, settings=settings, crops=crops, **where)

    alone = train("alone", workers=1)
    monkeypatch.setattr(JobRunner, "results", noting)
    with dask_cluster(tmp_path, 1) as (scheduler, *_):
        others = [train("local", workers=2), train("dask", scheduler=scheduler)]
    assert set(done) == {(name, True) for name in ("store_copy", "false_peaks", "candidates_of")}
    for other in others:
        np.testing.assert_equal(weights(other), weights(alone))
        assert other.card.operating_points == alone.card.operating_points


class Numbered(int):
    name = "a number"


def process_of(job):
    return int(job), os.getpid()


def test_long_work_moves_to_workers_and_keeps_its_order(monkeypatch):
    monkeypatch.setenv("CTSIEVE_THREADS", "2")
    jobs = [Numbered(n) for n in range(20)]
    with closing(JobRunner(None)) as runner:
        assert set(runner.results(process_of, jobs)) == {(n, os.getpid()) for n in range(20)}
        for name in ("TRIAL_SECONDS", "WORTH_SECONDS"):
            monkeypatch.setattr(workers, name, -1)
        numbers, processes = zip(*runner.results(process_of, jobs), strict=True)
    assert numbers == tuple(range(20))
    assert [each == os.getpid() for each in processes] == [True] + [False] * 19


def test_a_faulty_scan_among_many_is_named_and_left_out(tmp_path, caplog):
    written(tmp_path / "data", 10)
    (broken,) = (tmp_path / "data").rglob("scan-3.*")
    broken.write_bytes(broken.read_bytes()[:900])
    card = ctsieve.train(tmp_path / "data", output=tmp_path / "model", settings=BRIEF).card
    assert card.trained_on.scans == 9
    assert "1 unreadable or doubtful scan(s) were left out of training." in card.notes
    assert "scan-3 is left out" in caplog.text and "scan-3" not in card.model_dump_json()


def misplaced(case):
    return replace(case, lesions=replace(case.lesions, centres_mm=case.lesions.centres_mm + 900))


def test_more_than_a_tenth_stop_the_training_however_many_sub_volumes_are_sound(tmp_path):
    cases = [ball_case(n) for n in range(10)]
    assert len(prepared([misplaced(cases[0]), *cases[1:]], tmp_path)) == 9
    cubes = [replace(cases[5], id=f"cube-{n}", sub_volume=True) for n in range(30)]
    with pytest.raises(InputError, match="2 faulty scans among 10"):
        prepared([*map(misplaced, cases[:2]), *cases[2:], *cubes], tmp_path)
    with pytest.raises(InputError, match="scan-0"):
        prepared([misplaced(cases[0]), *cases[1:9]], tmp_path)


@pytest.mark.skipif(os.name != "posix", reason="needs the time of a file's last change")
def test_a_resume_reads_only_the_scans_that_have_changed(tmp_path, monkeypatch):
    cases, read = written(tmp_path / "data", 2), []
    monkeypatch.setattr(keys, "SETTLED_NS", 0)
    before = prepared(cases, tmp_path)
    for module, name in ((keys, "files_key"), (preparation, "as_scan")):
        real = getattr(module, name)
        monkeypatch.setattr(module, name, lambda x, f=real, n=name: read.append(n) or f(x))
    assert prepared(cases, tmp_path) == before and not read

    # Neither the size nor the time of writing gives this change away.
    path = cases[0].source.path
    content, state = bytearray(path.read_bytes()), path.stat()
    content[4] ^= 1  # a field of the header that nothing reads
    path.write_bytes(content)
    os.utime(path, ns=(state.st_atime_ns, state.st_mtime_ns))
    after = prepared(cases, tmp_path)
    assert read == ["files_key", "as_scan"]
    assert [after[case.id] == before[case.id] for case in cases] == [False, True]
    with pytest.raises(InputError, match="scan-1"):  # new marks are checked anew
        prepared([misplaced(cases[1])], tmp_path)


def test_files_that_were_just_written_are_not_trusted_by_their_times(tmp_path):
    (case,) = written(tmp_path / "data", 1)
    case.source.path.touch()
    keys.scan_key(case, tmp_path / "notes")
    assert not (tmp_path / "notes").exists()


@pytest.mark.parametrize("count", [1, 7, 90])
def test_mining_comes_to_every_scan_however_many_there_are(tmp_path, count):
    case = ball_case(0)
    store_scan(case.source, tmp_path / "scan", RECIPE)
    cases = [replace(case, id=f"scan-{n}") for n in range(count)]
    sampler = CropSampler([open_stored(c, tmp_path / "scan", part=0) for c in cases], RECIPE, 0)
    rounds = [rows_to_mine(sampler, 10, number) for number in range(3, 3 + ROUNDS_PER_TURN)]
    assert {row for rows in rounds for row in rows} == set(range(count))


def test_more_steps_go_on_from_a_finished_training_and_fewer_start_again(tmp_path, caplog):
    def train(name, **steps):
        caplog.clear()
        dataset = Dataset(tuple(ball_case(n) for n in range(3)))
        options = {"settings": BRIEF | steps, "work": tmp_path / "work"}
        with caplog.at_level("INFO", "ctsieve"):
            card = ctsieve.train(dataset, output=tmp_path / name, **options).card
        assert any(line.startswith("Expect about 1 minute") for line in caplog.messages)
        resumed = [line for line in caplog.messages if "going on" in line]
        return card.training["proposer_steps"], card.training["expert_steps"], resumed

    assert train("first") == (6, 4, [])
    resumed = ["proposer, all: going on from step 6", "experts: going on from step 4"]
    assert train("longer", proposer_steps=12, steps=9) == (12, 9, resumed)
    assert train("shorter", proposer_steps=12, steps=3) == (12, 3, [])


def test_the_longest_shorter_training_is_extended_and_only_if_asked(tmp_path):
    for steps in ((5, 10), (5, 20), (9, 30), (5, 90), (5, "epochs")):
        (folder_for(tmp_path, steps, extends=False) / "network.npz").write_text(str(steps))
    assert (folder_for(tmp_path, (6, 40), extends=True) / "network.npz").read_text() == "(5, 20)"
    assert not any(folder_for(tmp_path, (6, 50), extends=False).iterdir())
    assert not any(folder_for(tmp_path, (7, 10), extends=True).iterdir())
