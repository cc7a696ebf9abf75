import pytest

from ctsieve.datasets.files import named_paths
from tests.small_datasets import save_text


@pytest.mark.parametrize(
    "cell",
    [
        r"images\p1\ct.nii",
        r".\images\p1\ct.nii",
        r"Images\P1\CT.nii",
        r'"D:\My data\set\images\p1\ct.nii"',
        "D:/set/images/p1/ct.nii",
        r"\\server\share\set\images\p1\ct.nii",
    ],
)
def test_a_windows_path_finds_its_file(tmp_path, cell):
    wanted = save_text(tmp_path / "images/p1/ct.nii")
    save_text(tmp_path / "ct.nii")
    assert named_paths([cell], tmp_path)[0].samefile(wanted)


@pytest.mark.parametrize("cell", [r"images\p2\ct.nii", "/elsewhere/images/p1/ct.nii"])
def test_a_missing_file_is_not_taken_for_a_namesake(tmp_path, cell):
    save_text(tmp_path / "images/p1/ct.nii")
    assert not named_paths([cell], tmp_path)[0].exists()
