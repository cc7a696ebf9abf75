"""Other libraries' images, as they are. MONAI's and TorchIO's are used where they are installed."""

from types import SimpleNamespace

import nibabel
import numpy as np
import pytest

from ctsieve import InputError, read_scan
from ctsieve.io.scans import as_scan
from tests.small_scans import assert_same, reoriented, small_scan, write_volume

SCAN = small_scan()
STORED = reoriented(SCAN, (1, 2, 0), (0,))
RAS = np.diag([-1.0, -1, 1, 1])


class MetaTensor(np.ndarray):
    """The attributes of MONAI's that tell where its voxels lie."""

    applied_operations = ()

    @classmethod
    def of(cls, values, affine, **meta):
        tensor = values.view(cls)
        tensor.affine, tensor.meta = affine, meta
        return tensor


@pytest.fixture
def path(tmp_path):
    return write_volume(STORED, tmp_path / "p01.nii.gz")


def test_a_loaded_nibabel_image_is_its_file(path):
    scan, filed = as_scan(nibabel.load(path)), read_scan(path)
    assert_same(scan, SCAN)
    point = SCAN.to_mm((3, 5, 7))
    assert (scan.id, scan.image_number_at(point)) == ("p01", filed.image_number_at(point))
    np.testing.assert_allclose(scan.file_affine, filed.file_affine)


@pytest.mark.parametrize("kind", [nibabel.Nifti1Image, nibabel.Nifti2Image, nibabel.MGHImage])
def test_a_nibabel_image_made_in_memory(kind):
    assert_same(as_scan(kind(STORED.hu[..., None].astype(np.float32), RAS @ STORED.affine)), SCAN)


def test_nibabels_units_scaling_and_edited_affine_count(tmp_path):
    image = nibabel.Nifti1Image(STORED.hu + 1024, np.diag([-1e-3, -1e-3, 1e-3, 1]) @ STORED.affine)
    image.header.set_xyzt_units("meter")
    image.header.set_slope_inter(1, -1024)
    image.to_filename(tmp_path / "a.nii")
    loaded = nibabel.load(tmp_path / "a.nii")
    assert_same(as_scan(loaded), SCAN)
    loaded.affine[2, 3] += 0.005
    assert as_scan(loaded).affine[2, 3] == pytest.approx(SCAN.affine[2, 3] + 5, abs=1e-3)


@pytest.mark.parametrize("kind", [nibabel.Nifti1Image, nibabel.AnalyzeImage])
def test_an_affine_that_nibabel_made_up_is_refused(kind, tmp_path):
    path = tmp_path / ("a.img" if kind is nibabel.AnalyzeImage else "a.nii")
    image = kind(STORED.hu, None)
    image.to_filename(path)
    for given in (image, nibabel.load(path)):
        with pytest.raises(InputError, match="no orientation"):
            as_scan(given)


@pytest.mark.parametrize("axes", [(), (0,), (0, 1), (3,)])
@pytest.mark.parametrize("space", ["RAS", "LPS"])
def test_a_metatensor_follows_its_space_with_any_channel_axis(space, axes):
    affine = RAS @ STORED.affine if space == "RAS" else STORED.affine
    assert_same(as_scan(MetaTensor.of(np.expand_dims(STORED.hu, axes), affine, space=space)), SCAN)


def test_a_torchio_image_is_ras():
    image = SimpleNamespace(data=STORED.hu[None], affine=RAS @ STORED.affine, num_channels=1)
    assert_same(as_scan(image), SCAN)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (MetaTensor.of(np.stack([SCAN.hu] * 2), SCAN.affine), "one channel"),
        (MetaTensor.of(SCAN.hu[:3, ..., None], SCAN.affine), "one channel"),
        (MetaTensor.of((SCAN.hu + 1000) / 1400, SCAN.affine), "not Hounsfield"),
        (MetaTensor.of(SCAN.hu, SCAN.affine, space="scanner-xyz"), "not RAS or LPS"),
        ({"image": SCAN.hu}, "pick the image"),
        ((SCAN.hu, {"affine": SCAN.affine}), "image_only"),
    ],
)
def test_what_is_not_one_ct_is_refused(given, cause):
    with pytest.raises(InputError, match=cause):
        as_scan(given)


@pytest.mark.filterwarnings("ignore")
def test_monai_itself(path, tmp_path):
    monai = pytest.importorskip("monai")
    load, reader = monai.transforms.LoadImage, monai.data.NrrdReader
    image = load(ensure_channel_first=True)(path)
    nrrd = write_volume(STORED, tmp_path / "a.nrrd")
    for given in (
        image,
        load()(path),
        monai.transforms.Orientation("ILA")(image),
        monai.data.list_data_collate([image]),
        load(reader=reader())(nrrd),
        load(reader=reader(affine_lps_to_ras=False))(nrrd),
    ):
        assert_same(as_scan(given), SCAN)
    assert as_scan(image).id == "p01"


@pytest.mark.filterwarnings("ignore")
def test_torchio_itself(path):
    torchio = pytest.importorskip("torchio")
    image = torchio.ScalarImage(path)
    for given in (image, torchio.ToCanonical()(image)):
        assert_same(as_scan(given), SCAN)
    with pytest.raises(InputError, match="pick the image"):
        as_scan(torchio.Subject(ct=image))
