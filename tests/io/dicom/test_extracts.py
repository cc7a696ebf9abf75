import pickle
import subprocess
import sys

import numpy as np
import pytest

from ctsieve import Scan, find_scans, read_scan
from ctsieve.io.dicom import extracts, header
from tests.dicom_files import write_series

HU = np.random.default_rng(0).integers(-1024, 200, (6, 16, 16))
AFFINE = np.diag([2, 0.7, 0.7, 1])[[2, 1, 0, 3]]
SCAN = Scan.from_array(HU, AFFINE)


def test_finding_and_reading_parse_each_header_once(tmp_path, monkeypatch):
    folder = write_series(SCAN, tmp_path / "ct", SeriesDescription="Thorax für 李")
    parsed, parse = [], header._parse
    monkeypatch.setattr(header, "_parse", lambda *given: parsed.append(1) or parse(*given))
    scan = read_scan(folder)
    assert len(parsed) == len(HU)
    assert np.array_equal(scan.hu, HU) and np.allclose(scan.affine, AFFINE)
    assert scan.description == "Thorax für 李"


def test_a_file_that_changed_after_the_search_is_read_as_it_is_now(tmp_path):
    with extracts.kept():
        (source,) = find_scans(write_series(SCAN, tmp_path / "ct")).sources
        moved = AFFINE + np.eye(4, k=3) * 5
        write_series(Scan.from_array(HU, moved), tmp_path / "ct")
        assert np.allclose(read_scan(source).affine, moved)


def test_another_process_reads_from_extracts_without_pydicom(tmp_path):
    with extracts.kept() as noted:
        (source,) = find_scans(write_series(SCAN, tmp_path / "ct")).sources
    script = (
        "import pickle, sys, ctsieve; from ctsieve.io.dicom.extracts import kept\n"
        "sys.modules['pydicom'] = None; source, noted = pickle.load(sys.stdin.buffer)\n"
        "with kept(noted): print(ctsieve.read_scan(source).hu.sum())"
    )
    given = pickle.dumps((source, noted))
    assert int(subprocess.check_output([sys.executable, "-c", script], input=given)) == HU.sum()


def test_an_attribute_that_was_not_extracted_never_passes_for_an_absent_one():
    with pytest.raises(KeyError):
        header.text(header.Extract(Rows=None), "Manufacturer")
