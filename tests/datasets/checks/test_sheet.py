import numpy as np
from PIL import Image

from ctsieve import read_scan
from ctsieve.datasets.checks.sheet import PANEL, lesion_tile, write_sheet
from tests.small_datasets import NODULE, lung, save_volume


def test_the_ring_holds_the_lesion_on_the_side_labelled_left(tmp_path):
    scan = read_scan(save_volume(lung(NODULE), tmp_path / "a.nii"))
    pixels = np.array(lesion_tile(scan, np.array(NODULE), 10.0)).astype(int)[30:PANEL, :PANEL]
    ring = np.argwhere(pixels[..., 0] - pixels[..., 2] > 200).mean(axis=0)
    nodule = np.argwhere(pixels[..., 2] > 120).mean(axis=0)
    np.testing.assert_allclose(ring, nodule, atol=1.5)
    assert ring[1] > 0.6 * PANEL


def test_a_sheet_replaces_only_an_earlier_sheet(tmp_path):
    tile = Image.new("RGB", (8, 8), "red")
    tile.save(tmp_path / "set-lesions.png")
    names = [write_sheet([tile], tmp_path, "set").name for _ in range(2)]
    assert names == ["set-lesions-2.png"] * 2
    with Image.open(tmp_path / "set-lesions.png") as kept:
        assert kept.size == (8, 8)
