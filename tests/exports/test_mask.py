"""Masks are read back by nibabel and SimpleITK, and compared with the source as those read it."""

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from nibabel.affines import apply_affine
from scipy.spatial import KDTree

from ctsieve import find_scans, read_scan
from ctsieve.exports.mask import ct_volume, label_volume, read_grid
from ctsieve.exports.volumes import is_our_volume, is_sheared
from ctsieve.exports.volumes import write_volume as write_labels
from tests.exports.dicom.readers import labelled_mm
from tests.exports.exports import FORMS, findings_in, voxels_mm, write_form
from tests.small_scans import reoriented, small_scan, tilted, write_volume


def written(source, folder, findings=None):
    findings = findings or findings_in(read_scan(source))
    grid = read_grid(find_scans(source).sources[0])
    paths = [folder / "m.nii.gz", folder / ("m.nrrd" if is_sheared(grid.affine) else "m.nii.gz")]
    for path in paths:
        write_labels(path, label_volume(findings, grid), grid.affine, is_limited=False)
    return findings, *paths


def check_masks(findings, nifti, for_itk):
    image = nibabel.load(nifti)
    labels = np.asarray(image.dataobj)
    assert np.unique(labels).tolist() == [0, 1, 2]
    for row in (0, 1):
        by_nibabel = apply_affine(image.affine, np.argwhere(labels == row + 1)) * (-1, -1, 1)
        voxels = voxels_mm(findings.outlines[row])
        for points in (by_nibabel, labelled_mm(sitk.ReadImage(for_itk), row + 1)):
            assert len(points) == len(voxels)
            assert KDTree(voxels).query(points)[0].max() < 0.01


def geometry(image):
    return [*image.GetSize(), *image.GetOrigin(), *image.GetSpacing(), *image.GetDirection()]


@pytest.mark.parametrize("form", FORMS)
def test_the_mask_of_a_series_holds_exactly_the_outlines(form, tmp_path):
    source = write_form(form, tmp_path / "ct")
    findings, nifti, for_itk = written(source, tmp_path)
    check_masks(findings, nifti, for_itk)
    assert (for_itk != nifti) == ("tilted" in form)
    if form in ("axial", "oblong pixels", "prone feet first", "coronal", "sagittal"):
        series = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(source))
        assert geometry(sitk.ReadImage(nifti)) == pytest.approx(geometry(series), abs=1e-4)


@pytest.mark.parametrize("form", FORMS)
def test_the_ct_on_a_masks_grid_has_each_voxel_at_its_place(form, tmp_path):
    source = write_form(form, tmp_path / "ct")
    scan, grid = read_scan(source), read_grid(find_scans(source).sources[0])
    points_mm = apply_affine(grid.affine, np.moveaxis(np.indices(grid.sizes), 0, -1))
    np.testing.assert_allclose(ct_volume(scan, grid), scan.sample(points_mm), atol=0.5)


@pytest.mark.parametrize("suffix", [".nii.gz", ".mhd", ".nrrd"])
@pytest.mark.parametrize("turn", [((0, 1, 2), (1,)), ((1, 2, 0), (0, 2))])
def test_the_mask_of_a_volume_has_that_files_axes(suffix, turn, tmp_path):
    source = write_volume(reoriented(small_scan(), *turn), tmp_path / f"ct{suffix}")
    findings, nifti, _ = written(source, tmp_path)
    check_masks(findings, nifti, nifti)
    expected = geometry(sitk.ReadImage(source))
    assert geometry(sitk.ReadImage(nifti)) == pytest.approx(expected, abs=1e-4)
    if suffix == ".nii.gz":
        np.testing.assert_array_equal(nibabel.load(nifti).affine, nibabel.load(source).affine)


def test_itk_refuses_a_sheared_nifti_mask_and_does_not_misplace_it(tmp_path):
    findings, nifti, for_itk = written(
        write_volume(tilted(small_scan(), 20), tmp_path / "ct.mha"), tmp_path
    )
    check_masks(findings, nifti, for_itk)
    with pytest.raises(RuntimeError, match="orthonormal"):
        sitk.ReadImage(nifti)


def test_a_finding_without_an_outline_inside_another_keeps_one_voxel(tmp_path):
    source = write_volume(small_scan(), tmp_path / "ct.nii")
    findings = findings_in(small_scan(), shares=[(0.5, 0.5, 0.5)] * 2)
    del findings.outlines[1]
    labels = np.asarray(nibabel.load(written(source, tmp_path, findings)[1]).dataobj)
    assert np.argwhere(labels == 2).tolist() == [[18, 16, 8]]
    assert (labels > 0).sum() == findings.outlines[0].mask.sum()


def test_a_mask_that_was_corrected_is_no_longer_ours(tmp_path):
    _, nifti, for_itk = written(write_form("tilted", tmp_path / "ct"), tmp_path)
    assert is_our_volume(nifti) and is_our_volume(for_itk)
    image = nibabel.load(nifti)
    labels = np.asarray(image.dataobj).copy()
    labels[0, 0, 0] = 1
    nibabel.save(nibabel.Nifti1Image(labels, image.affine, image.header), nifti)
    for_itk.write_text("notes")
    assert not is_our_volume(nifti) and not is_our_volume(for_itk)
