"""Scans in tars and in archives inside archives, and the limits on those."""

import gzip
import io
import shutil
import tarfile
import zipfile

import pytest

from ctsieve import find_scans, read_scan
from ctsieve.io.scans import identity_of, source_files
from ctsieve.io.sources import limits
from tests.dicom_files import write_series
from tests.small_scans import assert_same, small_scan, write_volume

SERIES, VOLUME = small_scan(1, id="series"), small_scan(2, id="volume")
SUFFIXES = {"zip": ".zip", "tar": ".tar", "gztar": ".tgz", "bztar": ".tar.bz2", "xztar": ".tar.xz"}


def packed(tmp_path, *forms, named=True):
    """A series and a volume, packed in each of the forms in turn. Gives the outermost file."""
    folder = write_series(SERIES, tmp_path / "0/Doe").parent
    write_volume(VOLUME, folder / "volume.mhd")
    for depth, form in enumerate(forms, 1):
        made = shutil.make_archive(str(tmp_path / "packing"), form, folder)
        folder = tmp_path / str(depth)
        folder.mkdir()
        path = folder / f"Doe{SUFFIXES[form] * named}"
        shutil.move(made, path)
    return path


def reasons(path):
    found = find_scans(path)
    assert not found.sources
    assert not any("Doe" in each.id + each.reason for each in found.failed)
    return " ".join(each.reason for each in found.failed)


@pytest.mark.parametrize(
    "forms", [*SUFFIXES, "zip zip", "gztar zip", "zip gztar", "zip tar", "tar xztar zip"]
)
def test_archives_are_examined(forms, tmp_path):
    path = packed(tmp_path, *forms.split())
    found = find_scans(path.parent)
    assert found.failed == found.skipped == ()
    assert find_scans(path).sources == found.sources
    volume, series = found.sources
    assert_same(read_scan(series), SERIES)
    assert_same(read_scan(volume), VOLUME)
    assert source_files(series) == source_files(volume) == [path]
    assert identity_of(series).patient_id == "PHANTOM"


def test_archives_without_a_suffix_are_known_by_their_content(tmp_path):
    assert len(find_scans(packed(tmp_path, "zip", "tar", named=False).parent).sources) == 2


def test_threads_do_not_mix_up_the_files_of_a_tar(tmp_path, monkeypatch):
    monkeypatch.setenv("CTSIEVE_THREADS", "4")
    _, series = find_scans(packed(tmp_path, "tar")).sources
    for _ in range(10):
        assert_same(read_scan(series), SERIES)


def test_a_tar_that_was_packed_again_is_read_again(tmp_path):
    path = packed(tmp_path, "gztar")
    assert_same(read_scan(path, series="volume"), VOLUME)
    with tarfile.open(path, "w:gz") as archive:
        archive.add(write_volume(SERIES, tmp_path / "volume.mha"), "volume.mha")
    assert_same(read_scan(path), SERIES)


@pytest.mark.parametrize("form", ["tar", "gztar", "xztar"])
def test_a_cut_tar_fails_wherever_it_is_cut(form, tmp_path):
    path = packed(tmp_path, form)
    with tarfile.open(path) as archive:
        start = archive.getmembers()[9].offset
    whole = path.read_bytes()
    for size in (start, start + 100, start + 2000) if form == "tar" else (len(whole) // 2, -4):
        path.write_bytes(whole[:size])
        assert "truncated or damaged" in reasons(path)


def test_nesting_has_a_limit(tmp_path):
    assert "limit of 3 deep" in reasons(packed(tmp_path, "zip", "zip", "gztar", "zip"))


@pytest.mark.parametrize("forms", ["gztar", "zip zip"])
def test_unpacking_has_a_limit(forms, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", 20_000)
    assert "limit of 20,000 bytes" in reasons(packed(tmp_path, *forms.split()))


def test_inner_archives_share_one_limit_of_expansion(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "ZIP_EXPANSION_FROM_BYTES", 3 << 20)
    inner, zeros = io.BytesIO(), tarfile.TarInfo(".zeros")
    zeros.size = 1 << 20
    with tarfile.open(fileobj=inner, mode="w") as archive:
        archive.addfile(zeros, io.BytesIO(bytes(zeros.size)))
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for number in range(3):
            archive.writestr(f"{number}.tgz", gzip.compress(inner.getvalue()))
    (failed,) = find_scans(tmp_path).failed
    assert failed.path.name == "2.tgz" and "200 times its size" in failed.reason
