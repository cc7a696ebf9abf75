"""`ctsieve export` on a run of one DICOM and one NIfTI scan."""

import json
import shutil

import highdicom as hd
import numpy as np
import pytest
from nibabel.affines import from_matvec
from typer.testing import CliRunner

from ctsieve import Scan
from ctsieve.batch.export import file_stems
from ctsieve.cli.main import app
from tests.batch import builders
from tests.dicom_files import make_uid, write_series

UID = make_uid("chest", "series")
NODULE_MM = builders.make_chest().nodule_mm


def ctsieve(*words):
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    affine = from_matvec(np.eye(3) * builders.SPACING_MM, builders.ORIGIN_MM)
    write_series(Scan.from_array(builders.make_chest().hu, affine, id="chest"), folder / "in/ct")
    builders.write_chest(folder / "in/volume.nii")
    model = builders.write_model(folder / "model")
    assert ctsieve("detect", folder / "in", "-o", folder / "run", "--model", model).exit_code == 0
    return folder / "run"


def test_markups_mark_the_nodule_and_spare_an_edited_list(run, tmp_path):
    for _ in range(2):
        assert ctsieve("export", run, "--to", "slicer", "-o", tmp_path).exit_code == 0
    for name in (UID, "volume"):
        document = json.loads((tmp_path / f"{name}.mrk.json").read_text())
        (point,) = document["markups"][0]["controlPoints"]
        assert point["position"] == pytest.approx(NODULE_MM, abs=1)
    edited = json.dumps({"markups": document["markups"]})
    (tmp_path / "volume.mrk.json").write_text(edited)
    result = ctsieve("export", run, "--to", "slicer", "-o", tmp_path)
    assert result.exit_code == 1
    assert "another folder" in result.output
    assert (tmp_path / "volume.mrk.json").read_text() == edited


def test_dicom_is_written_for_the_dicom_scan_alone(run, tmp_path):
    for to in ("dicom-sr", "dicom-seg", "dicom-seg"):
        result = ctsieve("export", run, "--to", to, "-o", tmp_path)
        assert result.exit_code == 1
        assert result.output.count("error:") == 1
        assert "volume.nii: this scan is not DICOM" in result.output
    assert sorted(path.name for path in tmp_path.iterdir()) == [f"{UID}.seg.dcm", f"{UID}.sr.dcm"]
    volume = hd.seg.segread(tmp_path / f"{UID}.seg.dcm").get_volume(combine_segments=True)
    centre_mm = volume.map_indices_to_reference(np.argwhere(volume.array)).mean(axis=0)
    assert centre_mm == pytest.approx(NODULE_MM, abs=1)
    report = hd.sr.srread(tmp_path / f"{UID}.sr.dcm")
    (group,) = report.content.get_planar_roi_measurement_groups()
    assert group.finding_type.meaning == "Nodule"
    assert group.finding_sites[0].laterality.meaning == "Left"


def test_a_dicom_file_of_the_users_is_not_replaced(run, tmp_path):
    theirs = shutil.copy(run.parent / "in/ct/0000.dcm", tmp_path / f"{UID}.sr.dcm")
    assert (
        "is not an export of" in ctsieve("export", run, "--to", "dicom-sr", "-o", tmp_path).output
    )
    assert theirs.read_bytes() == (run.parent / "in/ct/0000.dcm").read_bytes()


def test_a_changed_scan_is_refused(run, tmp_path):
    path = run.parent / "in/ct/0000.dcm"
    kept = shutil.copy(path, tmp_path)
    path.write_bytes(path.read_bytes()[:-1] + b"\1")
    result = ctsieve("export", run, "--to", "dicom-sr", "-o", tmp_path / "out")
    shutil.copy(kept, path)
    assert "has changed since the run" in result.output
    assert not (tmp_path / "out").exists()


def test_file_names_are_safe_and_distinct():
    ids = ["1.2.3", "José 1", "../a", "a/b", "a_b", "CT", "ct", "x" * 300, "x" * 301]
    stems = file_stems(ids)
    assert stems[:2] == ids[:2]
    assert len({stem.lower() for stem in stems}) == len(ids)
    assert all("/" not in stem and stem[0] != "." and len(stem) < 200 for stem in stems)
