import zipfile

import numpy as np
import pytest
from PIL import Image

from ctsieve import InputError
from ctsieve.datasets.patches import read_patches


@pytest.fixture
def table(tmp_path):
    grey = np.zeros((20, 30), np.uint8)
    grey[10, 17] = 255
    Image.fromarray(grey).save(tmp_path / "a.png")
    path = tmp_path / "patches.csv"
    path.write_text("patient_id,class,pixel_spacing_mm,image\n007,1,0.5,a.png\n")
    return path


@pytest.mark.parametrize("zipped", [False, True])
def test_a_patch_is_centred_on_its_candidate_in_hu(table, zipped):
    if zipped:
        with zipfile.ZipFile(table.with_suffix(".zip"), "w") as archive:
            archive.write(table.with_name("a.png"), "a.png")
        table.with_name("a.png").unlink()
    (patch,) = read_patches(table)
    assert (patch.patient_id, patch.is_lesion) == ("007", True)
    assert patch.scan.sample([[1, 0, 0], [0, 0, 0]]).tolist() == [400, -1000]


def test_a_missing_image_is_named_with_its_row(table):
    table.with_name("a.png").unlink()
    with pytest.raises(InputError, match="row 2, column image"):
        read_patches(table)
