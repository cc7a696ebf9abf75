"""Crops and masks of a tilted and a prone scan, as other libraries and `train` read them."""

import csv
import json

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from nibabel.affines import apply_affine, from_matvec
from PIL import Image
from typer.testing import CliRunner

import ctsieve
from ctsieve.batch.export import export_run
from ctsieve.cli.main import app
from ctsieve.datasets.crops import crops_of
from tests.batch import builders
from tests.dicom_files import write_series
from tests.exports.exports import voxels_mm
from tests.small_scans import reoriented, tilted

TO_LPS = np.diag([-1.0, -1, 1, 1])


def command(*words):
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)


def rows_of(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("crops")
    affine = from_matvec(np.eye(3) * builders.SPACING_MM, builders.ORIGIN_MM)
    chest = builders.make_chest().hu
    scans = {name: ctsieve.Scan.from_array(chest, affine, id=name) for name in ("prone", "tilted")}
    write_series(reoriented(scans["prone"], (0, 1, 2), (1, 2)), folder / "in/prone")
    write_series(tilted(scans["tilted"], 15), folder / "in/tilted")
    model = builders.write_model(folder / "model")
    result = command("detect", folder / "in", "-o", folder / "run", "--model", model)
    assert f"{folder / 'in/prone'}: 1 flagged finding" in result.stdout
    return ctsieve.open_run(folder / "run")


def by_nibabel(path):
    image = nibabel.load(str(path).replace(".nrrd", ".nii.gz"))
    return np.asarray(image.dataobj), TO_LPS @ image.affine


def by_simpleitk(path):
    image = sitk.ReadImage(path)
    matrix = np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()
    return sitk.GetArrayFromImage(image).T, from_matvec(matrix, image.GetOrigin())


def by_monai(path):
    image = pytest.importorskip("monai").transforms.LoadImage()(path)
    return image.numpy(), TO_LPS @ image.affine.numpy()


def by_torchio(path):
    image = pytest.importorskip("torchio").ScalarImage(path)
    return image.data[0].numpy(), TO_LPS @ image.affine


@pytest.fixture(scope="module")
def tables(run):
    output = run.folder.parent / "both"
    assert command("export", run.folder, "--to", "crops", "-o", output).exit_code == 0
    assert command("export", run.folder, "--to", "mask", "--with-ct", "-o", output).exit_code == 0
    return output


@pytest.mark.parametrize("table", ["crops.csv", "labels.csv"])
@pytest.mark.parametrize("read", [by_nibabel, by_simpleitk, by_monai, by_torchio])
def test_each_library_finds_the_nodule_under_its_mask_and_at_its_place(run, tables, table, read):
    rows = rows_of(tables / table)
    assert len(rows) == 2
    for row in rows:
        (hu, affine), (labels, mask_affine) = (read(tables / row[n]) for n in ("image", "mask"))
        inside = labels == int(row.get("label", 1))
        np.testing.assert_allclose(affine, mask_affine)
        centre_mm = apply_affine(affine, np.argwhere(inside)).mean(axis=0)
        outline = run.findings(row["seriesuid"]).outlines[int(row["finding"]) - 1]
        assert centre_mm == pytest.approx(voxels_mm(outline).mean(axis=0), abs=0.2)
        volume_mm3 = inside.sum() * abs(np.linalg.det(affine))
        assert volume_mm3 == pytest.approx(float(row["volume_mm3"]), rel=0.05)
        assert hu[inside].mean() > -250


def test_a_finding_gives_in_one_call_what_is_exported(run, tables):
    finding, row = next(run.flagged()), rows_of(tables / "crops.csv")[0]
    np.testing.assert_array_equal(finding.crop().hu.T, by_nibabel(tables / row["image"])[0])
    np.testing.assert_array_equal(finding.mask().T, by_nibabel(tables / row["mask"])[0])
    assert finding.crop(32, 0.5).hu.shape == finding.mask(32, 0.5).shape == (64, 64, 64)
    assert str(finding.values["mass_mg"]) == row["mass_mg"]
    assert finding._repr_png_().startswith(b"\x89PNG")


def test_a_lesion_that_the_crop_cuts_short_is_noted(run, tmp_path, caplog):
    list(export_run(run.folder, to="crops", output=tmp_path, size_mm=6))
    assert rows_of(tmp_path / "crops.csv")[0]["crop_note"] == "the lesion is larger than the crop"
    assert "larger --size-mm" in caplog.text


@pytest.mark.parametrize(
    "options", [{"size_mm": 1e6}, {"size_mm": np.nan}, {"spacing_mm": 0}, {"with_ct": True}]
)
def test_options_that_make_no_sense_are_refused_before_any_work(run, tmp_path, options):
    with pytest.raises(ctsieve.InputError):
        export_run(run.folder, to="crops", output=tmp_path, **options)


def test_an_edited_table_or_mask_is_not_replaced(run, tmp_path):
    for _ in range(2):
        first, _ = export_run(run.folder, to="crops", output=tmp_path)
        assert not first.error
    nibabel.save(nibabel.Nifti1Image(np.ones((2, 2, 2), np.uint8), np.eye(4)), first.paths[1])
    refused, _ = export_run(run.folder, to="crops", output=tmp_path)
    assert "another program" in refused.error
    (tmp_path / "crops.csv").write_text("my labels")
    with pytest.raises(ctsieve.InputError, match=r"crops\.csv"):
        export_run(run.folder, to="crops", output=tmp_path)


def test_verdicts_make_a_data_set_in_which_unjudged_findings_are_excluded(run, tmp_path):
    first, second = run.scan_ids
    found_mm = {name: run.findings(name).centres_mm[0] for name in run.scan_ids}
    added_mm = found_mm[first] + (0, 0, 20)
    lines = ["seriesuid,coordX,coordY,coordZ,diameter_mm,verdict,added"]
    rows = [(first, *added_mm, 6, "accept", 1), (second, *found_mm[second], "", "reject", "")]
    (tmp_path / "v.csv").write_text("\n".join(lines + [",".join(map(str, r)) for r in rows]))
    output = tmp_path / "out"
    list(export_run(run.folder, to="crops", output=output))
    list(export_run(run.folder, to="crops", output=output, verdicts=tmp_path / "v.csv"))
    assert [row["verdict"] for row in rows_of(output / "crops.csv")] == ["", "accept"]
    assert len(list((output / "masks").iterdir())) == 2
    lesion, healthy = ctsieve.read_dataset(output).cases
    np.testing.assert_allclose(lesion.lesions.centres_mm, [added_mm], atol=0.01)
    np.testing.assert_allclose(lesion.excluded.centres_mm[0], found_mm[first], atol=0.01)
    np.testing.assert_allclose(healthy.rejected.centres_mm, [found_mm[second]], atol=0.01)
    assert (len(healthy.lesions), healthy.cut_from, crops_of(output)) == (0, second, {})
    list(export_run(run.folder, to="crops", output=output))
    assert [path.name for path in output.glob("*.csv")] == ["crops.csv"]


def test_a_run_records_its_lungs(run):
    stored = json.loads((run.folder / "run.json").read_text())["scans"][0]["lungs"]
    assert run.to_pandas("scans")["left_lung_ml"][0] == stored["left_lung_ml"] > 100


@pytest.mark.parametrize(("suffix", "opening"), [("pdf", b"%PDF"), ("svg", b"<?xml")])
def test_a_figure_takes_its_format_from_its_name(run, tmp_path, suffix, opening):
    path = tmp_path / f"figure.{suffix}"
    command("figure", run.folder, "--scan", run.scan_ids[0], "--finding", 1, "-o", path)
    assert path.read_bytes().startswith(opening)


def test_a_figure_takes_a_scan_by_its_path_and_shows_the_outline_in_three_planes(run, tmp_path):
    scan, path = run.folder.parent / "in/tilted", tmp_path / "figure.png"
    command("figure", run.folder, "--scan", scan, "-o", path)
    line = (np.array(Image.open(path))[..., :3] == (255, 196, 0)).all(axis=-1)
    assert all(third.any() for third in np.array_split(line, 3, axis=1))
    for words, problem in [(["--scan", scan, "--finding", 999], "no finding"), ([], "--scan")]:
        with pytest.raises(ctsieve.InputError, match=problem):
            command("figure", run.folder, *words, "-o", path)
