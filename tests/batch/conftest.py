import logging
import sys
from concurrent.futures import Future
from dataclasses import dataclass

import pytest

from ctsieve.batch import engine
from ctsieve.batch import examine as job
from ctsieve.cli.main import main
from ctsieve.workers.executor import Workers, map_jobs
from tests.batch.builders import write_chest, write_model


@dataclass(frozen=True)
class Ran:
    status: int
    out: str
    err: str

    @property
    def errors(self):
        return [line for line in self.err.splitlines() if line.startswith("error:")]


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("batch") / "model")


@pytest.fixture
def nodules(tmp_path, monkeypatch):
    """Scans a and b in the folder `scans` of the current folder. Gives their nodules' centres."""
    monkeypatch.chdir(tmp_path)
    return {name: write_chest(tmp_path / f"scans/{name}.nii", n) for n, name in enumerate("ab")}


@pytest.fixture
def ctsieve(model, monkeypatch, capsys):
    """Run a command line in this process, with the tiny model unless it names a first tier."""

    def run(line, *more):
        words = [*line.split(), *map(str, more)]
        if words[0] not in ("merge", "demo") and not {"--model", "--detector"} & set(words):
            words += ["--model", str(model)]
        log = logging.getLogger("ctsieve")
        level = log.level
        with monkeypatch.context() as patch, pytest.raises(SystemExit) as ended:
            patch.setattr(sys, "argv", ["ctsieve", *words])
            patch.setattr(log, "handlers", [])
            patch.setattr(log, "propagate", True)
            main()
        log.setLevel(level)
        return Ran(ended.value.code, *capsys.readouterr())

    return run


class _Deferred(Future):
    """A job that runs when its result is asked for."""

    def __init__(self, attempt):
        super().__init__()
        self.attempt = attempt
        self.set_result(None)

    def result(self):
        ((_, outcome),) = map_jobs(self.attempt.function, [self.attempt.job])
        return outcome


class _ThisProcess:
    backlog = 1

    def submit(self, attempt, together):
        return _Deferred(attempt)

    def share_device(self):
        pass

    def close(self):
        pass


@pytest.fixture
def read(monkeypatch):
    """Work in this process, which saves a second a command. Lists the scans that were read."""
    ids, read_scan = [], job.read_scan

    def noting(source, **options):
        ids.append(source.id)
        return read_scan(source, **options)

    monkeypatch.setattr(engine, "open_workers", lambda *_: Workers(_ThisProcess()))
    monkeypatch.setattr(job, "read_scan", noting)
    return ids
