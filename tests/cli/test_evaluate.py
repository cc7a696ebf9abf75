import json

import pytest
from PIL import Image
from typer.testing import CliRunner

from ctsieve import InputError, write_marks
from ctsieve.cli.main import app
from tests.evaluation.builders import RATES, cohort, slow_sensitivity
from tests.small_datasets import save_text

GOOD, TRUTH, IDS = cohort(1, skill=1.5)
POOR = cohort(2, skill=0.3)[0]
FILES = ["--annotations", "truth.csv", "--scans", "ids.txt", "--resamples", "50"]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, table in (("good", GOOD), ("$poor_^$", POOR), ("truth", TRUTH)):
        write_marks(table, f"{name}.csv")
    (tmp_path / "ids.txt").write_text("\n".join(IDS))


def run(*words):
    return CliRunner().invoke(app, [*words, *FILES], catch_exceptions=False).stdout


def test_json_is_all_that_is_printed():
    result = json.loads(run("evaluate", "good.csv", "--json"))
    assert result["fp_rates"] == list(RATES)
    assert result["sensitivity"] == pytest.approx(slow_sensitivity(GOOD, TRUTH, IDS))
    assert result["cpm_interval"][0] < result["cpm"] < result["cpm_interval"][1]


def test_the_text_leads_with_the_cpm_and_lists_the_misses():
    text = run("evaluate", "good.csv")
    assert text.startswith(f"CPM {slow_sensitivity(GOOD, TRUTH, IDS).mean():.3f} (95% interval")
    assert "Lesions that no mark reached" in text


def test_the_hit_radius_reaches_the_rule():
    assert json.loads(run("evaluate", "good.csv", "--json", "--hit-radius", "1"))["TP"] == 0


def test_compare_prints_both_tests_and_draws_any_name():
    text = run("compare", "good.csv", "$poor_^$.csv", "--fp-per-scan", "1", "--plot", "froc.png")
    assert "A - B  CPM +0." in text
    assert "At 1 false positives per scan" in text
    with Image.open("froc.png") as image:
        colours = {colour[:3] for _, colour in image.getcolors(1 << 24)}
    assert {(0x00, 0x72, 0xB2), (0xD5, 0x5E, 0x00)} <= colours


def test_curves_of_one_file_name_differ_by_folder_or_take_given_names(tmp_path):
    for folder, marks in (("a", GOOD), ("b", POOR), ("c", GOOD)):
        write_marks(marks, f"{folder}/marks.csv")
    words = ["compare", "a/marks.csv", "b/marks.csv", "--also", "c/marks.csv", "--plot", "f.svg"]
    assert json.loads(run(*words, "--json"))["also"][0]["cpm_difference"] == 0
    assert all(f"{name}/marks.csv (CPM" in (tmp_path / "f.svg").read_text() for name in "abc")
    names = ["Ours", "Theirs", "Again"]
    assert "Again" in run(*words, *(f"--name={name}" for name in names))
    assert all(f"{name} (CPM" in (tmp_path / "f.svg").read_text() for name in names)
    with pytest.raises(InputError, match="each of the 3"):
        run(*words, "--name", "Ours")


def test_a_plot_cannot_replace_a_table(tmp_path):
    before = (tmp_path / "truth.csv").read_bytes()
    with pytest.raises(InputError, match="must end in"):
        run("evaluate", "good.csv", "--plot", "truth.csv")
    assert (tmp_path / "truth.csv").read_bytes() == before


@pytest.mark.parametrize("words", [["set"], ["--annotations", "set"], ["--scans", "set/scans.csv"]])
def test_a_data_set_stands_for_both_files(tmp_path, words):
    save_text(tmp_path / "set/scans.csv", "seriesuid", *IDS)
    write_marks(TRUTH, "set/annotations.csv")
    given = ["evaluate", "good.csv", "--resamples", "50", *words]
    assert CliRunner().invoke(app, given).stdout == run("evaluate", "good.csv")
