"""Every voxel keeps its place in the patient, whatever the grid and the format."""

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from ctsieve import InputError, Scan, read_scan
from tests.dicom_files import enhanced, save, write_series
from tests.small_scans import assert_same, reoriented, small_scan, tilted, write_volume

HU = small_scan(shape=(5, 6, 7)).hu
INDICES = np.stack(np.indices(HU.shape), axis=-1)


def triples(low, high):
    return st.tuples(*[st.floats(low, high)] * 3)


@st.composite
def grids(draw, max_tilt=30):
    """A scan that is not yet turned: any rotation, handedness, spacing, origin and gantry tilt."""
    upright = Scan(HU, np.diag([*draw(triples(0.3, 5)), 1])[[2, 1, 0, 3]])
    affine = tilted(upright, draw(st.floats(-max_tilt, max_tilt))).affine
    turn = Rotation.from_euler("xyz", draw(triples(-180, 180)), degrees=True).as_matrix()
    affine[:3, :3] = turn @ affine[:3, :3] * (draw(st.sampled_from([-1, 1])), 1, 1)
    affine[:3, 3] = draw(triples(-500, 500))
    return Scan(HU, affine)


def assert_in_place(scan, grid):
    points_mm = INDICES @ grid.affine[:3, :3].T + grid.affine[:3, 3]
    index = np.rint(scan.to_index(points_mm)).astype(int)
    np.testing.assert_allclose(scan.to_mm(index), points_mm, atol=0.005)
    np.testing.assert_array_equal(scan.hu[*np.moveaxis(index, -1, 0)], grid.hu)


@given(grids())
def test_turning_moves_no_voxel(grid):
    scan = Scan.from_array(grid.hu, grid.affine)
    assert_in_place(scan, grid)
    np.testing.assert_allclose(scan.sample(grid.to_mm(INDICES)), grid.hu, atol=1e-6)
    assert (np.diag(scan.affine[2::-1]) >= 0).all()


@given(st.permutations(range(3)), st.sets(st.integers(0, 2)))
def test_every_axis_order_gives_the_same_scan(order, flips):
    other = reoriented(small_scan(), order, sorted(flips))
    assert_same(Scan.from_array(other.hu, other.affine), small_scan())


@settings(max_examples=25)
@given(grid=grids(), order=st.none() | st.permutations(range(len(HU))))
def test_dicom_round_trip(tmp_path_factory, grid, order):
    folder = tmp_path_factory.mktemp("dicom")
    path = write_series(grid, folder) if order is None else save([enhanced(grid, order)], folder)
    assert_in_place(read_scan(path), grid)


@given(grid=grids(), with_qform=st.booleans())
def test_nibabel_round_trip(tmp_path_factory, grid, with_qform):
    path = tmp_path_factory.mktemp("nifti") / "a.nii"
    image = nib.Nifti1Image(grid.hu, np.diag([-1, -1, 1, 1]) @ grid.affine)
    image.set_qform(image.affine, code=int(with_qform), update_affine=False)
    nib.save(image, path)
    scan = read_scan(path)
    assert_in_place(scan, grid)
    np.testing.assert_allclose(scan.file_affine, grid.affine, atol=1e-3)


@given(grid=grids(max_tilt=0), suffix=st.sampled_from([".mha", ".mhd", ".nrrd", ".nii"]))
def test_simpleitk_round_trip(tmp_path_factory, grid, suffix):
    path = write_volume(grid, tmp_path_factory.mktemp("itk") / f"a{suffix}")
    assert_in_place(read_scan(path), grid)
    assert_in_place(Scan.from_simpleitk(sitk.ReadImage(path)), grid)


def test_dicom_voxel_indices_are_those_of_simpleitk(tmp_path):
    write_series(reoriented(small_scan(), (1, 0, 2), (0, 1)), tmp_path)
    image = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(tmp_path)))
    point_mm = (read_scan(tmp_path).file_affine @ (3, 4, 5, 1))[:3]
    assert point_mm == pytest.approx(image.TransformIndexToPhysicalPoint((3, 4, 5)))


def test_outside_the_scan_is_air():
    scan = small_scan()
    points_mm = scan.to_mm([(-0.6, 5, 30), (-0.4, 5, 30), (0.5, 5, 30)])
    assert scan.contains(points_mm).tolist() == [False, True, True]
    expected = [-1024, scan.hu[0, 5, 30], scan.hu[:2, 5, 30].mean()]
    assert scan.sample(points_mm) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("hu", "affine", "cause"),
    [
        (HU[0], np.eye(4), "3D array"),
        (HU * np.nan, np.eye(4), "not finite"),
        (HU, np.eye(3), r"\(4, 4\)"),
        (HU, small_scan().affine.T, "transposed"),
        (HU, np.diag([1, 1, 0, 1]), "millimetres"),
    ],
)
def test_arrays_that_cannot_be_a_scan_are_refused(hu, affine, cause):
    with pytest.raises(InputError, match=cause):
        Scan.from_array(hu, affine)
