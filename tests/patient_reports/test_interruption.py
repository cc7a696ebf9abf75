"""However a report is interrupted, its folder shows no mixture of two, and loses nothing."""

import errno
import os
import shutil
from importlib import import_module
from pathlib import Path

import pytest

import ctsieve
from ctsieve.patient_reports import follow_up, work

report_module = import_module("ctsieve.patient_reports.report")


def shown(folder):
    files = {p.relative_to(folder).as_posix(): p for p in folder.rglob("*") if p.is_file()}
    return {
        name: path.read_bytes()
        for name, path in files.items()
        if not name.startswith("report-work/") and not path.name.startswith(".")
    }


@pytest.fixture(scope="module")
def other(run, tmp_path_factory):
    """A report by another guideline, and its workers' answers."""
    folder, answers = tmp_path_factory.mktemp("bts"), {}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            report_module,
            "report_patient",
            lambda job: answers.setdefault(job.patient.id, work.report_patient(job)),
        )
        ctsieve.report(run, folder, guideline="bts")
    return shown(folder), answers


@pytest.fixture
def new(other, monkeypatch):
    """The files of the other report, whose answers now cost no time."""
    monkeypatch.setattr(report_module, "report_patient", lambda job: other[1][job.patient.id])
    return other[0]


@pytest.mark.parametrize("error", [KeyboardInterrupt, ConnectionError])
def test_the_earlier_report_stays_whole_until_every_patient_is_done(
    run, copy, new, monkeypatch, error
):
    old, real, asked = shown(copy), report_module._answers, []

    def answers(engine, workers, scheduler, jobs):
        asked.append(len(jobs))
        for number, answer in enumerate(real(engine, workers, scheduler, jobs)):
            if number == 2:
                raise error
            yield answer

    monkeypatch.setattr(report_module, "_answers", answers)
    with pytest.raises(error):
        ctsieve.report(run, copy, guideline="bts")
    assert shown(copy) == old

    ctsieve.report(run, copy, guideline="bts")
    assert shown(copy) == new and asked == [3, 1]
    assert not list(copy.glob("report-work/pending/*"))


def test_a_kill_at_any_moment_leaves_no_mixture_and_loses_neither_report(
    run, copy, new, tmp_path, monkeypatch
):
    (copy / "patients/notes.txt").write_bytes(b"mine")
    old, new, moments = shown(copy), new | {"patients/notes.txt": b"mine"}, []

    def after_a_copy(function):
        def change(*arguments, **options):
            moments.append(shutil.copytree(copy, tmp_path / f"killed-{len(moments)}"))
            return function(*arguments, **options)

        return change

    with monkeypatch.context() as patch:
        for name in ("rename", "replace", "unlink"):
            patch.setattr(os, name, after_a_copy(getattr(os, name)))
        ctsieve.report(run, copy, guideline="bts")

    torn = [folder for folder in moments if shown(folder) not in (old, new)]
    assert len(torn) > 10
    for files in map(shown, torn):
        assert files.items() <= old.items() or files.items() <= new.items()
        assert "index.html" not in files and "patients/notes.txt" in files

    monkeypatch.setattr(report_module, "report_patient", work.report_patient)
    monkeypatch.setattr(follow_up, "follow", lambda *_: pytest.fail("a patient is done again"))
    for number, folder in enumerate(torn[::3]):
        options, expected = [({"guideline": "bts"}, new), ({"dicom_sr": True}, old)][number % 2]
        assert ctsieve.report(run, folder, **options).problems == ()
        assert shown(folder) == expected


def test_a_full_disk_leaves_the_earlier_report_whole(run, copy, new, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    old = shown(copy)
    monkeypatch.setattr(report_module, "methods_text", full)
    with pytest.raises(OSError, match="No space"):
        ctsieve.report(run, copy, guideline="bts")
    assert shown(copy) == old


def test_a_table_that_a_spreadsheet_holds_leaves_the_earlier_report_whole(
    run, copy, new, monkeypatch
):
    def unless_held(function):
        def change(*paths, **options):
            if copy / "exams.csv" in map(Path, paths):
                raise PermissionError(errno.EACCES, "The file is in use")
            return function(*paths, **options)

        return change

    old = shown(copy)
    for name in ("rename", "replace", "unlink"):
        monkeypatch.setattr(os, name, unless_held(getattr(os, name)))
    with pytest.raises(PermissionError):
        ctsieve.report(run, copy, guideline="bts")
    assert shown(copy) == old


def test_an_interrupted_report_takes_no_name_from_the_user(run, new, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(report_module, "_answers", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            ctsieve.report(run, tmp_path, guideline="bts")
    (tmp_path / "patients.csv").write_text("mine")
    with pytest.raises(ctsieve.InputError, match="no ctsieve report in this folder wrote it"):
        ctsieve.report(run, tmp_path, guideline="bts")
