from hashlib import sha256
from pathlib import Path
from shutil import make_archive

import nibabel
import numpy as np

from ctsieve import Scan, read_scan
from ctsieve.io.sources.storage import File, digests_noted
from tests.dicom_files import write_series


def test_reading_a_scan_gives_the_digest_of_each_of_its_files(tmp_path, monkeypatch):
    monkeypatch.setenv("CTSIEVE_THREADS", "2")
    hu = np.random.default_rng(0).integers(-1024, 200, (4, 128, 128))
    scan = Scan.from_array(hu, np.eye(4)[[2, 1, 0, 3]])
    folder, volume = write_series(scan, tmp_path / "ct"), tmp_path / "ct.nii.gz"
    nibabel.save(nibabel.Nifti1Image(scan.hu, np.eye(4)), volume)
    archives = [Path(make_archive(tmp_path / "packed", kind, folder)) for kind in ("zip", "tar")]
    with digests_noted() as digests:
        for path in (folder, volume, *archives):
            assert np.array_equal(read_scan(path).hu.sum(), scan.hu.sum())
    files = [*folder.iterdir(), volume, *archives]
    assert digests == {str(file): sha256(file.read_bytes()).hexdigest() for file in files}


def test_a_file_that_was_read_in_part_or_out_of_order_has_no_digest(tmp_path):
    (path := tmp_path / "file").write_bytes(bytes(1 << 20))
    with digests_noted() as digests:
        File.at(path).head(100)
        with File.at(path).open() as stream:
            stream.seek(1 << 19)
            assert len(stream.read()) == 1 << 19
    assert not digests
