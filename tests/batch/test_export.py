"""`ctsieve export` on a run of one DICOM and one NIfTI scan."""

import json
import shutil

import nibabel
import numpy as np
import pytest
from nibabel.affines import apply_affine, from_matvec
from typer.testing import CliRunner

from ctsieve import Scan
from ctsieve.batch.export import export_run, file_stems
from ctsieve.batch.run import open_run
from ctsieve.cli.main import app
from tests.batch import builders
from tests.dicom_files import make_uid, write_series
from tests.exports.dicom.readers import report_by_dcmqi, segments_by_dcmqi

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
    for to in ("dicom-sr", "dicom-seg", "dicom-seg", "dicom-sc"):
        result = ctsieve("export", run, "--to", to, "-o", tmp_path)
        assert result.exit_code == 1
        assert result.output.count("error:") == 1
        assert "volume.nii: this scan is not DICOM" in result.output
    files = [f"{UID}.{kind}.dcm" for kind in ("sc-001", "sc-002", "seg", "sr")]
    assert sorted(path.name for path in tmp_path.iterdir()) == files
    (points_mm,) = segments_by_dcmqi(tmp_path / f"{UID}.seg.dcm")
    assert points_mm.mean(axis=0) == pytest.approx(NODULE_MM, abs=1)
    (group,) = report_by_dcmqi(tmp_path / f"{UID}.sr.dcm")["Measurements"]
    assert group["Finding"]["CodeMeaning"] == "Nodule"
    assert group["Laterality"]["CodeMeaning"] == "Left"


def mask_centre_mm(path, label):
    image = nibabel.load(path)
    indices = np.argwhere(np.asarray(image.dataobj) == label)
    return apply_affine(image.affine, indices).mean(axis=0) * (-1, -1, 1)


def test_masks_mark_the_nodule_and_spare_the_users_file(run, tmp_path):
    for _ in range(2):
        assert ctsieve("export", run, "--to", "mask", "-o", tmp_path).exit_code == 0
    for name in (UID, "volume"):
        centre_mm = mask_centre_mm(tmp_path / f"{name}.mask.nii.gz", 1)
        assert centre_mm == pytest.approx(NODULE_MM, abs=1)
    theirs = tmp_path / "volume.mask.nii.gz"
    nibabel.save(nibabel.Nifti1Image(np.ones((2, 2, 2), np.uint8), np.eye(4)), theirs)
    assert ctsieve("export", run, "--to", "mask", "-o", tmp_path).exit_code == 1
    assert nibabel.load(theirs).shape == (2, 2, 2)


def test_verdicts_decide_what_every_format_holds(run, tmp_path):
    found_mm, added_mm = open_run(run).findings(UID).centres_mm[0], NODULE_MM + np.array([0, 0, 30])
    rows = [(*found_mm, "", "reject", ""), (*added_mm, 9, "accept", 1)]
    lines = ["seriesuid,coordX,coordY,coordZ,diameter_mm,verdict,added"]
    lines += [",".join(map(str, (UID, *row))) for row in rows]
    (tmp_path / "verdicts.csv").write_text("\n".join(lines))
    for to in ("slicer", "mask", "dicom-sr", "dicom-seg"):
        ctsieve("export", run, "--to", to, "-o", tmp_path, "--verdicts", tmp_path / "verdicts.csv")
    number = len(open_run(run).findings(UID)) + 1
    (point,) = json.loads((tmp_path / f"{UID}.mrk.json").read_text())["markups"][0]["controlPoints"]
    assert point["position"] == pytest.approx(added_mm)
    assert point["description"] == "9.0 mm, added by a reader"
    mask = tmp_path / f"{UID}.mask.nii.gz"
    assert np.unique(nibabel.load(mask).dataobj).tolist() == [0, number]
    assert mask_centre_mm(mask, number) == pytest.approx(added_mm, abs=1.5)
    (points_mm,) = segments_by_dcmqi(tmp_path / f"{UID}.seg.dcm")
    assert points_mm.mean(axis=0) == pytest.approx(added_mm, abs=1.5)
    report = report_by_dcmqi(tmp_path / f"{UID}.sr.dcm")
    (group,) = report["Measurements"]
    assert group["TrackingIdentifier"] == f"Finding {number}"
    quantities = [each["quantity"]["CodeMeaning"] for each in group["measurementItems"]]
    assert quantities == ["Number", "Diameter"]
    assert "reviewed" in report["SeriesDescription"]
    unjudged_mm = mask_centre_mm(tmp_path / "volume.mask.nii.gz", 1)
    assert unjudged_mm == pytest.approx(NODULE_MM, abs=1)


def test_a_scan_that_failed_in_the_run_is_named_and_fails_the_export(run, tmp_path):
    (tmp_path / "cut.nii").write_bytes((run.parent / "in/volume.nii").read_bytes()[:9000])
    scans, again = (run.parent / "in/volume.nii", tmp_path / "cut.nii"), tmp_path / "run"
    assert ctsieve("detect", *scans, "-o", again, "--model", run.parent / "model").exit_code == 1
    result = ctsieve("export", again, "--to", "slicer", "-o", tmp_path / "out")
    assert result.exit_code == 1
    assert "cut failed in the run" in result.output and "cut.nii" in result.output
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["volume.mrk.json"]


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


@pytest.mark.parametrize("to", ["mask", "crops"])
def test_an_interrupted_export_leaves_no_earlier_table_beside_its_files(run, tmp_path, to):
    list(export_run(run, to=to, output=tmp_path))
    names, (table,) = sorted(tmp_path.rglob("*")), tmp_path.glob("*.csv")
    text = table.read_bytes()

    next(export_run(run, to=to, output=tmp_path))
    assert not table.exists()

    list(export_run(run, to=to, output=tmp_path))
    assert sorted(tmp_path.rglob("*")) == names and table.read_bytes() == text


def test_an_export_that_reaches_no_scan_keeps_the_earlier_table(run, tmp_path):
    list(export_run(run, to="mask", output=tmp_path / "out"))
    before = {path: path.read_bytes() for path in (tmp_path / "out").iterdir()}
    index = shutil.copytree(run, tmp_path / "run") / "ctsieve-work/index.json"
    index.write_text(index.read_text().replace(json.dumps(str(run.parent))[:-1], '"/unmounted'))

    assert all(
        each.error for each in export_run(tmp_path / "run", to="mask", output=tmp_path / "out")
    )
    assert {path: path.read_bytes() for path in (tmp_path / "out").iterdir()} == before
