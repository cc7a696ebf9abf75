"""No patient of a tar is lost in silence."""

import gzip
import io
import tarfile

import pytest

from ctsieve import find_scans, read_scan
from tests.dicom_files import write_series
from tests.small_scans import assert_same, small_scan

SCANS = [small_scan(number, id=f"scan-{number}") for number in range(3)]


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return [write_series(scan, tmp_path_factory.mktemp("series")) for scan in SCANS]


def tar_of(*folders):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for folder in folders:
            archive.add(folder, folder.name)
    return packed.getvalue()


def found_in(tmp_path, data, packed=False):
    path = tmp_path / ("a.tgz" if packed else "a.tar")
    path.write_bytes(gzip.compress(data, 1) if packed else data)
    return find_scans(path)


@pytest.mark.parametrize("packed", [False, True])
def test_tars_that_were_joined_give_all_their_scans(tmp_path, folders, packed):
    found = found_in(tmp_path, b"".join(map(tar_of, folders)), packed)
    assert found.failed == ()
    for source, scan in zip(sorted(found.sources, key=lambda s: s.members), SCANS, strict=True):
        assert_same(read_scan(source), scan)


@pytest.mark.parametrize("is_hole", [False, True])
def test_a_tar_with_zeros_in_place_of_a_patient_fails(tmp_path, folders, is_hole):
    data = bytearray(tar_of(*folders))
    with tarfile.open(fileobj=io.BytesIO(data)) as archive:
        start, end = (archive.getmember(folder.name).offset for folder in folders[1:])
    end = end if is_hole else len(data)
    data[start:end] = bytes(end - start)
    found = found_in(tmp_path, data)
    assert found.sources == ()
    assert "zeros fill a part of the tar" in found.failed[0].reason


@pytest.mark.parametrize("record", [512, 10240, 32768, 1 << 20])
def test_a_tar_may_be_padded_to_any_usual_record(tmp_path, folders, record):
    with tarfile.open(fileobj=io.BytesIO(data := tar_of(*folders))) as archive:
        archive.getmembers()
        data = data[: archive.offset + 1024]
    found = found_in(tmp_path, data + bytes(-len(data) % record))
    assert (len(found.sources), found.failed) == (3, ())


def test_relative_links_are_read_as_their_targets(tmp_path, folders):
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        for file in folders[0].iterdir():
            archive.add(file, f"./.objects/{file.name}")
            links = {f".next/{file.name}": "../.objects", f"patient/ct/{file.name}": "../../.next"}
            for name, folder in links.items():
                link = tarfile.TarInfo(name)
                link.type, link.linkname = tarfile.SYMTYPE, f"{folder}/{file.name}"
                archive.addfile(link)
    assert_same(read_scan(tmp_path / "a.tar"), SCANS[0])
