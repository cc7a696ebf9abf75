"""`check` gives the same on many threads as on one."""

import logging
import shutil
import threading

import pytest

from ctsieve.datasets.checks import inspection
from ctsieve.datasets.checks.inspection import CheckOptions, inspect
from tests.small_datasets import HEADER, NODULE, lung, save_text, save_volume


@pytest.fixture
def luna16(tmp_path):
    """Scan 1 is cut short, 2 and 3 have the same voxels, and 4's lesion lies outside it."""
    folder = tmp_path / "luna"
    for n, level in enumerate([0, 1, 2, 2, 4, 5]):
        save_volume(lung(NODULE, level=level), folder / f"subset{n // 3}/1.{n}.mhd")
    (folder / "subset0/1.1.raw").write_bytes(b"cut")
    rows = (f"1.{n},12,9,{900 if n == 4 else 120},10" for n in range(6))
    save_text(folder / "annotations.csv", HEADER, *rows)
    return folder


def test_the_order_is_the_data_sets_though_the_first_scan_ends_last(luna16, monkeypatch, caplog):
    read, verdict, fitted = CheckOptions.read, inspection.dataset_verdict, []
    last_is_read = threading.Event()

    def first_waits(options, source):
        assert source.id != "1.0" or last_is_read.wait(30)
        if source.id == "1.5":
            last_is_read.set()
        return read(options, source)

    def outcome(threads):
        caplog.clear()
        monkeypatch.setattr(inspection, "fitting_count", lambda: threads)
        found = inspect(luna16, CheckOptions(luna16.parent))
        return found, found.sheet.read_bytes(), caplog.messages

    caplog.set_level(logging.INFO, "ctsieve")
    monkeypatch.setattr(inspection, "MOST_FITS", 2)
    monkeypatch.setattr(inspection, "fit_of", lambda case, scan: case.id)
    monkeypatch.setattr(
        inspection, "dataset_verdict", lambda cases, fits: fitted.append(fits) or verdict(cases, [])
    )
    alone = outcome(1)
    monkeypatch.setattr(CheckOptions, "read", first_waits)

    assert outcome(2) == alone
    assert fitted == [["1.0", "1.2"]] * 2
    assert [scan.id for scan in alone[0].scans] == ["1.0", "1.2", "1.3", "1.4", "1.5"]
    text = " ".join(problem.text for problem in alone[0].problems)
    assert all(words in text for words in ("1.1.", "1.4", "the same voxels"))


def test_the_scans_of_a_compressed_tar_are_read_by_one_thread(luna16, tmp_path, monkeypatch):
    read, threads = CheckOptions.read, []
    monkeypatch.setattr(inspection, "fitting_count", lambda: 3)
    monkeypatch.setattr(
        CheckOptions, "read", lambda *given: threads.append(threading.get_ident()) or read(*given)
    )
    shutil.make_archive(tmp_path / "scans", "gztar", luna16 / "subset1")
    assert len(inspect(tmp_path / "scans.tar.gz", CheckOptions()).scans) == 3
    assert threads == [threading.get_ident()] * 3
