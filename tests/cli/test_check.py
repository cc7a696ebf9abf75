import json
import shutil

import pytest
from typer.testing import CliRunner

from ctsieve.cli.main import app
from tests.small_datasets import save_text, two_scans


@pytest.fixture
def check(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *words: CliRunner().invoke(app, ["check", *map(str, words)])


def test_a_data_set_is_described_and_drawn(check, tmp_path):
    folder = two_scans(tmp_path / "set", lesions=["a,12,9,120,10", "a,-9,-26,110,"])
    save_text(folder / "candidates.csv", "seriesuid,x,y,z", "a,13,9,120", "b,0,0,110")
    result = check("set")
    assert result.exit_code == 0
    for text in ("2 of 2 patients", "10 to 20 mm: 1, unknown: 1", "1 of 2 (50.0%)", "LPS: 2"):
        assert text in result.stdout
    assert (tmp_path / "set-lesions.png").is_file()


def test_a_wrong_frame_fails_but_is_still_drawn(check, tmp_path):
    two_scans(tmp_path / "set", lesions=["a,-12,-9,120,10"])
    result = check("set", "-o", "sheets")
    assert result.exit_code == 1 and "--coordinates ras" in result.stderr
    assert (tmp_path / "sheets/set-lesions.png").is_file()
    assert check("set", "--coordinates", "ras").exit_code == 0


def test_a_copy_of_a_test_scan_is_found(check, tmp_path):
    folder = two_scans(tmp_path / "set", ",split", ",test", ",train")
    shutil.copy(folder / "a.nii", folder / "images/b.nii")
    result = check("set")
    assert result.exit_code == 1 and "the same voxels" in result.stderr
    assert check("set", "--tables-only").exit_code == 0


def test_one_bad_path_does_not_hide_the_others(check, tmp_path):
    two_scans(tmp_path / "set")
    result = check("absent", "set/a.nii", "--json")
    absent, found = json.loads(result.stdout)
    assert result.exit_code == 1 and "no such file" in absent["errors"][0]
    assert found["passed"]
    (scan,) = found["scans"]
    assert (scan["voxels"], scan["spacing_mm"]) == ([41, 41, 20], [1.5, 1.5, 2])


def test_real_tables_without_images(check, shared):
    result = check(shared / "data/lymph-node-points.zip", shared / "data/luna16")
    assert result.exit_code == 0
    assert all(text in result.stdout for text in ("176 of", "983", "8,270", "888 of 887"))
    assert "LIDC-IDRI-0332 is in two folds" in result.stderr
