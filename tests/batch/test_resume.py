import errno
import os
import threading
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk

from ctsieve.batch import examine as job
from ctsieve.batch import writing as publish
from ctsieve.batch.run import open_run
from ctsieve.core.errors import InputError
from ctsieve.store.folders import locked
from tests.batch.builders import rows_of, statuses, write_chest, write_model
from tests.batch.processes import wait_until

pytestmark = pytest.mark.usefixtures("read", "nodules")


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def disk_full(*_, **__):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def test_the_same_command_reads_nothing_and_gives_the_same_files(ctsieve, read):
    first = ctsieve("detect scans -o scans/out")
    files = contents("scans/out")
    os.utime("scans/a.nii", (0, 0))
    again = ctsieve("detect scans -o scans/out")
    assert read == ["a", "b"]
    assert contents("scans/out") == files and again.out == first.out


def test_an_interrupted_run_continues(ctsieve, read, monkeypatch):
    read_scan = job.read_scan

    def interrupted(source, **options):
        if source.id == "b":
            raise KeyboardInterrupt
        return read_scan(source, **options)

    with monkeypatch.context() as patch:
        patch.setattr(job, "read_scan", interrupted)
        assert ctsieve("detect scans -o out").status != 0
    with pytest.raises(InputError, match="not finished"):
        open_run("out")
    assert ctsieve("detect scans -o out").status == 0
    assert read == ["a", "b"]
    ctsieve("detect scans -o unbroken")
    assert Path("out/findings.csv").read_bytes() == Path("unbroken/findings.csv").read_bytes()


@pytest.mark.parametrize(("name", "data"), [("s.nii", "s.nii"), ("s.mhd", "s.raw")])
def test_a_scan_changed_behind_the_same_size_and_time_is_done_again(ctsieve, nodules, name, data):
    sitk.WriteImage(sitk.ReadImage("scans/a.nii"), name)
    ctsieve(f"detect {name} -o out")
    sitk.WriteImage(sitk.ReadImage("scans/b.nii"), f"scans/{name}")
    before = Path(data).stat()
    Path(data).write_bytes(Path("scans", data).read_bytes())
    os.utime(data, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert Path(data).stat().st_size == before.st_size
    with pytest.raises(InputError, match="has changed since the run"):
        open_run("out").read_scan("s")
    ctsieve(f"detect {name} -o out")
    np.testing.assert_allclose(open_run("out").findings("s").centres_mm[0], nodules["b"], atol=0.01)
    assert len(list(Path("out").rglob("*.npz"))) == 1


def test_a_scan_that_breaks_loses_its_old_findings(ctsieve):
    ctsieve("detect scans -o out")
    Path("scans/a.nii").write_bytes(b"")
    assert ctsieve("detect scans -o out").status == 1
    assert {row["seriesuid"] for row in rows_of(Path("out/findings.csv"))} == {"b"}


def test_a_scan_that_changes_while_it_is_read_fails(ctsieve, monkeypatch):
    read_scan = job.read_scan

    def overtaken(source, **options):
        scan = read_scan(source, **options)
        write_chest(source.path, 2)
        return scan

    monkeypatch.setattr(job, "read_scan", overtaken)
    assert "changed while it was read" in ctsieve("detect scans/a.nii -o out").errors[0]


def test_another_model_option_or_build_is_done_again(ctsieve, read, monkeypatch):
    line = "detect scans/a.nii -o out --model own"
    write_model(Path("own"))
    ctsieve(line)
    Path("own").rename("old")
    write_model(Path("own"), intercept=-9)
    assert "nothing flagged" in ctsieve(line).out
    ctsieve(line, "--all-views")
    monkeypatch.setattr(job, "code_key", lambda: "another commit")
    ctsieve(line, "--all-views")
    assert read == ["a"] * 4


@pytest.mark.parametrize("pattern", ["*.npz", "*.review.json"])
def test_a_damaged_result_is_made_again(ctsieve, read, pattern):
    ctsieve("detect scans/a.nii -o out")
    findings = Path("out/findings.csv").read_bytes()
    os.truncate(next(Path("out").rglob(pattern)), 200)
    assert ctsieve("detect scans/a.nii -o out").status == 0
    assert read == ["a", "a"] and Path("out/findings.csv").read_bytes() == findings


@pytest.mark.parametrize(("home", "name"), [(np, "savez_compressed"), (publish, "write_report")])
def test_a_full_disk_leaves_the_earlier_run_whole(ctsieve, read, monkeypatch, home, name):
    ctsieve("detect scans/a.nii -o out")
    before = contents("out")
    with monkeypatch.context() as patch:
        patch.setattr(home, name, disk_full)
        ran = ctsieve("detect scans -o out")
    assert ran.status == 1 and len(ran.errors) == 1 and "No space left" in ran.errors[0]
    assert contents("out").items() >= before.items() and not list(Path("out").rglob(".*"))
    assert open_run("out").scan_ids == ("a",)
    assert ctsieve("detect scans -o out").status == 0 and read.count("a") == 1


def test_a_kill_at_any_moment_leaves_no_mixture_of_two_runs(ctsieve, read, monkeypatch):
    def shown():
        return {path.name: path.read_bytes() for path in Path("out").glob("[!.]*.*")}

    ctsieve("detect scans/a.nii -o out")
    old, moments, rename = shown(), [], os.replace
    monkeypatch.setattr(os, "replace", lambda *paths: moments.append(shown()) or rename(*paths))
    assert ctsieve("detect scans -o out").status == 0
    torn = [files for files in moments if files != old]
    assert torn
    for files in torn:
        assert files.items() <= old.items() or files.items() <= shown().items()
        assert "run.json" not in files


def test_a_second_run_waits_for_the_first(ctsieve, read, capsys):
    held, seen = threading.Event(), []

    def first_run():
        with locked(Path("out/ctsieve-work/lock"), "run"):
            held.set()
            wait_until(lambda: "Waiting for it" in capsys.readouterr().err, 30)
            seen.append(list(read))

    other = threading.Thread(target=first_run)
    other.start()
    held.wait()
    ctsieve("detect scans/a.nii -o out")
    other.join()
    assert seen == [[]] and statuses(Path("out")) == {"a": "ok"}
