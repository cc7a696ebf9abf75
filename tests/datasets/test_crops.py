import numpy as np
import pytest

from ctsieve import InputError
from ctsieve.datasets.crops import read_crops
from tests.small_datasets import HEADER, NODULE, ball, lung, save_text, save_volume

MASK = ball(NODULE, 10).astype(np.uint8)


def one_crop(folder, hu, mask=MASK, centre="12,9,120", **mask_place):
    save_volume(hu, folder / "i.nii.gz")
    save_volume(mask, folder / "m.nii.gz", **mask_place)
    header = f"{HEADER},patient_id,image,mask,Split,Texture"
    row = f"a,{centre},10,007,i.nii.gz,m.nii.gz,TEST,5"
    return read_crops(save_text(folder / "crops.csv", header, row))[0]


def test_a_crop_without_air(tmp_path):
    crop = one_crop(tmp_path, np.where(MASK, 90, 40).astype(np.int16))
    assert (crop.patient_id, crop.split, crop.columns) == ("007", "test", {"texture": "5"})
    scan, mask = crop.load()
    assert set(scan.hu[mask]) == {90}
    np.testing.assert_allclose(scan.to_mm(np.argwhere(mask)).mean(axis=0), NODULE)


@pytest.mark.parametrize(
    ("hu", "cause"),
    [
        (lung(NODULE) + 1024, "intercept"),
        ((lung(NODULE) + 1000) / 1400, "normalised"),
        (((lung(NODULE) + 1000) / 1400 * 255).astype(np.uint8), "8 bits"),
    ],
)
def test_other_units_are_refused(tmp_path, hu, cause):
    with pytest.raises(InputError, match=f"not in Hounsfield units.*{cause}"):
        one_crop(tmp_path, hu).load()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"origin": (0, 0, 0)}, "not on the grid"),
        ({"mask": MASK * 0}, "is empty"),
        ({"centre": "12,9,500"}, "outside"),
    ],
)
def test_a_mask_or_centre_that_does_not_fit(tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        one_crop(tmp_path, lung(NODULE), **change).load()


def test_a_missing_file_names_its_row(tmp_path):
    one_crop(tmp_path, lung(NODULE))
    (tmp_path / "m.nii.gz").unlink()
    with pytest.raises(InputError, match="row 2, column mask"):
        read_crops(tmp_path / "crops.csv")


def test_real_masks_lie_on_their_rows(shared):
    crops = read_crops(shared / "data/nodules/nodules.csv")
    assert len(crops) == 805
    for crop in crops[::100]:
        scan, mask = crop.load()
        centroid = scan.to_mm(np.argwhere(mask)).mean(axis=0)
        assert np.linalg.norm(centroid - crop.centre_mm) < crop.diameter_mm / 2
